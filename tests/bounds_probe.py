"""Run only by .ci/check-bounds. It fails unless the bounds checks are really on."""

import pytest

from boxtrail import Tracker


def test_write_past_the_end_of_an_array_is_caught():
    """The tracker's kernel is the hard case: it has no reference counts, and is called without dispatch."""
    tracker = Tracker()
    # A slice of the real array, so the write harms nothing if it is not caught.
    tracker._work = tracker._work._replace(boxes=tracker._work.boxes[:1])
    with pytest.raises(IndexError):
        tracker.update([[0, 0, 10, 10, 0.9], [20, 0, 30, 10, 0.9]])
