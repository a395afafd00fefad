"""Which boxes of one set may overlap which of another, without trying every pair.

Each axis is cut into bins. For every bin, one bit set holds the boxes that start in or before it, and
another those that end in or after it. The boxes that can touch a query are the AND of four such sets,
which tests 64 boxes at a time and does not care how their sizes vary.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from boxtrail.jit import inlined, kernel

PAIR = np.dtype([("column", np.int64), ("gain", np.float64)], align=True)
_MOST_BINS = 256


@kernel
def find_pairs(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every overlapping pair of finite xyxy boxes, and a few near misses.

    The pairs of row `r` are `pairs[starts[r] : starts[r + 1]]`. Their gains are left for the caller.
    """
    words = (len(columns) + 63) // 64
    bins = min(8 + len(columns), _MOST_BINS)
    left = top = np.inf
    right = bottom = -np.inf
    for column in range(len(columns)):
        left, right = min(left, columns[column, 0]), max(right, columns[column, 2])
        top, bottom = min(top, columns[column, 1]), max(bottom, columns[column, 3])
    grid = (left, top, bins / (right - left), bins / (bottom - top), bins - 1.0)
    sets = np.empty((words, bins, 4), np.int64)
    _fill_sets(sets, columns, grid)

    starts = np.empty(len(rows) + 1, np.int64)
    starts[0] = count = 0
    for row in range(len(rows)):
        span = _span(rows, row, grid)
        for word in range(words):
            bits = _touching(sets, word, span)
            while bits:
                bits &= bits - 1
                count += 1
        starts[row + 1] = count

    pairs = np.empty(count, PAIR)
    count = 0
    for row in range(len(rows)):
        span = _span(rows, row, grid)
        for word in range(words):
            bits = _touching(sets, word, span)
            while bits:
                pairs[count].column = 64 * word + trailing_zeros(bits)
                bits &= bits - 1
                count += 1
    return starts, pairs


@inlined
def _fill_sets(sets: np.ndarray, columns: np.ndarray, grid: tuple[float, ...]) -> None:
    words, bins, _ = sets.shape
    for word in range(words):
        for place in range(bins):
            for edge in range(4):
                sets[word, place, edge] = 0
    for column in range(len(columns)):
        span = _span(columns, column, grid)
        for edge in range(4):
            sets[column >> 6, span[edge], edge] |= 1 << (column & 63)
    for word in range(words):
        for place in range(1, bins):
            for axis in range(2):
                sets[word, place, axis] |= sets[word, place - 1, axis]
                sets[word, bins - place - 1, axis + 2] |= sets[word, bins - place, axis + 2]


@inlined
def _span(boxes: np.ndarray, row: int, grid: tuple[float, ...]) -> tuple[int, int, int, int]:
    left, top, bins_per_x, bins_per_y, last = grid
    return (
        _bin((boxes[row, 0] - left) * bins_per_x, last),
        _bin((boxes[row, 1] - top) * bins_per_y, last),
        _bin((boxes[row, 2] - left) * bins_per_x, last),
        _bin((boxes[row, 3] - top) * bins_per_y, last),
    )


@inlined
def _bin(place: float, last: float) -> int:
    place = place if place > 0 else 0.0  # NaN too
    return int(place if place < last else last)


@inlined
def _touching(sets: np.ndarray, word: int, span: tuple[int, int, int, int]) -> int:
    left, top, right, bottom = span
    return sets[word, right, 0] & sets[word, bottom, 1] & sets[word, left, 2] & sets[word, top, 3]
