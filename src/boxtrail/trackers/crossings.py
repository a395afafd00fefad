"""The kernel of counting: which side of each line and zone every track is on, and when that changes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boxtrail.boxes import box_at
from boxtrail.jit import brief, inlined
from boxtrail.trackers.regions import Region
from boxtrail.trackers.state import Record

LOST_AFTER = 3.0  # seconds unseen, which is longer than the trackers wait
_PRESENT_FOR = 0.5  # seconds unseen, so that a missed detection does not empty a zone
_SLACK = 1e-5  # seconds; files round their times
_CANDIDATES = 4  # for a track's class; the vote is exact up to this many

REGION = np.dtype(
    [
        ("first", np.int64),  # its corners
        ("stop", np.int64),
        ("widest_margin", np.float64),  # or a narrow zone could never be entered
        ("occupancy", np.int64),
        ("peak", np.int64),
    ]
)

LIFE = np.dtype(
    [
        ("id", np.int64),
        ("label", np.int64),  # the one seen most often
        ("first_frame", np.int64),
        ("last_frame", np.int64),
        ("first_time", np.float64),
        ("last_time", np.float64),
        ("first_x", np.float64),  # of the anchor
        ("first_y", np.float64),
        ("x", np.float64),
        ("y", np.float64),
        ("frames", np.int64),  # 0 until it is seen, and once it is dropped
        ("labels", np.int64, (_CANDIDATES,)),
        ("votes", np.int64, (_CANDIDATES,)),
        ("is_listed", np.bool_),  # in `Board.recent`
        ("has_lasted", np.bool_),
    ],
    align=True,
)

# One track's relation to one region. A side is -1 or 1, or 0 while the track has only been on the line.
STANDING = np.dtype(
    [
        ("side", np.int8),  # that it is counted on
        ("actual_side", np.int8),
        ("was_clear", np.bool_),  # of the margin, ever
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

CROSSED, VISITED, LASTED, DROPPED, RELABELLED = range(5)
ENTRY = np.dtype(
    [
        *((name, np.int64) for name in ("kind", "id", "label", "has_lasted", "region", "side", "frame")),
        ("time", np.float64),
        ("dwell", np.float64),
    ]
)

STATE = np.dtype(
    [
        ("anchor", np.float64, (2,)),
        ("margin", np.float64),
        ("min_duration", np.float64),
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


Rows = tuple[np.ndarray, ...]  # slots, ids, xyxy, classes, and origins or nothing
Point = tuple[float, float]


def pack(regions: Sequence[Region]) -> tuple[np.ndarray, np.ndarray]:
    """The regions as records, and all their corners."""
    records, first = np.zeros(len(regions), REGION), 0
    for index, region in enumerate(regions):
        widest_margin = np.inf if region.is_line else region.area / region.perimeter / 2
        records[index] = first, first + len(region.corners), widest_margin, 0, 0
        first += len(region.corners)
    return records, np.concatenate([np.empty((0, 2)), *(region.corners for region in regions)])


@brief
def advance(board: Board, moments: np.ndarray, rows: Rows, start: int) -> tuple[int, int]:
    """Go through the frames from `start` while the log has room. Returns the next, and the log's length."""
    state, row = board.state[0], moments[start - 1].stop if start else 0
    state.logged = 0
    for index in range(start, len(moments)):
        moment = moments[index]
        most_entries = (2 * (moment.stop - row) + state.recent_count) * (3 * len(board.regions) + 2)
        if state.logged + most_entries > len(board.log):
            return index, state.logged
        while row < moment.stop:
            _see(board, rows, row, moment)
            row += 1
        _survey(board, moment)
    return len(moments), state.logged


@brief
def _mark_outside(
    xyxy: np.ndarray, anchor: Point, zones: np.ndarray, corners: np.ndarray, is_outside: np.ndarray
) -> None:
    for row in range(len(xyxy)):
        left, top, right, bottom = box_at(xyxy, row)
        point = left + anchor[0] * (right - left), top + anchor[1] * (bottom - top)
        for index in range(len(zones)):
            is_outside[row] &= not _depth(corners, zones[index], point) > 0


def outside(xyxy: np.ndarray, anchor: Point, packed: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Which boxes have their anchor in none of the zones."""
    is_outside = np.ones(len(xyxy), bool)
    _mark_outside(xyxy, anchor, *packed, is_outside)
    return is_outside


@inlined
def _saved(value: float) -> float:
    """A coordinate as the track files round it, so that they give the same counts."""
    return np.rint(value * 100) / 100


@inlined
def _see(board: Board, rows: Rows, row: int, moment: Record) -> None:
    slots, ids, xyxy, classes, origins = rows
    state, slot, box = board.state[0], slots[row], box_at(xyxy, row)
    left, top, right, bottom = _saved(box[0]), _saved(box[1]), _saved(box[2]), _saved(box[3])
    width, height = right - left, bottom - top
    if not np.isfinite(width + height):
        return
    x, y = left + state.anchor[0] * width, top + state.anchor[1] * height
    margin = state.margin * min(abs(width), abs(height))
    life = board.lives[slot]
    # A file may leave out the empty frames in which `_survey` would have found this.
    if life.is_listed and moment.frame > life.last_frame + 1 and _is_lost(life, moment):
        _lose(board, slot)
    if not life.is_listed:
        life.is_listed, board.recent[state.recent_count] = True, slot
        state.recent_count += 1
    is_new = not life.frames
    if is_new:
        _begin(board, slot, ids[row], classes[row], (x, y), moment)
    life.frames, life.last_frame, life.last_time = life.frames + 1, moment.frame, moment.time
    _vote(board, life, classes[row])
    if not life.has_lasted and moment.time - life.first_time > state.min_duration - _SLACK:
        life.has_lasted = True
        if not is_new:
            _note(board, LASTED, life)
    if is_new and len(origins) and np.isfinite(origins[row, 0] + origins[row, 1]):
        shift = _saved(origins[row, 0]) - (left + right) / 2, _saved(origins[row, 1]) - (top + bottom) / 2
        _move(board, slot, (x + shift[0], y + shift[1]), margin)
    _move(board, slot, (x, y), margin)


@inlined
def _begin(board: Board, slot: int, id_: int, label: int, point: Point, moment: Record) -> None:
    life = board.lives[slot]
    life.id, life.label, life.has_lasted = id_, label, False
    life.first_frame, life.first_time = moment.frame, moment.time
    life.first_x, life.first_y = point
    for place in range(_CANDIDATES):
        life.labels[place], life.votes[place] = label, 0
    for index in range(len(board.regions)):
        standing = board.standings[slot, index]
        standing.side = standing.actual_side = standing.flips = standing.passed = 0
        standing.was_clear, standing.visit_start, standing.dwell = False, np.nan, 0.0


@inlined
def _vote(board: Board, life: Record, label: int) -> None:
    """The leader stays in place 0. A new label takes over the place with the fewest votes."""
    place = 0
    if label != life.label:
        place = 1
        for other in range(2, _CANDIDATES):
            is_better = life.labels[other] == label or life.votes[other] < life.votes[place]
            if life.labels[place] != label and is_better:
                place = other
        if life.labels[place] != label:
            life.labels[place], life.votes[place] = label, 0
    life.votes[place] += 1
    if life.votes[place] > life.votes[0]:
        life.votes[0], life.votes[place] = life.votes[place], life.votes[0]
        life.labels[place], life.label = life.label, label
        _note(board, RELABELLED, life)


@brief
def _move(board: Board, slot: int, point: Point, margin: float) -> None:
    life = board.lives[slot]
    for index in range(len(board.regions)):
        region, standing = board.regions[index], board.standings[slot, index]
        is_line = region.stop - region.first == 2
        depth = _offset(board.corners, region, point) if is_line else _depth(board.corners, region, point)
        side = 1 if depth > 0 else -1 if depth < 0 else standing.actual_side
        if not standing.side:
            standing.side = side
        elif side != standing.actual_side:
            standing.flips += 1
            standing.flip_frame, standing.flip_time = life.last_frame, life.last_time
            if not is_line or _passes_between(board.corners, region, (life.x, life.y), point, margin):
                standing.passed += side
        standing.actual_side = side
        if abs(depth) > min(margin, region.widest_margin):
            # A track that begins within the margin has crossed only if it did so cleanly.
            _settle(board, slot, index, standing.was_clear or standing.flips == 1)
            standing.was_clear = True
        if not is_line and standing.side > 0 and np.isnan(standing.visit_start):
            standing.visit_start = life.last_time
    life.x, life.y = point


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
def _is_lost(life: Record, moment: Record) -> bool:
    return abs(moment.time - life.last_time) > LOST_AFTER + _SLACK


@brief
def _lose(board: Board, slot: int) -> None:
    life = board.lives[slot]
    if not life.has_lasted:
        life.frames = 0
        _note(board, DROPPED, life)
        return
    for index in range(len(board.regions)):
        standing = board.standings[slot, index]
        if standing.was_clear and standing.flips == 1:  # it crossed cleanly, and was lost within the margin
            _settle(board, slot, index, True)
        _end_visit(board, slot, index, life.last_time)


@inlined
def _survey(board: Board, moment: Record) -> None:
    """Let the lost tracks go, and count those in each zone. At an infinite time, all are lost."""
    state, kept = board.state[0], 0
    for place in range(state.recent_count):
        slot = board.recent[place]
        if _is_lost(board.lives[slot], moment):
            _lose(board, slot)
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
                is_present = life.has_lasted and moment.time - life.last_time < _PRESENT_FOR + _SLACK
                region.occupancy += is_present and board.standings[slot, index].side > 0
            region.peak = max(region.peak, region.occupancy)


@inlined
def _note(board: Board, kind: int, life: Record) -> Record:
    state = board.state[0]
    entry = board.log[state.logged]
    state.logged += 1
    entry.kind, entry.id, entry.label, entry.has_lasted = kind, life.id, life.label, life.has_lasted
    return entry


@inlined
def _edge(corners: np.ndarray, start: int, end: int, point: Point) -> tuple[float, float, float, float]:
    """The edge and the point, as vectors from the edge's start."""
    x, y = corners[start, 0], corners[start, 1]
    return corners[end, 0] - x, corners[end, 1] - y, point[0] - x, point[1] - y


@inlined
def _offset(corners: np.ndarray, line: Record, point: Point) -> float:
    """The signed distance from a line, extended both ways."""
    across, down, x, y = _edge(corners, line.first, line.first + 1, point)
    return (across * y - down * x) / np.sqrt(across**2 + down**2)


@inlined
def _passes_between(corners: np.ndarray, line: Record, before: Point, after: Point, margin: float) -> bool:
    """Whether a step over a line meets it between its ends.

    They reach further by the margin, since a box that the frame cuts off wavers around the frame's edge.
    """
    first, second = _offset(corners, line, before), _offset(corners, line, after)
    share = first / (first - second)
    meeting = before[0] + share * (after[0] - before[0]), before[1] + share * (after[1] - before[1])
    across, down, x, y = _edge(corners, line.first, line.first + 1, meeting)
    length = np.sqrt(across**2 + down**2)
    return abs((across * x + down * y) / length - length / 2) <= length / 2 + margin + 1e-9


@inlined
def _depth(corners: np.ndarray, zone: Record, point: Point) -> float:
    """The distance to a zone's border: negative outside. The border itself is inside."""
    nearest, is_inside, start = np.inf, False, zone.stop - 1
    for end in range(zone.first, zone.stop):
        across, down, x, y = _edge(corners, start, end, point)
        along = min(max((x * across + y * down) / (across**2 + down**2), 0.0), 1.0)
        nearest = min(nearest, (x - along * across) ** 2 + (y - along * down) ** 2)
        if (corners[start, 1] > point[1]) != (corners[end, 1] > point[1]) and x < across * y / down:
            is_inside = not is_inside
        start = end
    return 1e-9 if nearest < 1e-18 else np.sqrt(nearest) * (1 if is_inside else -1)
