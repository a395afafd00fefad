"""The kernel of counting: which side of each line and zone every track is on, and when that changes."""

from typing import NamedTuple

import numpy as np

from boxtrail.boxes import box_at
from boxtrail.counting.borders import Point, between, depth_in, offset, passage, passes_between
from boxtrail.jit import inlined, no_alloc_kernel
from boxtrail.trackers.state import Struct

LOST_AFTER = 3.0  # seconds unseen, which is longer than the trackers wait
_PRESENT_FOR = 0.5  # seconds unseen, so that a missed detection does not empty a zone
_SLACK = 1e-5  # seconds; files round their times
_RESTING = 2.0  # seconds on the far side that make a crossing, however near the line
_OVERDUE = 2.8  # seconds after which a crossing no longer waits for a track that has vanished
_LONGEST_SIGHTING = 0.2  # seconds of that, so that it takes ten frames or more
_CANDIDATES = 4  # for a track's class; the vote is exact up to this many
# trail reports a new label about 15 frames late. The old one gains those, and the new one loses them.
_LATE_VOTES = 30

LIFE = np.dtype(
    [
        ("id", np.int64),
        ("label", np.int64),  # the settled one
        ("first_frame", np.int64),
        ("last_frame", np.int64),
        ("first_time", np.float64),
        ("last_time", np.float64),
        ("first_x", np.float64),  # of the anchor
        ("first_y", np.float64),
        ("x", np.float64),
        ("y", np.float64),
        ("frames", np.int64),  # 0 until it is seen, and once it is dropped
        ("shown_frame", np.int64),  # its last box, seen or carried
        ("shown_time", np.float64),
        ("labels", np.int64, (_CANDIDATES,)),
        ("votes", np.int64, (_CANDIDATES,)),
        ("last_label", np.int64),
        ("label_changes", np.int64),
        ("is_listed", np.bool_),  # in `Board.recent`
        ("has_lasted", np.bool_),  # for `min_duration`
        ("is_ready", np.bool_),  # it has lasted and its class has settled, so its crossings count
    ],
    align=True,
)

# One track's relation to one region. A side is -1 or 1, or 0 while the track has only been on the line.
STANDING = np.dtype(
    [
        ("side", np.int8),  # that it is counted on
        ("actual_side", np.int8),
        ("was_clear", np.bool_),  # of the margin, ever
        ("was_just_clear", np.bool_),  # and no crossing has been accepted within the margin since
        ("stayed", np.float64),  # seconds seen on the actual side
        ("flips", np.int64),  # of the actual side, since it was last clear
        ("passed", np.int64),  # the sum of the sides flipped to, between the line's ends
        ("flip_frame", np.int64),
        ("flip_time", np.float64),
        ("visit_start", np.float64),  # NaN outside a zone
        ("dwell", np.float64),  # of its finished visits
    ],
    align=True,
)

MOMENT = np.dtype([("frame", np.int64), ("time", np.float64), ("stop", np.int64)])  # of its rows

CROSSED, VISITED, READY, DROPPED = range(4)
ENTRY = np.dtype(
    [
        *((name, np.int64) for name in ("kind", "id", "label", "is_ready", "region", "side", "frame")),
        ("time", np.float64),
        ("dwell", np.float64),
    ]
)

STATE = np.dtype(
    [
        ("anchor", np.float64, (2,)),
        ("margin", np.float64),
        ("min_duration", np.float64),
        ("class_wait", np.float64),
        ("recent_count", np.int64),
        ("logged", np.int64),
    ]
)


class Board(NamedTuple):
    state: np.ndarray
    regions: np.ndarray
    corners: np.ndarray
    lives: np.ndarray  # by slot
    standings: np.ndarray  # (slots, regions)
    recent: np.ndarray  # the slots of the tracks that are not lost
    log: np.ndarray


Rows = tuple[np.ndarray, ...]  # slots, ids, xyxy, classes, origins or nothing, and whether each is carried


@no_alloc_kernel
def advance(board: Board, moments: np.ndarray, rows: Rows, start: int) -> tuple[int, int]:
    """Go through the frames from `start` while the log has room. Returns the next, and the log's length."""
    state, row = board.state[0], moments[start - 1].stop if start else 0
    state.logged = 0
    for index in range(start, len(moments)):
        moment = moments[index]
        most_entries = (2 * (moment.stop - row) + state.recent_count) * (4 * len(board.regions) + 2)
        if state.logged + most_entries > len(board.log):
            return index, state.logged
        while row < moment.stop:
            _see(board, rows, row, moment)
            row += 1
        _survey(board, moment)
    return len(moments), state.logged


@inlined
def _saved(value: float) -> float:
    """A coordinate as the track files round it, so that they give the same counts."""
    return np.rint(value * 100) / 100


@inlined
def _see(board: Board, rows: Rows, row: int, moment: Struct) -> None:
    slots, ids, xyxy, classes, origins, carried = rows
    state, slot, box = board.state[0], slots[row], box_at(xyxy, row)
    left, top, right, bottom = _saved(box[0]), _saved(box[1]), _saved(box[2]), _saved(box[3])
    width, height = right - left, bottom - top
    if not np.isfinite(width + height):
        return
    x, y = left + state.anchor[0] * width, top + state.anchor[1] * height
    margin = state.margin * min(abs(width), abs(height))
    life = board.lives[slot]
    # A file may leave out the empty frames in which `_survey` would have found this.
    if life.is_listed and moment.frame > life.shown_frame + 1:
        _miss(board, slot, moment)
    life.shown_frame, life.shown_time = moment.frame, moment.time
    if carried[row]:  # a guess keeps a track present, but only a sighting can take it across a line
        return
    if not life.is_listed:
        life.is_listed, board.recent[state.recent_count] = True, slot
        state.recent_count += 1
    is_new = not life.frames
    if is_new:
        _begin(board, slot, ids[row], classes[row], (x, y), moment)
    seconds = 0.0 if is_new else max(0.0, moment.time - life.last_time)
    life.frames, life.last_frame, life.last_time = life.frames + 1, moment.frame, moment.time
    _check_ready(board, life, moment)  # before the vote, as `_survey` would have in an empty frame
    _vote(life, classes[row])
    if not life.has_lasted and moment.time - life.first_time > state.min_duration - _SLACK:
        life.has_lasted = True
        _check_ready(board, life, moment)
    if is_new and len(origins) and np.isfinite(origins[row, 0] + origins[row, 1]):
        shift = _saved(origins[row, 0]) - (left + right) / 2, _saved(origins[row, 1]) - (top + bottom) / 2
        _move(board, slot, (x + shift[0], y + shift[1]), margin, 0.0)
    _move(board, slot, (x, y), margin, seconds)


@inlined
def _begin(board: Board, slot: int, id_: int, label: int, point: Point, moment: Struct) -> None:
    life = board.lives[slot]
    life.id, life.label, life.has_lasted, life.is_ready = id_, label, False, False
    life.last_label, life.label_changes = label, 0
    life.first_frame, life.first_time = moment.frame, moment.time
    life.first_x, life.first_y = point
    for place in range(_CANDIDATES):
        life.labels[place], life.votes[place] = label, 0
    for index in range(len(board.regions)):
        standing = board.standings[slot, index]
        standing.side = standing.actual_side = standing.flips = standing.passed = 0
        standing.was_clear = standing.was_just_clear = False
        standing.stayed, standing.visit_start, standing.dwell = 0.0, np.nan, 0.0


@inlined
def _check_ready(board: Board, life: Struct, moment: Struct) -> None:
    has_settled = moment.time - life.first_time > board.state[0].class_wait - _SLACK
    if life.has_lasted and has_settled and not life.is_ready:
        life.is_ready = True
        _note(board, READY, life)


@inlined
def _vote(life: Struct, label: int) -> None:
    """The leader stays in place 0. A new label takes over the place with the fewest votes."""
    place = 0
    if label != life.labels[0]:
        place = 1
        for other in range(2, _CANDIDATES):
            is_better = life.labels[other] == label or life.votes[other] < life.votes[place]
            if life.labels[place] != label and is_better:
                place = other
        if life.labels[place] != label:
            life.labels[place], life.votes[place] = label, 0
    life.votes[place] += 1
    life.label_changes += label != life.last_label
    life.last_label, votes = label, life.votes[place]
    if votes > life.votes[0]:
        life.votes[0], life.votes[place] = votes, life.votes[0]
        life.labels[0], life.labels[place] = label, life.labels[0]
    has_taken_over = life.label_changes == 1 and votes + min(votes, _LATE_VOTES) > life.votes[0]
    life.label = label if has_taken_over else life.labels[0]


@no_alloc_kernel
def _move(board: Board, slot: int, point: Point, margin: float, seconds: float) -> None:
    life, corners = board.lives[slot], board.corners
    before = life.x, life.y
    for index in range(len(board.regions)):
        region, standing = board.regions[index], board.standings[slot, index]
        if region.stop - region.first == 2:
            depth = offset(corners, region, point)
            has_flipped = depth * standing.actual_side < 0
            is_through = has_flipped and passes_between(corners, region, before, point, margin)
        else:
            depth, is_through = depth_in(corners, region, point), True
            is_long = (point[0] - before[0]) ** 2 + (point[1] - before[1]) ** 2 > depth**2
            if is_long and depth * standing.actual_side > 0:
                _leap(board, slot, index, point, margin, seconds)
        _observe(board, slot, index, depth, margin, seconds, is_through)
    life.x, life.y = point


@no_alloc_kernel
def _leap(board: Board, slot: int, index: int, point: Point, margin: float, seconds: float) -> None:
    """A step that ends on the side where it began may have gone right through the zone."""
    life, zone, standing = board.lives[slot], board.regions[index], board.standings[slot, index]
    first, second = passage(board.corners, zone, (life.x, life.y), point)
    depth = depth_in(board.corners, zone, between((life.x, life.y), point, (first + second) / 2))
    if -depth * standing.actual_side > min(margin, zone.widest_margin):
        _observe(board, slot, index, depth, margin, 0.0, True)
        standing.visit_start -= (second - first) * seconds


@inlined
def _observe(
    board: Board, slot: int, index: int, depth: float, margin: float, seconds: float, is_through: bool
) -> None:
    """`is_through` says that a change of side was not made beyond a line's end."""
    life, region, standing = board.lives[slot], board.regions[index], board.standings[slot, index]
    side = 1 if depth > 0 else -1 if depth < 0 else standing.actual_side
    standing.stayed += min(seconds, _LONGEST_SIGHTING)
    if not standing.side:
        standing.side = side
    elif side != standing.actual_side:
        standing.flips, standing.passed = standing.flips + 1, standing.passed + side * is_through
        standing.flip_frame, standing.flip_time, standing.stayed = life.last_frame, life.last_time, 0.0
    standing.actual_side = side
    if abs(depth) > min(margin, region.widest_margin):
        # A track that begins within the margin has crossed only if it did so cleanly.
        _settle(board, slot, index, standing.was_clear or standing.flips == 1)
        standing.was_clear = standing.was_just_clear = True
    elif side != standing.side and standing.stayed > _RESTING - _SLACK:
        _settle_near(board, slot, index)
    if region.stop - region.first > 2 and standing.side > 0 and np.isnan(standing.visit_start):
        standing.visit_start = life.last_time


@no_alloc_kernel
def _settle_near(board: Board, slot: int, index: int) -> None:
    """Accept a crossing within the margin. Only once, or a box that wanders there would go on counting."""
    standing = board.standings[slot, index]
    if standing.was_just_clear:
        standing.was_just_clear = False
        _settle(board, slot, index, True)


@inlined
def _settle(board: Board, slot: int, index: int, is_credible: bool) -> None:
    """Accept the side that the track is on."""
    region, standing, life = board.regions[index], board.standings[slot, index], board.lives[slot]
    if standing.side != standing.actual_side:
        standing.side = standing.actual_side
        if is_credible and standing.passed * standing.side > 0:
            entry = _note(board, CROSSED, life)
            entry.region, entry.side = index, standing.side
            entry.frame, entry.time = standing.flip_frame, standing.flip_time
            entry.dwell = _end_visit(board, slot, index, standing.flip_time)
        is_inside = region.stop - region.first > 2 and standing.side > 0
        standing.visit_start = standing.flip_time if is_inside else np.nan
    standing.flips = standing.passed = 0


@inlined
def _end_visit(board: Board, slot: int, index: int, time: float) -> float:
    """Returns its length, or NaN if there was none."""
    standing = board.standings[slot, index]
    if np.isnan(standing.visit_start):
        return np.nan
    entry = _note(board, VISITED, board.lives[slot])
    entry.region, entry.dwell = index, max(0.0, time - standing.visit_start)
    standing.dwell, standing.visit_start = standing.dwell + entry.dwell, np.nan
    return entry.dwell


@inlined
def _is_present(life: Struct, moment: Struct) -> bool:
    return abs(moment.time - life.shown_time) < _PRESENT_FOR + _SLACK


@no_alloc_kernel
def _miss(board: Board, slot: int, moment: Struct) -> bool:
    """Settle what a track's absence settles. Returns whether it is lost."""
    life = board.lives[slot]
    if _is_present(life, moment):
        return False
    is_lost = abs(moment.time - life.shown_time) > LOST_AFTER + _SLACK
    if is_lost and not life.has_lasted:
        life.frames = 0
        _note(board, DROPPED, life)
        return True
    for index in range(len(board.regions)):
        standing = board.standings[slot, index]
        is_overdue = is_lost or moment.time - standing.flip_time > _OVERDUE - _SLACK
        if standing.flips == 1 and is_overdue:  # it crossed cleanly, and vanished within the margin
            _settle_near(board, slot, index)
        if is_lost:
            _end_visit(board, slot, index, life.last_time)
    return is_lost


@inlined
def _survey(board: Board, moment: Struct) -> None:
    """Let the lost tracks go, and count those in each zone. At an infinite time, all are lost."""
    state, kept = board.state[0], 0
    for place in range(state.recent_count):
        slot = board.recent[place]
        _check_ready(board, board.lives[slot], moment)
        if _miss(board, slot, moment):
            board.lives[slot].is_listed = False
        else:
            board.recent[kept] = slot
            kept += 1
    state.recent_count = kept
    for index in range(len(board.regions) if moment.time < np.inf else 0):
        region = board.regions[index]
        if region.stop - region.first > 2:
            region.occupancy = 0
            for place in range(kept):
                slot = board.recent[place]
                life = board.lives[slot]
                is_present = life.has_lasted and _is_present(life, moment)
                region.occupancy += is_present and board.standings[slot, index].side > 0
            region.peak = max(region.peak, region.occupancy)


@inlined
def _note(board: Board, kind: int, life: Struct) -> Struct:
    state = board.state[0]
    entry = board.log[state.logged]
    state.logged += 1
    entry.kind, entry.id, entry.label, entry.is_ready = kind, life.id, life.label, life.is_ready
    return entry
