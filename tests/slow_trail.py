"""The slow twin of trail: an object for each track, full 8x8 matrices, dense gains and lap.

It follows "How trail works" in docs/reference/trackers.md, and shares no code or constant with the kernel.
"""

from collections import Counter
from dataclasses import dataclass

import lap
import numpy as np

CONFIRMED, TENTATIVE, LEAP = "confirmed", "tentative", "leap"  # the rounds of matching


class Filter:
    """A textbook Kalman filter over centre x, centre y, width, height and their velocities."""

    def __init__(self, measured, variances):
        self.mean, self.covariance = np.r_[measured, np.zeros(4)], np.diag(variances)

    def predict(self, step, noise):
        motion = np.eye(8) + step * np.eye(8, k=4)
        self.mean, self.covariance = motion @ self.mean, motion @ self.covariance @ motion.T + noise

    def correct(self, measured, variances):
        gain = self.covariance[:, :4] @ np.linalg.inv(self.covariance[:4, :4] + np.diag(variances))
        self.mean = self.mean + gain @ (measured - self.mean[:4])
        self.covariance = self.covariance - gain @ self.covariance[:4]


def process_noise(step, drift, acceleration):
    """What a step adds to the covariance, if position and velocity each take a random walk."""
    white = np.kron([[step**3 / 3, step**2 / 2], [step**2 / 2, step]], np.diag(acceleration))
    return white + np.diag(np.r_[step * drift, np.zeros(4)])


def size(box):
    return box[2:] - box[:2]


def widen(box, share):
    return box + share * np.r_[-size(box), size(box)]


def iou(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(size(a)) + np.prod(size(b)) - shared) if shared else 0.0


def around(boxes):
    return np.r_[np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:]]


def touches(a, b):
    return (a[:2] <= b[2:]).all() and (b[:2] <= a[2:]).all()


def variances(shares, width_and_height):
    return (np.array(shares) * np.tile(width_and_height, 2)) ** 2


def unit(vector):
    return vector / np.linalg.norm(vector)


@dataclass(eq=False)
class Detection:
    row: int
    box: np.ndarray
    score: float
    label: int
    embedding: np.ndarray | None
    strength: float = 0.0
    track: "Track | None" = None

    @property
    def measured(self):
        return np.r_[(self.box[:2] + self.box[2:]) / 2, size(self.box)]

    @property
    def evidence(self):
        return max(self.strength**4, 0.17)

    def noise(self, width_and_height):
        return (
            variances([0.036, 0.036, 0.045, 0.045], width_and_height) * (5 - 4 * min(self.strength, 1)) ** 2
        )

    def outscores(self, other):
        return (self.score, -self.row) > (other.score, -other.row)


class Track:
    def __init__(self, detection):
        first_velocity = variances([2, 1, 0.1, 0.1], size(detection.box))
        self.filter = Filter(detection.measured, np.r_[detection.noise(size(detection.box)), first_velocity])
        self.id, self.hits, self.lost, self.detection = 0, 1, False, detection
        self.label, self.label_lead = detection.label, detection.score
        self.usual_score, self.evidence = detection.score, detection.evidence
        self.unseen = self.unwatched = 0.0  # seconds
        self.embedding = None

    @property
    def size(self):
        return self.filter.mean[2:4]

    @property
    def box(self):
        return np.r_[self.filter.mean[:2] - self.size / 2, self.filter.mean[:2] + self.size / 2]

    def innovation(self, detection):
        """The squared error of the prediction on each axis, and what the filter expects of it."""
        expected = np.diag(self.filter.covariance)[:4] + detection.noise(self.size)
        return (detection.measured - self.filter.mean[:4]) ** 2, expected


class SlowTrail:
    """`rules_used` counts the rarer rules as they apply, so that a test can check that it reached them."""

    def __init__(self, frame_rate):
        self.period = 1 / frame_rate
        self.time, self.step = None, 0.0
        self.tracks, self.last_id = [], 0
        self.seen_boxes, self.seen_regions = [], []
        self.usual_score, self.noise_scale, self.matches = 0.0, np.ones(4), 0
        self.rules_used = Counter()

    def update(self, rows, time, motion=None, embeddings=None, looked_at=None):
        """Returns the reported tracks. Times must rise, and every row must be a real box."""
        is_first, last_step = self.time is None, self.step
        self.step, self.time = self.period if is_first else time - self.time, time
        self.detections = self.read(rows, embeddings)
        self.rate_detections()
        for track in self.tracks:
            self.predict(track, motion)
        touched, covered = self.look_at(looked_at)
        longest_wait = 2 + 1.5 * max(self.period, min(self.step, last_step))
        self.tracks = [track for track in self.tracks if track.unseen - track.unwatched <= longest_wait]

        rounds = self.match([track for track in self.tracks if track in touched])
        for track in list(self.tracks):
            if track.detection:
                self.correct(track, rounds[track])
            elif track in covered:
                self.miss(track)
        for detection in self.detections:
            if not detection.track and detection.score >= 0.25 and self.is_separate(detection):
                detection.track = Track(detection)
                self.tracks.append(detection.track)
                if is_first and detection.strength > 0.75:
                    self.confirm(detection.track)
        for detection in self.detections:
            self.seen_boxes = [around([*self.seen_boxes, detection.box])]
            if (track := detection.track) and (new := detection.embedding) is not None:
                track.embedding = new if track.embedding is None else unit(0.9 * track.embedding + 0.1 * new)
        return [track for track in self.tracks if track.id and track.detection]

    def read(self, rows, embeddings):
        detections = []
        for index, row in enumerate(rows):
            has_embedding = embeddings is not None and embeddings[index].any()
            embedding = unit(embeddings[index]) if has_embedding else None
            detections.append(Detection(index, row[:4], row[4], int(row[5]), embedding))
        return [detection for detection in detections if detection.score > 0.1]

    # 1. It learns the scene.

    def strength(self, score):
        return min(score / self.full_score, 1.2)

    def rate_detections(self):
        if not self.matches:
            self.usual_score = 0.9 * max((detection.score for detection in self.detections), default=0)
        self.full_score = max(self.usual_score, 0.6)  # fixed for the whole update
        for detection in self.detections:
            detection.strength = self.strength(detection.score)
            for other in self.detections:
                is_rival = other.label != detection.label and other.outscores(detection)
                if is_rival and iou(detection.box, other.box) > 0.7:
                    detection.strength = 0.0
                    self.rules_used["two labels on one object"] += 1

    def learn(self, track, detection):
        self.matches = min(self.matches + 1, 500)
        rate = 1 / (self.matches + 20)
        self.usual_score += rate * (detection.score - self.usual_score)
        error, expected = track.innovation(detection)
        ratio = np.minimum(error / expected, 9 * self.noise_scale)
        self.noise_scale = np.clip(self.noise_scale + rate * (ratio - self.noise_scale), 0.08, 10)

    # 2. It predicts.

    def predict(self, track, motion):
        drift = self.noise_scale * variances([0.1] * 4, track.size)
        acceleration = self.noise_scale * variances([0.3, 0.15, 0.01, 0.01], track.size)
        acceleration += (0.25 * track.filter.mean[4:]) ** 2
        track.filter.predict(self.step, process_noise(self.step, drift, acceleration))
        track.unseen, track.detection = track.unseen + self.step, None
        if motion is not None:
            mean, linear = track.filter.mean, motion[:, :2]
            mean[:2], mean[4:6] = linear @ mean[:2] + motion[:, 2], linear @ mean[4:6]
            mean[2:4] *= np.linalg.norm(linear, axis=0)

    def look_at(self, regions):
        """The tracks that the regions touch, and those that they cover."""
        if regions is None:
            return list(self.tracks), list(self.tracks)
        self.seen_regions += list(regions)
        touched, covered = [], []
        for track in self.tracks:
            picture = around(self.seen_boxes + self.seen_regions)
            box = np.clip(widen(track.box, -0.1), np.tile(picture[:2], 2), np.tile(picture[2:], 2))
            corners = [box[[x, y, x, y]] for x in (0, 2) for y in (1, 3)]
            if any(touches(box, region) for region in regions):
                touched.append(track)
            if all(any(touches(corner, region) for region in regions) for corner in corners):
                covered.append(track)
            elif not track.lost:
                track.unwatched = min(track.unwatched + self.step, 10)
                self.rules_used["partly looked at" if track in touched else "not looked at"] += 1
        return touched, covered

    # 3. It matches.

    def match(self, tracks):
        """Pair tracks with detections, and return the round in which each track was matched."""
        offers, rounds = {}, {}
        for track in tracks:
            candidates = self.candidates(track)
            for detection in candidates:
                offers[track, detection] = self.offer(track, detection, is_alone=len(candidates) == 1)
        for round_ in (CONFIRMED, TENTATIVE, LEAP):
            gains = np.zeros((len(tracks), len(self.detections)))
            for (track, detection), (offered_round, gain) in offers.items():
                if offered_round == round_ and not track.detection and not detection.track:
                    gains[tracks.index(track), self.detections.index(detection)] = gain
            if not gains.any():
                continue
            for row, column in enumerate(lap.lapjv(-gains, extend_cost=True)[1]):
                if column >= 0 and gains[row, column] > 0:
                    track, detection = tracks[row], self.detections[column]
                    track.detection, detection.track, rounds[track] = detection, track, round_
                    self.rules_used[round_] += 1
        return rounds

    def candidates(self, track):
        """The boxes that touch the track's search area, once both are rounded to the cells of a grid."""
        if not self.detections:
            return []
        extent = around([detection.box for detection in self.detections])
        count = min(8 + 2 * len(self.detections), 256)

        def cells(box):
            shares = (box - np.tile(extent[:2], 2)) / np.tile(size(extent), 2)
            return np.clip(np.floor(shares * count), 0, count - 1)

        area = cells(widen(track.box, self.reach(track) - 1 if track.hits == 1 else 0.5))
        return [detection for detection in self.detections if touches(area, cells(detection.box))]

    def offer(self, track, detection, is_alone):
        """The round in which the pair competes, and its gain."""
        round_, gain = CONFIRMED if track.id else TENTATIVE, self.gain(track, detection)
        if gain <= 0:
            may_leap = not track.lost and (is_alone or track.hits <= 2)
            round_, gain = LEAP, self.leap_gain(track, detection) if may_leap else 0.0
        elif track.lost and self.is_newcomer(track, detection.box):
            gain = 0.0
            self.rules_used["newcomer"] += 1
        if track.embedding is not None and detection.embedding is not None:
            gain *= (0.1 + (1 + track.embedding @ detection.embedding) / 2) ** 2
        return round_, gain if detection.strength else 0.0

    def gain(self, track, detection):
        overlap = iou(widen(track.box, 0.5), widen(detection.box, 0.5))
        if not overlap:
            return 0.0
        vertical_overlap = iou(*(np.array([0, box[1], 1, box[3]]) for box in (track.box, detection.box)))
        error, expected = track.innovation(detection)
        surprise = np.log1p(error / (10 * self.noise_scale * expected)).sum()
        costs = (
            0.9 * (1 - detection.strength),
            0.3 * abs(detection.strength - self.strength(track.usual_score)),
            0.15 * (detection.label != track.label),
            0.08 * surprise,
        )
        return 0.1 + overlap * vertical_overlap - sum(costs)

    def correct(self, track, round_):
        detection = track.detection
        if track.hits == 1 or round_ == LEAP:  # what noise cannot explain was a wrong velocity
            error, expected = track.innovation(detection)
            excess = np.maximum(error - 9 * expected, 0) * [1, 1, 0, 0]
            per_pixel = np.array([1, 1 / track.unseen])
            track.filter.covariance += np.kron(np.outer(per_pixel, per_pixel), np.diag(excess))
        elif track.id and not track.lost:
            self.learn(track, detection)
        track.filter.correct(detection.measured, detection.noise(track.size))
        track.usual_score += 0.3 * (detection.score - track.usual_score)
        self.vote(track, detection)
        track.hits, track.lost, track.unseen, track.unwatched = track.hits + 1, False, 0.0, 0.0
        if not track.id and round_ != LEAP:
            track.evidence += detection.evidence if self.is_separate(detection) else 0
            if track.evidence >= 1:
                self.confirm(track)

    def miss(self, track):
        if not track.id and (track.hits == 1 or track.lost):
            self.tracks.remove(track)
        track.lost = True

    # 4. A spare track may leap.

    def reach(self, track):
        frames = np.clip((self.step if track.lost else track.unseen) / self.period, 1, 3)
        return 2 * frames if track.hits == 1 else 1.5

    def leap_gain(self, track, detection):
        reach = self.reach(track)
        if detection.score < 0.7 * track.usual_score:
            reach = 0.3 if track.id else 0
        distance = np.linalg.norm((detection.measured - track.filter.mean[:4])[:2] / track.size)
        shape = iou(np.r_[0, 0, track.size], np.r_[0, 0, size(detection.box)])
        return shape / (1 + distance**2) if distance < reach and shape > 0.75 else 0.0

    # 5. A new track builds up evidence.

    def is_separate(self, detection):
        rivals = [
            other
            for other in self.detections
            if other is not detection
            and other.label == detection.label
            and (other.outscores(detection) or (other.track and other.track.id))
        ]
        allowed = 0.65 * min(detection.strength, 1)
        return allowed > 0 and all(iou(detection.box, other.box) <= allowed for other in rivals)

    def confirm(self, track):
        track.id = self.last_id = self.last_id + 1

    # 6. Labels are voted on.

    def vote(self, track, detection):
        agrees = detection.label == track.label
        track.label_lead = min(track.label_lead + (detection.score if agrees else -detection.score), 10)
        if track.label_lead < -min(1.5 + 0.15 * track.hits, 10):
            track.label, track.label_lead = detection.label, -track.label_lead
            self.rules_used["new label"] += 1

    # 7. A track that crosses the picture's edge has left.

    def is_newcomer(self, track, box):
        picture, slack = around(self.seen_boxes), 0.12 * size(box)
        if (box[:2] < picture[:2] - slack).any() or (box[2:] > picture[2:] + slack).any():
            return False  # the picture is larger than was thought
        lag = np.maximum(
            np.where(track.box[:2] < picture[:2], box[2:] - track.box[2:], 0),
            np.where(track.box[2:] > picture[2:], track.box[:2] - box[:2], 0),
        )
        return (lag > np.maximum(slack, np.sqrt(np.diag(track.filter.covariance)[:2]))).any()
