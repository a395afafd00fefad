"""Which boxes of a set may overlap another box, without trying them all.

Each axis is cut into bins. For every bin, one bit set holds the boxes that start in or before it, and
another those that end in or after it. The boxes that can touch a query are the AND of four such sets,
which tests 64 boxes at a time and does not care how their sizes vary.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from boxtrail.boxes import Box, box_at
from boxtrail.jit import inlined

Grid = tuple[float, float, float, float, int, int]  # left, top, bins per pixel across and down, bins, words
_MOST_BINS = 256


def allocate_sets(room: int) -> np.ndarray:
    return np.zeros(((room + 63) // 64, _MOST_BINS, 4), np.int64)


@inlined
def bounds(boxes: np.ndarray, count: int) -> Box:
    left = top = np.inf
    right = bottom = -np.inf
    for row in range(count):
        left, top = min(left, boxes[row, 0]), min(top, boxes[row, 1])
        right, bottom = max(right, boxes[row, 2]), max(bottom, boxes[row, 3])
    return left, top, right, bottom


@inlined
def index_boxes(sets: np.ndarray, boxes: np.ndarray, count: int, extent: Box) -> Grid:
    """Fill `sets` from the first `count` boxes, whose `bounds` are `extent`."""
    bins, words = min(8 + 2 * count, _MOST_BINS), (count + 63) >> 6
    left, top, right, bottom = extent
    grid = (left, top, bins / (right - left), bins / (bottom - top), bins, words)
    for word in range(words):
        for place in range(bins):
            for edge in range(4):
                sets[word, place, edge] = 0
    for row in range(count):
        span = _span(box_at(boxes, row), grid)
        for edge in range(4):
            sets[row >> 6, span[edge], edge] |= 1 << (row & 63)
    for word in range(words):
        started_x = started_y = ending_x = ending_y = 0
        for place in range(bins):
            back = np.uint64(bins - 1 - place)
            sets[word, place, 0] = started_x = started_x | sets[word, place, 0]
            sets[word, place, 1] = started_y = started_y | sets[word, place, 1]
            sets[word, back, 2] = ending_x = ending_x | sets[word, back, 2]
            sets[word, back, 3] = ending_y = ending_y | sets[word, back, 3]
    return grid


@inlined
def find_near(sets: np.ndarray, grid: Grid, box: Box, near: np.ndarray) -> int:
    """List in `near` every box that overlaps `box`, and a few near misses. Returns how many."""
    left, top, right, bottom = _span(box, grid)
    count = 0
    for word in range(grid[5]):
        bits = sets[word, right, 0] & sets[word, bottom, 1] & sets[word, left, 2] & sets[word, top, 3]
        while bits:
            near[count] = 64 * word + trailing_zeros(bits)
            bits &= bits - 1
            count += 1
    return count


@inlined
def _span(box: Box, grid: Grid) -> tuple:
    left, top, bins_per_x, bins_per_y, bins, _ = grid
    return (
        _bin((box[0] - left) * bins_per_x, bins - 1.0),
        _bin((box[1] - top) * bins_per_y, bins - 1.0),
        _bin((box[2] - left) * bins_per_x, bins - 1.0),
        _bin((box[3] - top) * bins_per_y, bins - 1.0),
    )


@inlined
def _bin(place: float, last: float) -> np.uint64:
    place = place if place > 0 else 0.0  # NaN too
    return np.uint64(np.int64(place if place < last else last))  # unsigned, so indexing need not wrap
