"""Tracks that begin or end with their box across a line, so that their anchor is never seen to cross it.

A large, fast box has plainly passed over the line if it goes, within two seconds, between being clear of the
line and being well across it. This matters only where the anchor leads or trails the box's centre.
"""

import numpy as np

from boxtrail.counting.borders import Point, offset, passes_between
from boxtrail.counting.state import CROSSED, TIME_SLACK, VANISHED_WAIT, CounterState, add_log_entry
from boxtrail.jit import inlined, no_alloc_kernel
from boxtrail.trackers.state import Struct

_WELL_ACROSS = 0.4  # the share of the box that is on the other side from its anchor
_LONGEST_PASS = 2.0  # seconds


@no_alloc_kernel
def watch_box(state: CounterState, slot: int, point: Point, size: Point, is_first: bool) -> None:
    """Note how the box lies on each line, and count a track that began across one and is now clear of it."""
    track, anchor = state.tracks[slot], state.scalars[0].anchor
    centre = point[0] + (0.5 - anchor[0]) * size[0], point[1] + (0.5 - anchor[1]) * size[1]
    track.size = max(abs(size[0]), abs(size[1]))
    for index in range(len(state.regions)):
        line, relation = state.regions[index], state.relations[slot, index]
        if line.is_zone:
            continue
        share, is_across = _share_across(state.corners, line, point, centre, size)
        side = relation.actual_side
        if is_first:
            relation.began_on = side * (is_across and track.first_frame > 1)
        if relation.began_on != side or track.last_time - track.first_time > _LONGEST_PASS + TIME_SLACK:
            relation.began_on = 0
        if share <= 0:
            if relation.began_on:
                _log_crossing(state, track, index, side, track.first_frame, track.first_time)
            elif relation.presumed_side == -side:  # it did not pass after all
                _log_crossing(state, track, index, side, track.last_frame, track.last_time)
                relation.presumed_side = 0
            relation.began_on = 0
            relation.clear_side, relation.clear_time = side, track.last_time
        was_clear = relation.clear_side == side
        was_clear &= track.last_time - relation.clear_time < _LONGEST_PASS + TIME_SLACK
        relation.is_passing = is_across and was_clear and not relation.presumed_side


@inlined
def _share_across(
    corners: np.ndarray, line: Struct, point: Point, centre: Point, size: Point
) -> tuple[float, bool]:
    """The share of the box that is on the other side from its anchor, and whether it is well across."""
    across = corners[line.first + 1, 0] - corners[line.first, 0]
    down = corners[line.first + 1, 1] - corners[line.first, 1]
    depth = (abs(down * size[0]) + abs(across * size[1])) / np.sqrt(across**2 + down**2)
    of_anchor, of_centre = offset(corners, line, point), offset(corners, line, centre)
    share = 0.5 - np.sign(of_anchor) * of_centre / depth
    is_across = share >= _WELL_ACROSS and abs(of_anchor - of_centre) > depth / 4
    return share, is_across and passes_between(corners, line, point, centre, 0.0)


@inlined
def presume_crossing(state: CounterState, slot: int, index: int) -> None:
    """Count a track that has vanished while it passed over a line. If it returns, it is not counted again."""
    track, relation = state.tracks[slot], state.relations[slot, index]
    if relation.is_passing and relation.side == relation.actual_side:
        relation.is_passing, relation.presumed_side = False, -relation.side
        _log_crossing(state, track, index, -relation.side, track.last_frame, track.last_time)


@no_alloc_kernel
def allow_for_new_id(state: CounterState, slot: int) -> None:
    """A track that begins just where another vanished may be the same object, which must count only once."""
    new = state.tracks[slot]
    for place in range(state.scalars[0].active_count):
        other = state.active[place]
        old = state.tracks[other]
        is_near = (new.first_x - old.x) ** 2 + (new.first_y - old.y) ** 2 < max(old.size, new.size) ** 2
        if is_near and TIME_SLACK < new.first_time - old.last_time < VANISHED_WAIT - TIME_SLACK:
            for index in range(len(state.regions)):
                before, after = state.relations[other, index], state.relations[slot, index]
                if before.side == after.side:
                    # One that begins clear of the line is the next in the queue.
                    before.is_passing &= after.clear_side != 0
                    after.began_on = 0


@inlined
def _log_crossing(state: CounterState, track: Struct, index: int, side: int, frame: int, time: float) -> None:
    entry = add_log_entry(state, CROSSED, track)
    entry.region, entry.side, entry.frame, entry.time, entry.dwell = index, side, frame, time, np.nan
