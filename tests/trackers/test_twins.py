"""The kernels beside slow twins: full 8x8 matrices, dense costs and lap."""

from dataclasses import dataclass, replace

import lap
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boxtrail import Tracker
from boxtrail.boxes import iou_matrix
from boxtrail.trackers import kalman
from boxtrail.trackers.settings import NAMED
from boxtrail.trackers.state import TRACK

seeds = st.integers(0, 2**32 - 1)


class Filter:
    def __init__(self, measured, variances):
        self.mean, self.covariance = np.r_[measured, np.zeros(4)], np.diag(variances)

    def predict(self, step, noise):
        motion = np.eye(8) + step * np.eye(8, k=4)
        self.mean, self.covariance = motion @ self.mean, motion @ self.covariance @ motion.T + noise

    def correct(self, measured, variances):
        gain = self.covariance[:, :4] @ np.linalg.inv(self.covariance[:4, :4] + np.diag(variances))
        self.mean = self.mean + gain @ (measured - self.mean[:4])
        self.covariance = self.covariance - gain @ self.covariance[:4]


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
        white = np.kron([[step**3 / 3, step**2 / 2], [step**2 / 2, step]], np.diag(acceleration))
        twin.predict(step, white + np.diag(np.r_[step * drift, np.zeros(4)]))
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
