"""Tracks that begin or end across a line, or are hidden in a zone."""

import numpy as np
import pytest

from boxtrail import Counter, Tracks

LINE = "0,200,400,200"
UP = range(220, 70, -10)  # the tops of a box 200 high: its bottom edge never reaches the line
DOWN = range(80, 260, 10)  # its bottom edge is past the line from the start


def count(paths, **regions):
    """Each path is a first frame and the box's top in each frame, at ten a second. None is a miss."""
    counter, events = Counter(frame_rate=10, **regions), []
    for frame in range(1, 200):
        tops = {
            number: tops[frame - first]
            for number, (first, tops) in enumerate(paths, 1)
            if 0 <= frame - first < len(tops) and tops[frame - first] is not None
        }
        xyxy = np.float32([(100, top, 200, top + 200) for top in tops.values()]).reshape(-1, 4)
        ids = np.array(list(tops), np.int64)
        for event in counter.update(Tracks(xyxy, ids, np.ones(len(ids), np.float32), ids * 0, ids)).events:
            assert frame - event.frame <= 30
            events.append(event.direction)
    assert not counter.finish().events
    return events, counter.counts


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ([(5, UP)], ["up"]),
        ([(5, DOWN)], ["down"]),
        ([(1, DOWN)], []),  # it crossed before the video began
        ([(5, range(220, 150, -10))], []),  # only a little of it is across
        ([(5, range(220, 70, -2))], []),  # too slow to be sure
        ([(5, range(80, 260, 2))], []),
        ([(5, [*UP, *[80] * 30])], []),  # it stopped
        ([(5, [*UP, *[None] * 40, *range(70, -100, -10)])], ["up"]),  # it returns, and goes on
        ([(5, [*UP, *[None] * 40, *DOWN])], ["up", "down"]),
        ([(5, UP), (23, range(50, -100, -10))], ["up"]),  # its id changes on the line
        ([(5, range(-100, 60, 10)), (23, DOWN)], ["down"]),
        ([(5, UP), (23, UP)], ["up", "up"]),
    ],
)
def test_a_box_that_plainly_passes_over_a_line_counts_once(paths, expected):
    assert count(paths, lines=LINE)[0] == expected


@pytest.mark.parametrize("hidden", [10, 31, 80])
def test_a_track_that_returns_in_its_zone_has_made_one_visit(hidden):
    _, counts = count([(1, [0] * 50 + [None] * hidden + [0] * 51)], zones="0,100,400,100,400,300,0,300")
    assert (counts["zone1"]["visits"], counts["zone1"]["mean_dwell"]) == (1, pytest.approx(10 + hidden / 10))
