import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail import Tracks
from boxtrail.trackers.carrying import Carrier


def tracks_at(places):
    """From id to the left edge of a 10 px box."""
    xyxy = np.float32([[x, 0, x + 10, 10] for x in places.values()]).reshape(-1, 4)
    rows = np.arange(len(places))
    return Tracks(xyxy, np.int64(list(places)), np.ones(len(rows), np.float32), rows, rows)


def play(frames, waits):
    carrier = Carrier(waits)
    done = [
        pair
        for index, places in enumerate(frames)
        for pair in carrier.push(index, index / 10, None if places is None else tracks_at(places))
    ]
    return dict(done + carrier.flush())


def test_a_held_box_goes_straight_to_where_it_is_found():
    tracks = play([{1: 0, 2: 50}, None, None, {3: 90, 1: 30}], waits=True)[1]
    assert tracks.ids.tolist() == [1, 2]
    np.testing.assert_allclose(tracks.xyxy, [[10, 0, 20, 10], [50, 0, 60, 10]], atol=1e-4)


@pytest.mark.parametrize("waits", [True, False])
def test_a_steady_box_keeps_its_velocity_past_the_last_detection(waits):
    tracks = play([None if index % 3 else {1: 4 * index} for index in range(33)], waits)[32]
    np.testing.assert_allclose(tracks.xyxy, [[128, 0, 138, 10]], atol=0.1)


@given(st.lists(st.none() | st.dictionaries(st.integers(1, 5), st.integers(0, 99))), st.booleans())
def test_every_frame_comes_back_in_order_with_the_last_detected_ids(frames, waits):
    done, ids = play(frames, waits), []
    assert list(done) == list(range(len(frames)))
    for places, tracks in zip(frames, done.values(), strict=True):
        ids = ids if places is None else list(places)
        assert tracks.ids.tolist() == ids
        assert tracks.carried.tolist() == [places is None] * len(ids)
