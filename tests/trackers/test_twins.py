"""The kernels beside slow twins: full 8x8 matrices, dense costs and lap."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

import lap
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from slow_trail import Filter, SlowTrail, process_noise
from tracker_scenes import KINDS, belt, film, parked, pillar

from boxtrail import Tracker
from boxtrail.boxes import iou_matrix
from boxtrail.trackers import kalman
from boxtrail.trackers.settings import NAMED
from boxtrail.trackers.state import TRACK
from boxtrail.trackers.tracker import TrackState

seeds = st.integers(0, 2**32 - 1)


@given(seeds)
def test_four_small_filters_equal_the_full_one(seed):
    random = np.random.default_rng(seed)
    first = random.uniform(1, 100, (3, 4))
    track, twin = np.zeros(1, TRACK)[0], Filter(first[0], first[1:].ravel())
    kalman.start(track, *map(tuple, first))
    for step in random.uniform(0.01, 3, 8):
        drift, acceleration, measured, noise = random.uniform(1, 100, (4, 4))
        kalman.predict(track, step, tuple(drift), tuple(acceleration), 1.0)
        kalman.correct(track, tuple(measured), tuple(noise))
        twin.predict(step, process_noise(step, drift, acceleration))
        twin.correct(measured, noise)
    assert np.r_[track["mean"], track["velocity"]] == pytest.approx(twin.mean)
    assert np.r_[track["variance"], track["velocity_variance"]] == pytest.approx(np.diag(twin.covariance))
    assert track["covariance"] == pytest.approx(np.diag(twin.covariance, 4))


@dataclass(eq=False)
class Track:
    filter: Filter
    first: int
    last: int
    row: int
    id: int = 0


class SlowByteTrack:
    def __init__(self, aspect, buffer):
        self.aspect, self.buffer = aspect, buffer
        self.tracks, self.frame, self.last_id = [], 0, 0

    def measure(self, row):
        (x, y), (width, height) = (row[:2] + row[2:4]) / 2, row[2:4] - row[:2]
        return np.array([x, y, width / height if self.aspect else width, height])

    def boxes(self, tracks):
        means = np.array([track.filter.mean[:4] for track in tracks]).reshape(-1, 4)
        if self.aspect:
            means[:, 2] *= means[:, 3]
        return np.hstack([means[:, :2] - means[:, 2:] / 2, means[:, :2] + means[:, 2:] / 2])

    def variances(self, mean, share, of_aspect):
        across, down = share * mean[2:4]
        return np.square([down, down, of_aspect, down] if self.aspect else [across, down, across, down])

    def match(self, tracks, rows, indices, limit, fuse):
        """Returns the indices that are left."""
        if not tracks or not indices:
            return indices
        similarity = iou_matrix(self.boxes(tracks), rows[indices, :4].copy()) * (
            rows[indices, 4] if fuse else 1
        )
        _, columns, owners = lap.lapjv(1 - similarity, extend_cost=True, cost_limit=limit)
        for track, column in zip(tracks, columns, strict=True):
            if column >= 0:
                track.last, track.row = self.frame, indices[column]
                track.filter.correct(
                    self.measure(rows[track.row]), self.variances(track.filter.mean, 1 / 20, 0.1)
                )
        return [index for index, owner in zip(indices, owners, strict=True) if owner < 0]

    def predict(self, track):
        mean = track.filter.mean
        if track.last < self.frame - 1:
            mean[7 if self.aspect else 6 :] = 0
        noise = np.r_[self.variances(mean, 1 / 20, 1e-2), self.variances(mean, 1 / 160, 1e-5)]
        track.filter.predict(1, np.diag(noise))

    def update(self, rows):
        now = self.frame = self.frame + 1
        confirmed = [track for track in self.tracks if track.id and now - track.last <= self.buffer + 1]
        tentative = [track for track in self.tracks if not track.id]
        for track in confirmed:
            self.predict(track)
        strong = np.flatnonzero(rows[:, 4] >= 0.25).tolist()
        weak = np.flatnonzero((rows[:, 4] > 0.1) & (rows[:, 4] < 0.25)).tolist()
        strong = self.match(confirmed, rows, strong, 0.8, fuse=True)
        self.match([track for track in confirmed if track.last == now - 1], rows, weak, 0.5, fuse=False)
        strong = self.match(tentative, rows, strong, 0.7, fuse=True)
        self.tracks = confirmed + [track for track in tentative if track.last == now]
        for row in strong:
            measured = self.measure(rows[row])
            variances = np.r_[self.variances(measured, 1 / 10, 1e-2), self.variances(measured, 1 / 16, 1e-5)]
            self.tracks.append(Track(Filter(measured, variances), now, now, row))
        for track in self.tracks:
            if not track.id and (now == 1 or track.first < now):
                track.id = self.last_id = self.last_id + 1
        live = [track for track in self.tracks if track.last == now]
        lost = [track for track in self.tracks if track.last < now]
        twins = np.argwhere(iou_matrix(self.boxes(live), self.boxes(lost)) > 0.85)
        ended = [min(live[a], lost[b], key=lambda track: track.last - track.first) for a, b in twins]
        self.tracks = [track for track in self.tracks if track not in ended]
        return [track for track in self.tracks if track.id and track.last == now]


@pytest.mark.parametrize("name", ["bytetrack", "botsort"])
@settings(max_examples=15)
@given(seed=seeds)
def test_whole_update_equals_its_twin(name, seed):
    random = np.random.default_rng(seed)
    tracker = Tracker(replace(NAMED[name], counts_updates=True, lifetime=3))
    twin = SlowByteTrack(aspect=name == "bytetrack", buffer=3)
    places, steps, sizes = (
        random.uniform(0, 150, (12, 2)),
        random.normal(0, 3, (12, 2)),
        random.uniform(30, 70, (12, 2)),
    )
    for frame in range(30):
        xyxy = (
            np.hstack([places, places + sizes]) + frame * np.tile(steps, 2) + random.normal(0, 1.5, (12, 4))
        )
        rows = np.column_stack([xyxy, random.random(12).astype(np.float32)])[random.random(12) < 0.8]
        ours, expected = tracker.update(rows), twin.update(rows)
        assert ours.ids.tolist() == [track.id for track in expected]
        assert ours.detection_indices.tolist() == [track.row for track in expected]
        assert ours.xyxy == pytest.approx(twin.boxes(expected), abs=1e-3)


def street(random, count=7, frames=45):
    """The arguments of each update, for objects that bounce around a picture of 400 x 400 pixels."""
    places, sizes = random.uniform(0, 400, (count, 2)), random.uniform(20, 70, (count, 2))
    velocities = random.normal(0, 1, (count, 2)) * random.choice([20, 80, 300], (count, 1))
    scores, labels = random.uniform(0.3, 0.9, count), random.integers(0, 2, count)
    appearances, time = random.normal(0, 1, (count, 6)), 0.0
    for _ in range(frames):
        step = random.choice([0.03, 0.1, 0.3, 2.5], p=[0.2, 0.7, 0.09, 0.01]) * random.uniform(0.8, 1.2)
        time, places = time + step, places + step * velocities
        velocities[((places < 0) & (velocities < 0)) | ((places > 400) & (velocities > 0))] *= -1
        motion = np.eye(2, 3) + random.normal(0, [0.01, 0.01, 4], (2, 3)) if random.random() < 0.3 else None
        if motion is not None:
            places = places @ motion[:, :2].T + motion[:, 2]
        labels = labels ^ (random.random(count) < 0.02)
        # Some objects are missed, and some are detected twice.
        seen = random.permutation(np.repeat(np.arange(count), random.choice(3, count, p=[0.15, 0.77, 0.08])))
        xyxy = np.hstack([places - sizes / 2, places + sizes / 2])[seen] + random.normal(
            0, 1.5, (len(seen), 4)
        )
        noisy_scores = np.clip(scores[seen] + random.normal(0, 0.12, len(seen)), 0.05, 1).astype(np.float32)
        rows = np.column_stack([xyxy, noisy_scores, labels[seen] ^ (random.random(len(seen)) < 0.1)])
        embeddings = appearances[seen] + random.normal(0, 0.5, (len(seen), 6))
        embeddings[random.random(len(seen)) < 0.1] = 0
        looked_at = None
        if random.random() < 0.4:
            corners = random.uniform(-100, 300, (random.integers(4), 2))
            looked_at = np.hstack([corners, corners + random.uniform(100, 300, corners.shape)])
            centres = (xyxy[:, None, :2] + xyxy[:, None, 2:]) / 2
            inside = ((centres > looked_at[:, :2]) & (centres < looked_at[:, 2:])).all(axis=2).any(axis=1)
            rows, embeddings = rows[inside], embeddings[inside]
        embeddings = embeddings if random.random() < 0.8 else None
        yield rows, {"time": time, "motion": motion, "embeddings": embeddings, "looked_at": looked_at}


def state_of(track):
    return TrackState.TENTATIVE if not track.id else TrackState.LOST if track.lost else TrackState.TRACKED


def filmed(kind, seed, frames):
    random = np.random.default_rng(seed)
    scene = kind(random)
    for number, (_, rows) in enumerate(islice(film(scene, random), frames)):
        rows[:, 4] = rows[:, 4].astype(np.float32)
        yield rows, {"time": number / (scene.frame_rate * scene.copies) * 1.001}


def check_trail(updates):
    tracker, twin = Tracker("trail", frame_rate=10), SlowTrail(frame_rate=10)
    for rows, arguments in updates:
        ours, expected = tracker.update(rows, **arguments), twin.update(rows, **arguments)
        assert ours.ids.tolist() == [track.id for track in expected]
        assert ours.detection_indices.tolist() == [track.detection.row for track in expected]
        assert ours.classes.tolist() == [track.label for track in expected]
        boxes = np.reshape([track.reported_box for track in expected], (-1, 4))
        np.testing.assert_allclose(ours.xyxy, boxes, atol=1e-3)
        # The tracks that were not reported must agree too.
        forecast = tracker.predict(arguments["time"] + 1e-6)
        waits = {track: track.unseen - track.unwatched - 0.15 for track in twin.tracks}
        living = [track for track, wait in waits.items() if wait < track.lifetime - 1e-6]
        assert forecast.states.tolist() == [state_of(track) for track in living]
        boxes = [track.hidden_box if track.lost and waits[track] > 2 else track.box for track in living]
        np.testing.assert_allclose(forecast.xyxy, np.reshape(boxes, (-1, 4)), atol=1e-2)
    return twin.rules_used


def test_trail_equals_its_twin():
    rules_used = sum((check_trail(street(np.random.default_rng(seed))) for seed in range(16)), Counter())
    rare = {"leap", "newcomer", "new label", "two labels on one object", "partly looked at", "not looked at"}
    assert rare <= rules_used.keys()


def test_trail_equals_its_twin_in_a_crowd():
    assert check_trail(street(np.random.default_rng(0), count=24, frames=30))["in a crowd"]


def test_trail_equals_its_twin_in_everyday_scenes():
    films = [filmed(kind, seed, 40) for kind in KINDS for seed in range(2)]
    films += [filmed(kind, seed, 200) for kind in (pillar, parked) for seed in range(4)]
    films += [filmed(belt, seed, 10) for seed in range(12)]
    rules_used = sum(map(check_trail, films), Counter())
    rare = {"follows a leader", "the lane votes", "in company", "rejoins", "cut by cover", "repeated picture"}
    assert rare <= rules_used.keys()
