"""The counting kernel's loop over frames: tracks start, move, go missing and are lost."""

import numpy as np

from boxtrail.boxes import box_at
from boxtrail.counting.borders import Point
from boxtrail.counting.crossings import accept_within_margin, end_visit, move_track, resume_visits
from boxtrail.counting.state import (
    DROPPED,
    LOST_AFTER,
    READY,
    TIME_SLACK,
    VANISHED_WAIT,
    CounterState,
    add_log_entry,
)
from boxtrail.counting.straddling import allow_for_new_id, presume_crossing, watch_box
from boxtrail.counting.voting import cast_vote
from boxtrail.jit import inlined, no_alloc_kernel
from boxtrail.trackers.state import Struct

_PRESENT_FOR = 0.5  # seconds unseen, so that a missed detection does not empty a zone

Rows = tuple[np.ndarray, ...]  # slots, ids, xyxy, classes, origins or nothing, and whether each is carried


@no_alloc_kernel
def count_frames(state: CounterState, frames: np.ndarray, rows: Rows, start: int) -> tuple[int, int]:
    """Count frames from `start` while the log has room. Returns where it stopped, and the log's length."""
    scalars, row = state.scalars[0], frames[start - 1].rows_end if start else 0
    scalars.logged = 0
    for index in range(start, len(frames)):
        frame = frames[index]
        most_entries = (2 * (frame.rows_end - row) + scalars.active_count) * (4 * len(state.regions) + 2)
        if scalars.logged + most_entries > len(state.log):
            return index, scalars.logged
        while row < frame.rows_end:
            _update_track(state, rows, row, frame)
            row += 1
        _end_frame(state, frame)
    return len(frames), scalars.logged


@inlined
def _rounded(value: float) -> float:
    """A coordinate as the track files round it, so that they give the same counts."""
    return np.rint(value * 100) / 100


@inlined
def _update_track(state: CounterState, rows: Rows, row: int, frame: Struct) -> None:
    slots, ids, xyxy, classes, origins, carried = rows
    scalars, slot, box = state.scalars[0], slots[row], box_at(xyxy, row)
    left, top, right, bottom = _rounded(box[0]), _rounded(box[1]), _rounded(box[2]), _rounded(box[3])
    width, height = right - left, bottom - top
    if not np.isfinite(width + height):
        return
    x, y = left + scalars.anchor[0] * width, top + scalars.anchor[1] * height
    margin = scalars.margin * min(abs(width), abs(height))
    track = state.tracks[slot]
    # A file may leave out the empty frames in which `_end_frame` would have found this.
    was_lost = not track.is_active
    if track.is_active and frame.number > track.shown_frame + 1:
        was_lost = _check_absence(state, slot, frame)
    track.shown_frame, track.shown_time = frame.number, frame.time
    if carried[row]:  # a predicted box keeps a track present, but never takes it across a line
        return
    if not track.is_active:
        track.is_active, state.active[scalars.active_count] = True, slot
        scalars.active_count += 1
    is_new = not track.frames
    if is_new:
        _start_track(state, slot, ids[row], (x, y), frame)
    elif was_lost:
        resume_visits(state, slot, (x, y))
    seconds = 0.0 if is_new else max(0.0, frame.time - track.last_time)
    track.frames, track.last_frame, track.last_time = track.frames + 1, frame.number, frame.time
    _check_ready(state, track, frame)  # before the vote, as `_end_frame` would have in an empty frame
    track.label = cast_vote(state.votes[slot], classes[row], is_new, frame.time)
    if not track.has_lasted and frame.time - track.first_time > scalars.min_duration - TIME_SLACK:
        track.has_lasted = True
        _check_ready(state, track, frame)
    has_origin = is_new and len(origins) > 0 and np.isfinite(origins[row, 0] + origins[row, 1])
    if has_origin:
        shift = _rounded(origins[row, 0]) - (left + right) / 2, _rounded(origins[row, 1]) - (top + bottom) / 2
        move_track(state, slot, (x + shift[0], y + shift[1]), margin, 0.0)
        watch_box(state, slot, (x + shift[0], y + shift[1]), (width, height), True)
    move_track(state, slot, (x, y), margin, seconds)
    watch_box(state, slot, (x, y), (width, height), is_new and not has_origin)


@inlined
def _start_track(state: CounterState, slot: int, id_: int, point: Point, frame: Struct) -> None:
    track = state.tracks[slot]
    track.id, track.has_lasted, track.is_ready = id_, False, False
    track.first_frame, track.first_time = frame.number, frame.time
    track.first_x, track.first_y = point
    for index in range(len(state.regions)):
        relation = state.relations[slot, index]
        relation.side = relation.actual_side = relation.flips = relation.passed = 0
        relation.was_clear = relation.was_just_clear = relation.is_resumed = relation.is_passing = False
        relation.began_on = relation.clear_side = relation.presumed_side = 0
        relation.stayed, relation.visit_start, relation.dwell = 0.0, np.nan, 0.0


@inlined
def _check_ready(state: CounterState, track: Struct, frame: Struct) -> None:
    has_settled = frame.time - track.first_time > state.scalars[0].class_wait - TIME_SLACK
    if track.has_lasted and has_settled and not track.is_ready:
        track.is_ready = True
        add_log_entry(state, READY, track)


@inlined
def _is_present(track: Struct, frame: Struct) -> bool:
    return abs(frame.time - track.shown_time) < _PRESENT_FOR + TIME_SLACK


@no_alloc_kernel
def _check_absence(state: CounterState, slot: int, frame: Struct) -> bool:
    """End the crossings and visits of a track that has been unseen too long. Returns whether it is lost."""
    track = state.tracks[slot]
    if _is_present(track, frame):
        return False
    is_lost = abs(frame.time - track.shown_time) > LOST_AFTER + TIME_SLACK
    if is_lost and not track.has_lasted:
        track.frames = 0
        add_log_entry(state, DROPPED, track)
        return True
    for index in range(len(state.regions)):
        relation = state.relations[slot, index]
        is_overdue = is_lost or frame.time - relation.flip_time > VANISHED_WAIT - TIME_SLACK
        if relation.flips == 1 and is_overdue:  # it crossed cleanly, and vanished within the margin
            accept_within_margin(state, slot, index)
        has_vanished = frame.number > track.shown_frame  # rather than its source having ended
        if has_vanished and frame.time - track.last_time > VANISHED_WAIT - TIME_SLACK:
            presume_crossing(state, slot, index)
        if is_lost:
            end_visit(state, slot, index, track.last_time)
    return is_lost


@inlined
def _end_frame(state: CounterState, frame: Struct) -> None:
    """Let the lost tracks go, and count those in each zone. At an infinite time, all are lost."""
    scalars, kept = state.scalars[0], 0
    for place in range(scalars.active_count if len(state.regions) and frame.time < np.inf else 0):
        if state.tracks[state.active[place]].first_frame == frame.number:
            allow_for_new_id(state, state.active[place])
    for place in range(scalars.active_count):
        slot = state.active[place]
        _check_ready(state, state.tracks[slot], frame)
        if _check_absence(state, slot, frame):
            state.tracks[slot].is_active = False
        else:
            state.active[kept] = slot
            kept += 1
    scalars.active_count = kept
    for index in range(len(state.regions) if frame.time < np.inf else 0):
        region = state.regions[index]
        if region.is_zone:
            region.occupancy = 0
            for place in range(kept):
                slot = state.active[place]
                track = state.tracks[slot]
                is_present = track.has_lasted and _is_present(track, frame)
                region.occupancy += is_present and state.relations[slot, index].side > 0
            region.peak = max(region.peak, region.occupancy)
