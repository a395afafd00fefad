import numpy as np
import pytest

from boxtrail import Tracks
from boxtrail.trackers.gaps import LONGEST_GAP_FRAMES, GapFiller


def tracks(places):
    """From {id: x}."""
    count = len(places)
    xyxy = np.array([[x, 0, x + 10, 10] for x in places.values()], np.float32).reshape(-1, 4)
    return Tracks(
        xyxy,
        np.array(list(places), np.int64),
        np.full(count, 0.5, np.float32),
        np.full(count, 3),
        np.arange(count),
    )


def fill(frames, times):
    filler, results = GapFiller(), []
    for number, (places, time) in enumerate(zip(frames, times, strict=True)):
        results += filler.push(number, time, tracks(places))
        assert number + 1 - len(results) <= LONGEST_GAP_FRAMES + 2
    numbers, filled = zip(*results, *filler.flush(), strict=True)
    assert list(numbers) == list(range(len(frames)))
    return filled


def test_gap_is_interpolated_in_time():
    filled = fill([{1: 0, 2: 500}, {2: 500}, {}, {1: 100}], [0, 0.1, 0.4, 0.5])
    assert [each.ids.tolist() for each in filled] == [[1, 2], [1, 2], [1], [1]]
    assert [each.xyxy[0, 0] for each in filled] == pytest.approx([0, 20, 80, 100])
    mixed = filled[1]
    assert (mixed.detection_indices.tolist(), mixed.classes.tolist()) == ([-1, 0], [3, 3])
    assert (mixed.xyxy.dtype, mixed.scores.dtype, mixed.ids.dtype) == (np.float32, np.float32, np.int64)


@pytest.mark.parametrize("times", [[0, 0, 0], [5, 1, 3]])
def test_times_that_do_not_advance_fall_back_to_frames(times):
    assert fill([{1: 0}, {}, {1: 100}], times)[1].xyxy[0, 0] == 50


@pytest.mark.parametrize(
    ("frame_rate", "missing", "is_filled"),
    [(10, 9, True), (10, 10, False), (240, 30, True), (240, 31, False)],
)
def test_only_short_gaps_are_filled(frame_rate, missing, is_filled):
    frames = [{1: 0}] * 50 + [{}] * missing + [{1: 0}] * 50 + [{}] * 5
    filled = fill(frames, np.arange(len(frames)) / frame_rate)
    assert sum(map(len, filled)) == 100 + missing * is_filled
