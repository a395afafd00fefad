"""Extra arrays follow their rows, wherever the rows go."""

import numpy as np
import pytest

from boxtrail import Detections, InputError, Tracker
from boxtrail.trackers.carrying import Carrier
from boxtrail.trackers.gaps import GapFiller
from boxtrail.trackers.settings import NAMED


def detect(frame, objects, dtype=np.float32):
    """Object `n` stands at x = 100 n. Its extras say which it is, and in which frame it was detected."""
    if not objects:
        return Detections.empty()
    numbers = np.array(objects)
    xyxy = (numbers[:, None] * [100, 0, 100, 0] + [0, 0, 40, 80]).astype(dtype)
    extras = {"object": numbers, "keypoints": np.full((len(numbers), 17, 2), frame)}
    return Detections(xyxy, np.full(len(numbers), 0.9, dtype), np.zeros(len(numbers), np.int64), extras)


def described(boxes):
    """Each row's object and frame of detection, once the extras are known to be on the right box."""
    assert boxes.extras["object"].tolist() == np.rint(boxes.xyxy[:, 0] / 100).tolist()
    return list(
        zip(boxes.extras["object"].tolist(), boxes.extras["keypoints"][:, 0, 0].tolist(), strict=True)
    )


@pytest.mark.parametrize("rows", [slice(1, None), np.array([1, 2]), np.array([False, True, True])])
def test_indexing(rows):
    detections = detect(7, [3, 1, 2])
    assert described(detections[rows]) == described(Tracker().update(detections)[rows]) == [(1, 7), (2, 7)]


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tracks_take_the_extras_of_their_detections(name, dtype):
    tracker = Tracker(name)
    tracker.update(detect(0, [1, 2, 3], dtype))
    detections = detect(1, [4, 3, 5, 1], dtype)
    detections.xyxy[0] = np.nan
    assert described(tracker.update(detections)) == [(1, 1), (3, 1)]


def test_filled_rows_keep_the_extras_from_before_the_gap():
    tracker, filler = Tracker(), GapFiller()
    for frame, objects in enumerate([[1, 2], [2], [], [2, 1]]):
        assert filler.push(frame, frame / 30, tracker.update(detect(frame, objects))) == []
    filled = [described(tracks) for _, tracks in filler.flush()]
    assert filled == [[(1, 0), (2, 0)], [(1, 0), (2, 1)], [(1, 0), (2, 1)], [(1, 3), (2, 3)]]


@pytest.mark.parametrize("waits", [False, True])
def test_carried_rows_have_a_copy_of_the_last_extras(waits):
    tracker, carrier, frames = Tracker(), Carrier(waits), []
    for frame, objects in enumerate([[1, 2], None, [2]]):
        frames += carrier.push(frame, frame / 30, objects and tracker.update(detect(frame, objects)))
    assert [described(tracks) for _, tracks in frames] == [[(1, 0), (2, 0)], [(1, 0), (2, 0)], [(2, 2)]]
    assert not np.shares_memory(frames[0][1].extras["object"], frames[1][1].extras["object"])


@pytest.mark.parametrize("extras", [{"depth": np.zeros(3)}, {"depth": [1, 2]}, {"depth": 1}, np.zeros(2)])
def test_extras_that_do_not_fit_are_refused_before_the_update(extras):
    tracker, detections = Tracker(), detect(0, [1, 2])
    detections.extras = extras
    with pytest.raises(InputError, match="extras"):
        tracker.update(detections)
    assert len(tracker.predict().ids) == 0
