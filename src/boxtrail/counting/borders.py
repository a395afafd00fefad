"""Where a point or a step lies, in relation to a line or a zone."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from boxtrail.boxes import box_at
from boxtrail.counting.regions import Region
from boxtrail.jit import inlined, no_alloc_kernel
from boxtrail.trackers.state import Struct

# How far a line reaches past its end, in margins: a box that the frame cuts off wavers around the edge.
_REACH = 0.5

REGION = np.dtype(
    [
        ("first", np.int64),  # its corners are corners[first:stop]
        ("stop", np.int64),
        ("widest_margin", np.float64),  # caps the margin, or a narrow zone could never be entered
        ("reach", np.float64, (2,)),  # how far a line goes past each end, in margins
        ("occupancy", np.int64),
        ("peak", np.int64),
        ("is_zone", np.bool_),
    ],
    align=True,
)

Point = tuple[float, float]


def pack(regions: Sequence[Region]) -> tuple[np.ndarray, np.ndarray]:
    """The regions as records, and all their corners."""
    records, first = np.zeros(len(regions), REGION), 0
    ends = Counter(tuple(end) for region in regions if region.is_line for end in region.corners)
    for index, region in enumerate(regions):
        widest_margin = np.inf if region.is_line else region.area / region.perimeter / 2
        # Lines that meet, one for each lane, must not overlap.
        reach = [_REACH * (ends[tuple(end)] == 1) for end in region.corners[:2]]
        records[index] = first, first + len(region.corners), widest_margin, reach, 0, 0, not region.is_line
        first += len(region.corners)
    return records, np.concatenate([np.empty((0, 2)), *(region.corners for region in regions)])


@no_alloc_kernel
def _mark_outside(
    xyxy: np.ndarray, anchor: Point, zones: np.ndarray, corners: np.ndarray, is_outside: np.ndarray
) -> None:
    for row in range(len(xyxy)):
        left, top, right, bottom = box_at(xyxy, row)
        point = left + anchor[0] * (right - left), top + anchor[1] * (bottom - top)
        for index in range(len(zones)):
            is_outside[row] &= not depth_in(corners, zones[index], point) > 0


def outside(xyxy: np.ndarray, anchor: Point, packed: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Which boxes have their anchor in none of the zones."""
    is_outside = np.ones(len(xyxy), bool)
    _mark_outside(xyxy, anchor, *packed, is_outside)
    return is_outside


@inlined
def between(before: Point, after: Point, share: float) -> Point:
    return before[0] + share * (after[0] - before[0]), before[1] + share * (after[1] - before[1])


@inlined
def _edge(corners: np.ndarray, start: int, end: int, point: Point) -> tuple[float, float, float, float]:
    """The edge and the point, as vectors from the edge's start."""
    x, y = corners[start, 0], corners[start, 1]
    return corners[end, 0] - x, corners[end, 1] - y, point[0] - x, point[1] - y


@inlined
def offset(corners: np.ndarray, line: Struct, point: Point) -> float:
    """The signed distance from a line, extended both ways."""
    across, down, x, y = _edge(corners, line.first, line.first + 1, point)
    return (across * y - down * x) / np.sqrt(across**2 + down**2)


@inlined
def passes_between(corners: np.ndarray, line: Struct, before: Point, after: Point, margin: float) -> bool:
    """Whether a step over a line meets it between its ends."""
    first, second = offset(corners, line, before), offset(corners, line, after)
    meeting = between(before, after, first / (first - second))
    across, down, x, y = _edge(corners, line.first, line.first + 1, meeting)
    length = np.sqrt(across**2 + down**2)
    along = (across * x + down * y) / length
    return -line.reach[0] * margin - 1e-9 <= along <= length + line.reach[1] * margin + 1e-9


@inlined
def passage(corners: np.ndarray, zone: Struct, before: Point, after: Point) -> tuple[float, float]:
    """The shares of a step at which it first and next meets a zone's border; 1 where it does not."""
    first, second, start = 1.0, 1.0, zone.stop - 1
    step_x, step_y = after[0] - before[0], after[1] - before[1]
    for end in range(zone.first, zone.stop):
        across, down, x, y = _edge(corners, start, end, before)
        if (step_y * x > step_x * y) != (step_y * (x - across) > step_x * (y - down)):
            share = (down * x - across * y) / (across * step_y - down * step_x)
            if share > 0:
                first, second = min(first, share), min(second, max(first, share))
        start = end
    return first, second


@inlined
def depth_in(corners: np.ndarray, zone: Struct, point: Point) -> float:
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
