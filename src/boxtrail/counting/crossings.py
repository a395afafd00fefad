"""Which side of each line and zone a track is on, and when a change of side counts as a crossing."""

import numpy as np

from boxtrail.counting.borders import Point, between, depth_in, offset, passage, passes_between
from boxtrail.counting.state import CROSSED, STAYED_ON, TIME_SLACK, VISITED, CounterState, add_log_entry
from boxtrail.jit import inlined, no_alloc_kernel

_STAY_TO_COUNT = 2.0  # seconds on the far side that make a crossing, however near the line
_MOST_STAY_PER_FRAME = 0.2  # seconds, so that such a stay takes ten frames or more


@no_alloc_kernel
def move_track(state: CounterState, slot: int, point: Point, margin: float, seconds: float) -> None:
    track, corners = state.tracks[slot], state.corners
    before = track.x, track.y
    for index in range(len(state.regions)):
        region, relation = state.regions[index], state.relations[slot, index]
        if not region.is_zone:
            depth = offset(corners, region, point)
            has_flipped = depth * relation.actual_side < 0
            is_through = has_flipped and passes_between(corners, region, before, point, margin)
        else:
            depth, is_through = depth_in(corners, region, point), True
            is_long = (point[0] - before[0]) ** 2 + (point[1] - before[1]) ** 2 > depth**2
            if is_long and depth * relation.actual_side > 0:
                _check_jump_through(state, slot, index, point, margin, seconds)
        _update_side(state, slot, index, depth, margin, seconds, is_through)
    track.x, track.y = point


@no_alloc_kernel
def _check_jump_through(
    state: CounterState, slot: int, index: int, point: Point, margin: float, seconds: float
) -> None:
    """A step that ends on the side where it began may have gone right through the zone."""
    track, zone, relation = state.tracks[slot], state.regions[index], state.relations[slot, index]
    first, second = passage(state.corners, zone, (track.x, track.y), point)
    depth = depth_in(state.corners, zone, between((track.x, track.y), point, (first + second) / 2))
    if -depth * relation.actual_side > min(margin, zone.widest_margin):
        _update_side(state, slot, index, depth, margin, 0.0, True)
        relation.visit_start -= (second - first) * seconds


@inlined
def _update_side(
    state: CounterState, slot: int, index: int, depth: float, margin: float, seconds: float, is_through: bool
) -> None:
    """`is_through` says that a change of side was not made beyond a line's end."""
    track, region, relation = state.tracks[slot], state.regions[index], state.relations[slot, index]
    side = 1 if depth > 0 else -1 if depth < 0 else relation.actual_side
    relation.stayed += min(seconds, _MOST_STAY_PER_FRAME)
    if not relation.side:
        relation.side = side
    elif side != relation.actual_side:
        relation.flips, relation.passed = relation.flips + 1, relation.passed + side * is_through
        relation.flip_frame, relation.flip_time, relation.stayed = track.last_frame, track.last_time, 0.0
    relation.actual_side = side
    if abs(depth) > min(margin, region.widest_margin):
        # A track that begins within the margin has crossed only if it did so cleanly.
        _accept_side(state, slot, index, relation.was_clear or relation.flips == 1)
        relation.was_clear = relation.was_just_clear = True
    elif side != relation.side and relation.stayed > _STAY_TO_COUNT - TIME_SLACK:
        accept_within_margin(state, slot, index)
    if region.is_zone and relation.side > 0 and np.isnan(relation.visit_start):
        relation.visit_start = track.last_time


@no_alloc_kernel
def accept_within_margin(state: CounterState, slot: int, index: int) -> None:
    """Accept a crossing within the margin. Only once, or a box that wanders there would go on counting."""
    relation = state.relations[slot, index]
    if relation.was_just_clear:
        relation.was_just_clear = False
        _accept_side(state, slot, index, True)


@inlined
def _accept_side(state: CounterState, slot: int, index: int, is_credible: bool) -> None:
    """Count the track as being on its actual side, and log a crossing if that is a credible change."""
    region, relation, track = state.regions[index], state.relations[slot, index], state.tracks[slot]
    if relation.side != relation.actual_side:
        relation.side = relation.actual_side
        is_counted, relation.presumed_side = relation.presumed_side == relation.side, 0
        if is_credible and relation.passed * relation.side > 0 and not is_counted:
            entry = add_log_entry(state, CROSSED, track)
            entry.region, entry.side = index, relation.side
            entry.frame, entry.time = relation.flip_frame, relation.flip_time
            entry.dwell = end_visit(state, slot, index, relation.flip_time)
        is_inside = region.is_zone and relation.side > 0
        relation.visit_start, relation.is_resumed = relation.flip_time if is_inside else np.nan, False
    relation.flips = relation.passed = 0


@inlined
def end_visit(state: CounterState, slot: int, index: int, time: float) -> float:
    """Returns the seconds that the track stayed in the zone, or NaN if it was not inside."""
    relation = state.relations[slot, index]
    if np.isnan(relation.visit_start):
        return np.nan
    entry = add_log_entry(state, STAYED_ON if relation.is_resumed else VISITED, state.tracks[slot])
    entry.region, entry.dwell = index, max(0.0, time - relation.visit_start)
    relation.visit_dwell = entry.dwell + (relation.visit_dwell if relation.is_resumed else 0.0)
    relation.dwell, relation.visit_start, relation.is_resumed = relation.dwell + entry.dwell, np.nan, False
    return relation.visit_dwell


@no_alloc_kernel
def resume_visits(state: CounterState, slot: int, point: Point) -> None:
    """A lost track that returns in the zone where it was lost has been there all along."""
    for index in range(len(state.regions)):
        zone, relation = state.regions[index], state.relations[slot, index]
        if zone.is_zone and relation.side > 0 and depth_in(state.corners, zone, point) > 0:
            relation.visit_start, relation.is_resumed = state.tracks[slot].last_time, True
