"""The slow twin of trail: an object for each track, full 8x8 matrices, dense gains and lap.

It follows "How trail works" in docs/reference/trackers.md, and shares no code or constant with the kernel.
"""

from collections import Counter
from dataclasses import dataclass

import lap
import numpy as np

CONFIRMED, TENTATIVE, LEAP = "confirmed", "tentative", "leap"  # the rounds of matching
CLEAR, IN_COMPANY, DUPLICATE = range(3)  # how a box stands to better ones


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


def corners(centre, width_and_height):
    return np.r_[centre - width_and_height / 2, centre + width_and_height / 2]


def middle(box):
    return (box[:2] + box[2:]) / 2


def cut_axis(box, whole_size):
    """The axis on which the box is only a part of one of this size, or None."""
    shares = size(box) / whole_size
    return shares.argmin() if shares.min() < 0.75 < shares.max() < 4 / 3 else None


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
    is_double: bool = False
    track: "Track | None" = None

    @property
    def measured(self):
        return np.r_[(self.box[:2] + self.box[2:]) / 2, size(self.box)]

    @property
    def evidence(self):
        return 0.17 if self.is_double else max(self.strength**4, 0.17)

    def noise(self, width_and_height):
        return (
            variances([0.036, 0.036, 0.045, 0.045], width_and_height) * (5 - 4 * min(self.strength, 1)) ** 2
        )

    def outscores(self, other):
        return (self.score, -self.row) > (other.score, -other.row)


class Track:
    def __init__(self, detection, step):
        first_velocity = variances([2, 1, 0.1, 0.1], size(detection.box))
        self.filter = Filter(detection.measured, np.r_[detection.noise(size(detection.box)), first_velocity])
        self.id, self.hits, self.lost, self.detection = 0, 1, False, detection
        self.label, self.label_lead = detection.label, detection.score * min(step, 0.2)
        self.usual_score, self.evidence = detection.score, detection.evidence
        self.unseen = self.unwatched = 0.0  # seconds
        self.embedding, self.age, self.lifetime = None, 0.0, 2.0
        self.last_box, self.scores = detection.box, [detection.score]
        self.was_seen = self.is_guided = self.is_dormant = False
        self.pace = np.zeros(2)
        self.remember_whole()

    def remember_whole(self):
        self.whole, self.whole_pace, self.since_whole = self.filter.mean[:4].copy(), self.pace.copy(), 0.0

    @property
    def hidden_box(self):
        return corners(self.whole[:2] + self.whole_pace * self.unseen, self.whole[2:])

    @property
    def velocity(self):
        return self.filter.mean[4:6]

    @property
    def reported_box(self):
        filtered = self.box - np.tile(self.velocity, 2) * self.unseen
        return 0.4 * filtered + 0.6 * self.detection.box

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
        self.total_score, self.repeated, self.since_jump = 0.0, 0.0, np.inf
        self.rules_used = Counter()

    def update(self, rows, time, motion=None, embeddings=None, looked_at=None):
        """Returns the reported tracks. Times must rise, and every row must be a real box."""
        is_first, last_step = self.time is None, self.step
        self.step, self.time = self.period if is_first else time - self.time, time
        self.detections = self.read(rows, embeddings)
        self.rate_detections()
        self.grace = 1.5 * max(self.period, min(self.step, last_step))
        for track in self.tracks:
            self.predict(track)
        if looked_at is None and self.is_repeat():
            self.tracks = self.living()
            self.repeat_matches()
            return self.reported()
        for track in self.tracks if motion is not None else ():
            self.follow_camera(track, motion)
        touched, covered = self.look_at(looked_at)
        self.guide_new_tracks()
        self.tracks = self.living()

        rounds = self.match([track for track in self.tracks if track in touched and not track.is_dormant])
        for track in list(self.tracks):
            if track.detection:
                self.correct(track, rounds[track])
            elif track in covered:
                self.miss(track)
        for detection in self.detections:
            if not detection.track and detection.score >= 0.25 and self.standing(detection) != DUPLICATE:
                detection.track = Track(detection, self.step)
                self.tracks.append(detection.track)
                if is_first and detection.strength > 0.75 and self.standing(detection) == CLEAR:
                    self.confirm(detection.track)
        for detection in self.detections:
            self.seen_boxes = [around([*self.seen_boxes, detection.box])]
            if (track := detection.track) and (new := detection.embedding) is not None:
                track.embedding = new if track.embedding is None else unit(0.9 * track.embedding + 0.1 * new)
        return self.reported()

    def living(self):
        return [
            track for track in self.tracks if track.unseen - track.unwatched <= track.lifetime + self.grace
        ]

    def reported(self):
        matched = [track for track in self.tracks if track.id and track.detection]
        return [track for track in matched if track.scores[-1] >= 0.25 or np.mean(track.scores) >= 0.28]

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
                    detection.is_double = True
                    self.rules_used["two labels on one object"] += 1

    def learn(self, track, detection):
        self.matches = min(self.matches + 1, 500)
        rate = 1 / (self.matches + 20)
        self.usual_score += rate * (detection.score - self.usual_score)
        error, expected = track.innovation(detection)
        ratio = np.minimum(error / expected, 9 * self.noise_scale)
        self.noise_scale = np.clip(self.noise_scale + rate * (ratio - self.noise_scale), 0.08, 10)

    # 2. It predicts.

    def predict(self, track):
        track.unseen, track.was_seen, track.detection = track.unseen + self.step, bool(track.detection), None
        track.is_dormant = track.lost and track.unseen - track.unwatched > 2 + self.grace
        if not track.is_dormant:
            drift = self.noise_scale * variances([0.1] * 4, track.size)
            acceleration = self.noise_scale * variances([0.42, 0.12, 0.01, 0.01], track.size)
            acceleration += (0.28 * track.filter.mean[4:]) ** 2
            track.filter.predict(self.step, process_noise(self.step, drift, acceleration))

    def follow_camera(self, track, motion):
        mean, linear = track.filter.mean, motion[:, :2]
        shift = linear @ mean[:2] + motion[:, 2] - mean[:2]
        mean[:2], mean[4:6] = mean[:2] + shift, linear @ mean[4:6]
        mean[2:4] *= np.linalg.norm(linear, axis=0)
        track.whole[:2] += shift
        track.last_box = track.last_box + np.tile(shift, 2)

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
            leap = self.reach(track, is_sparse=True) - 1 if track.hits == 1 else 0
            is_hemmed_in = len(self.detections) > 16 and track.unseen < 0.08 and track.hits > 4
            self.rules_used["in a crowd"] += is_hemmed_in
            candidates = self.near(widen(track.box, 0 if is_hemmed_in else max(leap, 0.5)))
            for detection in candidates:
                offers[track, detection] = self.offer(track, detection, len(candidates))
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

    def near(self, area):
        """The boxes that touch the area, once both are rounded to the cells of a grid."""
        if not self.detections:
            return []
        extent = around([detection.box for detection in self.detections])
        count = min(8 + 2 * len(self.detections), 256)

        def cells(box):
            shares = (box - np.tile(extent[:2], 2)) / np.tile(size(extent), 2)
            return np.clip(np.floor(shares * count), 0, count - 1)

        return [detection for detection in self.detections if touches(cells(area), cells(detection.box))]

    def offer(self, track, detection, nearby):
        """The round in which the pair competes, and its gain."""
        round_, gain = CONFIRMED if track.id else TENTATIVE, self.gain(track, detection)
        if gain <= 0:
            may_leap = not (track.lost and track.id) and (nearby == 1 or track.hits <= 2)
            round_, gain = LEAP, self.leap_gain(track, detection, nearby <= 4) if may_leap else 0.0
        elif track.lost and self.is_newcomer(track, track.box, detection.box):
            gain = 0.0
            self.rules_used["newcomer"] += 1
        if track.embedding is not None and detection.embedding is not None:
            gain *= (0.1 + (1 + track.embedding @ detection.embedding) / 2) ** 2
        return round_, 0.0 if detection.is_double and detection.label != track.label else gain

    def gain(self, track, detection):
        overlap = iou(widen(track.box, 0.5), widen(detection.box, 0.5))
        if not overlap:
            return 0.0
        vertical_overlap = iou(*(np.array([0, box[1], 1, box[3]]) for box in (track.box, detection.box)))
        error, expected = track.innovation(detection)
        surprise = np.log1p(error / (10 * self.noise_scale * expected)).sum()
        costs = (
            0.85 * (1 - detection.strength),
            0.1 * track.lost * max(0, 1 - detection.strength),
            0.35 * min(abs(detection.box[3] - track.box[3]) / track.size[1], 0.3),
            0.3 * abs(detection.strength - self.strength(track.usual_score)),
            0.15 * (detection.label != track.label),
            0.07 * surprise,
        )
        return 0.1 + 0.05 * min(track.age, 1) + overlap * vertical_overlap - sum(costs)

    def correct(self, track, round_):
        detection = track.detection
        if track.hits == 1 or round_ == LEAP:  # what noise cannot explain was a wrong velocity
            error, expected = track.innovation(detection)
            excess = np.maximum(error - 9 * expected, 0)
            per_pixel = np.array([1, 1 / track.unseen])
            track.filter.covariance += np.kron(np.outer(per_pixel, per_pixel), np.diag(excess * [1, 1, 0, 0]))
            track.filter.covariance[[2, 3], [2, 3]] += excess[2:]
        elif track.id and not track.lost:
            self.learn(track, detection)
        track.filter.correct(detection.measured, detection.noise(track.size))
        track.usual_score += 0.3 * (detection.score - track.usual_score)
        track.last_box, track.scores = detection.box, [*track.scores, detection.score]
        self.observe(track)
        self.vote(track, max(self.step, track.unseen - track.unwatched))
        was_lost, track.hits, track.age = track.lost, track.hits + 1, track.age + track.unseen
        track.lost, track.unseen, track.unwatched, track.lifetime = False, 0.0, 0.0, 2.0
        if not track.id and round_ != LEAP:
            self.add_evidence(track, was_lost)

    def miss(self, track):
        if not track.id:
            track.evidence = min(track.evidence, 0.34) if track.hits == 1 else track.evidence
            track.lifetime = 1.2 if self.is_strong(track) else 0.4
        elif not track.lost:
            self.lose(track)
        track.lost = True

    # 4. A spare track may leap.

    def is_strong(self, track):
        return track.scores[-1] / self.full_score > 0.6

    def reach(self, track, is_sparse):
        if track.hits > 1 or track.lost:
            return 1.5
        return 2 * (np.clip(track.unseen / self.period, 1, 3) + (is_sparse and self.is_strong(track)))

    def leap_gain(self, track, detection, is_sparse):
        reach = self.reach(track, is_sparse)
        if detection.score < 0.7 * track.usual_score:
            reach = 0.3 if track.id else 0
        larger = np.maximum(track.size, size(detection.box))
        shares = np.minimum(track.size, size(detection.box)) / larger
        step = (middle(detection.box) - middle(track.box)) / larger
        distance = np.linalg.norm(step)
        if distance >= reach:
            return 0.0
        if shares.prod() > 0.75:
            return shares.prod() / (1 + distance**2)
        is_growing = track.hits <= 4 and size(detection.box).prod() > track.size.prod()
        is_entering = is_growing and shares.max() > 0.85 and abs(step[shares.argmax()]) < 0.2 and distance < 1
        return 0.5 / (1 + distance**2) if is_entering else 0.0

    # 5. A new track takes its first step from its lane.

    def guide_new_tracks(self):
        self.in_sight = [track for track in self.living() if track.was_seen]
        for track in self.living():
            is_new = track.hits == 1 and track.unseen < 3.5 * self.step and not track.is_guided
            if is_new and self.is_strong(track) and not self.follow_leader(track) and track.was_seen:
                self.vote_on_step(track)

    def lane_distance(self, track, other, step):
        apart = (middle(other.last_box) - middle(track.last_box)) / size(other.last_box)
        along, distance = step / size(other.last_box), np.linalg.norm(apart)
        is_in_lane = np.linalg.det([apart, along]) ** 2 <= 0.25 * along @ along + (0.05 * distance) ** 2
        return distance if is_in_lane and distance < 12 else np.inf

    def lane(self, track, step):
        return [other for other in self.in_sight if 0 < self.lane_distance(track, other, step) < np.inf]

    def follow_leader(self, track):
        doubts = {}
        for other in self.tracks:
            step = other.velocity * self.step
            if other.was_seen and other.hits >= 3 and np.linalg.norm(step / other.size) > 0.3:
                doubts[other] = (1 + self.lane_distance(track, other, step)) / min(other.hits, 10) ** 2
        if min(doubts.values(), default=np.inf) == np.inf:
            return False
        leader = min(doubts, key=doubts.get)
        self.turn_round(track, leader.velocity * self.step, min(leader.hits, 10))
        self.guide(track, leader.velocity * track.unseen)
        for axis, speed in enumerate((4, 5)):
            unsure = leader.filter.covariance[speed, speed] + (leader.velocity[axis] / 10) ** 2
            block = np.ix_([axis, speed], [axis, speed])
            track.filter.covariance[block] = np.diag([(leader.size[axis] / 4) ** 2, unsure])
        self.rules_used["follows a leader"] += 1
        return True

    def alike(self, track, area):
        """The boxes in the area that are about as large as the track's last."""
        own, boxes = size(track.last_box), [detection.box for detection in self.near(area)]
        return [b for b in boxes if np.minimum(own, size(b)).prod() > 0.6 * np.maximum(own, size(b)).prod()]

    def fit(self, track, step):
        point = middle(track.last_box) + step
        errors = [
            (middle(box) - point) / size(track.last_box) for box in self.alike(track, np.tile(point, 2))
        ]
        return max([0, *(1 - error @ error / 0.35**2 for error in errors)])

    def support(self, track, box):
        step = middle(box) - middle(track.last_box)
        support = -0.02 * np.linalg.norm(step / size(track.last_box))
        for other in self.lane(track, step):
            is_slow = other.hits >= 10 or self.fit(other, 0) > 0.7
            support += -1.5 if is_slow else 1.5 * self.fit(other, step) - 0.5
        picture = around(self.seen_boxes)
        beyond = np.r_[picture[:2] - box[:2], box[2:] - picture[2:]] / np.tile(size(box), 2)
        return support + np.clip(2 * beyond.max(), 0, 1) * (support < 2.5)

    def vote_on_step(self, track):
        boxes = self.alike(track, widen(track.last_box, 3))
        steps = [middle(box) - middle(track.last_box) for box in boxes]
        lengths = [np.linalg.norm(step / size(track.last_box)) for step in steps]
        if 1 < len(boxes) <= 16 and min(lengths) > 0.1:
            supports = [self.support(track, box) for box in boxes]
            if max(supports) > 1.15 * max(supports[np.argmin(lengths)], 0) + 0.3:
                self.turn_round(track, steps[np.argmax(supports)], 10)
                self.guide(track, steps[np.argmax(supports)])
                self.rules_used["the lane votes"] += 1

    def turn_round(self, track, step, hits):
        for other in self.lane(track, step):
            if other.hits < hits and other.velocity @ step <= 0 and self.fit(other, step) > 0:
                self.guide(other, step)

    def guide(self, track, step):
        track.pace, track.is_guided = step / track.unseen, True
        track.filter.mean[:2], track.filter.mean[4:6] = middle(track.last_box) + step, track.pace

    # 6. A new track builds up evidence.

    def standing(self, detection):
        found = [CLEAR]
        for other in self.detections:
            if other is detection or not (other.outscores(detection) or (other.track and other.track.id)):
                continue
            overlap, areas = iou(detection.box, other.box), [size(d.box).prod() for d in (detection, other)]
            if other.label != detection.label and overlap > 0.7:
                is_one = overlap > (1 + min(detection.score, other.score, 0.9)) / 2
                found.append(DUPLICATE if is_one else IN_COMPANY)
            elif other.label == detection.label and overlap > 0.62 * min(detection.strength, 1):
                is_nested = sum(areas) * overlap / (1 + overlap) >= 0.75 * min(areas)
                found.append(DUPLICATE if is_nested or overlap > 0.62 else IN_COMPANY)
        return max(found)

    def add_evidence(self, track, was_lost):
        standing = self.standing(track.detection)
        if standing == DUPLICATE:
            track.evidence = min(track.evidence, 1) - 0.17
            if track.evidence < 0:
                self.tracks.remove(track)
            return
        if standing == IN_COMPANY:
            track.evidence += min(0.17, 2 * self.step)
            self.rules_used["in company"] += 1
        else:
            track.evidence += min(track.detection.evidence, 0.34 if was_lost else np.inf)
        if track.evidence >= 1:
            self.confirm(track)

    def confirm(self, track):
        if hidden := self.find_hidden(track):
            track.id, track.age = hidden.id, hidden.age
            self.tracks.remove(hidden)
            self.rules_used["rejoins"] += 1
        else:
            track.id = self.last_id = self.last_id + 1

    # 7. Labels are voted on.

    def vote(self, track, seconds):
        detection = track.detection
        weight = detection.score * min(seconds, 0.2)
        if detection.label == track.label:
            track.label_lead = min(track.label_lead + weight, 0.33)
            return
        track.label_lead -= weight
        if track.label_lead < -min(0.05 + 0.15 * track.age, 0.33):
            track.label, track.label_lead = detection.label, -track.label_lead
            self.rules_used["new label"] += 1

    # 8. A hidden object moves on, whole.

    def observe(self, track):
        rate = min(1, track.unseen / min(track.age + track.unseen, 1.2))
        track.pace = track.pace + rate * (track.velocity - track.pace)
        track.since_whole += track.unseen
        least_area = track.whole[2:].prod() * (1 - 0.15 * track.since_whole)
        if track.size.prod() >= least_area and size(track.last_box).prod() >= 0.9 * least_area:
            track.remember_whole()

    def lose(self, track):
        axis = cut_axis(track.last_box, track.whole[2:])
        if axis is None:
            track.remember_whole()
        else:
            start, pace, half = track.whole[axis], track.whole_pace[axis], track.whole[axis + 2] / 2
            centres = track.last_box[[axis, axis + 2]] + [half, -half]
            centre = centres[np.abs(centres - start - pace * track.since_whole).argmin()]
            track.whole_pace[axis] = (centre - start + 0.2 * pace) / (track.since_whole + 0.2)
            track.whole[:2], track.since_whole = track.filter.mean[:2], 0.0
            track.whole[axis] = centre
            self.rules_used["cut by cover"] += 1
        is_still = np.linalg.norm(track.whole_pace / track.whole[2:]) < 0.15
        track.whole_pace *= not is_still
        track.lifetime = min(2 + 2 * track.age, 10 if is_still else 5)

    def find_hidden(self, new):
        distances = {
            old: self.distance(old, new)
            for old in self.tracks
            if old.id and old.lost and not old.detection and old.unseen > new.age and old.label == new.label
            if not self.is_newcomer(old, old.hidden_box, new.box)
        }
        return min(distances, key=distances.get) if min(distances.values(), default=99) < 2.7**2 else None

    def distance(self, old, new):
        box, expected, whole_size = new.box, old.hidden_box, old.whole[2:]
        if (axis := cut_axis(box, whole_size)) is not None:
            box[axis] = np.clip(expected[axis], box[axis + 2] - whole_size[axis], box[axis])
            box[axis + 2] = box[axis] + whole_size[axis]
        wander = (0.3 * old.whole_pace) ** 2 + np.square([0.13, 0.07]) * whole_size.prod()
        place = (middle(box) - middle(expected)) ** 2 / (0.09 * whole_size.prod() + wander * old.unseen**2)
        growth = (np.log(size(box) / whole_size) / [0.3, 0.12] / (1 + 0.2 * old.unseen)) ** 2
        turn = (new.velocity - old.whole_pace) ** 2 / (2 * wander + np.diag(new.filter.covariance)[4:6])
        return (place + np.minimum(growth, 5) + np.minimum(turn, 5)).sum()

    # 9. A track that crosses the picture's edge has left.

    def is_newcomer(self, track, expected, box):
        picture, slack = around(self.seen_boxes), 0.12 * size(box)
        if (box[:2] < picture[:2] - slack).any() or (box[2:] > picture[2:] + slack).any():
            return False  # the picture is larger than was thought
        lag = np.maximum(
            np.where(expected[:2] < picture[:2], box[2:] - expected[2:], 0),
            np.where(expected[2:] > picture[2:], expected[:2] - box[:2], 0),
        )
        doubt = np.minimum(np.sqrt(np.diag(track.filter.covariance)[:2]), size(expected))
        return (lag > np.maximum(slack, doubt)).any() and track.unseen > 2.5 * self.step

    # 10. A repeated picture is no new sighting.

    def same_box(self, track):
        for detection in self.detections:
            is_same = (
                np.abs(detection.box - track.last_box) < 0.012 * np.tile(size(track.last_box), 2)
            ).all()
            if is_same and not (detection.is_double and detection.label != track.label):
                return detection
        return None

    def is_repeat(self):
        last_total, self.total_score = self.total_score, sum(each.score for each in self.detections)
        self.since_jump += self.step
        seen, living = [track for track in self.tracks if track.was_seen], self.living()
        self.same = {track: box for track in seen if track in living and (box := self.same_box(track))}
        has_moved = 2 * len(self.same) <= len(seen) or any(
            track in living and track not in self.same and track.scores[-1] > 0.4 for track in seen
        )
        is_soon = self.repeated + self.step <= 0.45
        if has_moved or abs(self.total_score - last_total) >= 0.4:
            if self.repeated and has_moved and is_soon and self.total_score > last_total / 2:
                self.since_jump = 0.0
            self.repeated = 0.0
            return False
        self.repeated += self.step
        for track in () if is_soon else self.same:  # they really stand still
            track.filter.mean[:2] -= track.velocity * track.unseen
            track.filter.mean[4:6] = 0
        return is_soon

    def repeat_matches(self):
        self.rules_used["repeated picture"] += 1
        for track, detection in self.same.items():
            if not detection.track:
                track.detection, detection.track, track.unwatched = (
                    detection,
                    track,
                    track.unwatched + self.step,
                )
                self.vote(track, self.step)
        for track in list(self.tracks) if self.since_jump >= 2 else ():
            if track.detection and not track.id:
                self.add_evidence(track, track.lost)
