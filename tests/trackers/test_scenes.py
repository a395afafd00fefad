"""A sample of the scenes in benchmarks/tracker_scenes.py, and how long a lost track waits."""

import numpy as np
import pytest
from tracker_scenes import KINDS, is_right

from boxtrail import InputError, Tracker

CAR = [[300, 200, 400, 260, 0.85, 0]]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_nearly_every_run_of_a_scene_is_right(kind):
    assert sum(is_right(kind, seed) for seed in range(20)) >= 19


def ids_after(tracker, hidden_seconds):
    for rows in [CAR] * 60 + [[]] * round(10 * hidden_seconds) + [CAR] * 3:
        tracks = tracker.update(rows)
    return tracks.ids.tolist()


@pytest.mark.parametrize(("hidden", "expected"), [(9, [1]), (11, [2])])
def test_a_still_object_is_awaited_for_ten_seconds(hidden, expected):
    assert ids_after(Tracker(frame_rate=10), hidden) == expected


@pytest.mark.parametrize("name", ["trail", "botsort", "bytetrack"])
@pytest.mark.parametrize(("keep_lost", "hidden", "expected"), [(30, 29, [1]), (30, 31, [2]), (0, 0.5, [2])])
def test_keep_lost_sets_the_wait(name, keep_lost, hidden, expected):
    assert ids_after(Tracker(name, 10, keep_lost=keep_lost), hidden) == expected


@pytest.mark.parametrize("keep_lost", [-1, np.nan, np.inf, "3"])
def test_keep_lost_must_be_seconds(keep_lost):
    with pytest.raises(InputError, match="keep_lost"):
        Tracker(keep_lost=keep_lost)


@pytest.mark.parametrize("name", ["trail", "botsort", "bytetrack"])
def test_a_tracker_that_is_reset_behaves_as_a_new_one(name):
    used, new = Tracker(name), Tracker(name)
    earlier = used.update([[0, 0, 50, 50, 0.9, 1], *CAR], 100.0, embeddings=np.eye(2))
    used.reset()
    for frame in range(3):
        ours, expected = (each.update(CAR, frame / 30, embeddings=np.ones((1, 3))) for each in (used, new))
        assert (ours.ids.tolist(), ours.xyxy.tolist()) == ([1], expected.xyxy.tolist())
    assert earlier.ids.tolist() == [1, 2]


def follow_full_belt(step, unevenness):
    random, tracker = np.random.default_rng(1), Tracker()
    starts = np.cumsum(random.normal(44, unevenness, 60)) - 1500
    for frame in range(20):
        rows = np.array([[x, 0, x + 40, 40, 0.9] for x in starts + 44 * step * frame if 0 < x < 600])
        tracker.update(rows + random.normal(0, [0.5, 0.5, 0.5, 0.5, 0], rows.shape))
    return tracker


@pytest.mark.parametrize(("step", "unevenness"), [(0.2, 0), (0.57, 4)])
def test_a_belt_that_is_full_from_the_start_is_followed_if_it_is_slow_or_uneven(step, unevenness):
    speeds = follow_full_belt(step, unevenness).predict().velocities[:, 0]
    assert np.median(speeds) == pytest.approx(30 * 44 * step, rel=0.1)


@pytest.mark.parametrize(("step", "is_doubted"), [(0.2, False), (0.45, True), (0.57, True)])
def test_an_even_belt_that_could_go_either_way_is_doubted(step, is_doubted):
    assert follow_full_belt(step, 0).doubts_direction == is_doubted


def test_a_track_whose_boxes_are_mostly_too_weak_to_start_one_hides_those():
    tracker = Tracker()
    scores = [0.4] * 8 + [0.15] * 30 + [0.4]
    shown = [len(tracker.update([[3 * x, 0, 3 * x + 40, 90, score]])) for x, score in enumerate(scores)]
    assert (shown[8], shown[-2], shown[-1]) == (1, 0, 1)
