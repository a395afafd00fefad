"""Which boxes of a set may overlap another box, without trying them all.

Each axis is cut into bins. For every bin, one bit set holds the boxes that start in or before it, and
another those that end in or after it. The boxes that can touch a query are the AND of four such bit_sets,
which tests 64 boxes at a time and does not care how their sizes vary.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from boxtrail.boxes import Box, box_at
from boxtrail.jit import inlined

# Left, top, bins per pixel across and down, bins on each axis, and 64-bit words in a set.
BinLayout = tuple[float, float, float, float, int, int]
_MAX_BINS = 256


def allocate_bit_sets(capacity: int) -> np.ndarray:
    return np.zeros(((capacity + 63) // 64, _MAX_BINS, 4), np.int64)


@inlined
def bounds(boxes: np.ndarray, count: int) -> Box:
    left = top = np.inf
    right = bottom = -np.inf
    for row in range(count):
        left, top = min(left, boxes[row, 0]), min(top, boxes[row, 1])
        right, bottom = max(right, boxes[row, 2]), max(bottom, boxes[row, 3])
    return left, top, right, bottom


@inlined
def index_boxes(bit_sets: np.ndarray, boxes: np.ndarray, count: int, extent: Box) -> BinLayout:
    """Fill `bit_sets` from the first `count` boxes, whose `bounds` are `extent`."""
    bins, words = min(8 + 2 * count, _MAX_BINS), (count + 63) >> 6
    left, top, right, bottom = extent
    layout = (left, top, bins / (right - left), bins / (bottom - top), bins, words)
    for word in range(words):
        for place in range(bins):
            for edge in range(4):
                bit_sets[word, place, edge] = 0
    for row in range(count):
        span = _span(box_at(boxes, row), layout)
        for edge in range(4):
            bit_sets[row >> 6, span[edge], edge] |= 1 << (row & 63)
    for word in range(words):
        started_x = started_y = ending_x = ending_y = 0
        for place in range(bins):
            back = np.uint64(bins - 1 - place)
            bit_sets[word, place, 0] = started_x = started_x | bit_sets[word, place, 0]
            bit_sets[word, place, 1] = started_y = started_y | bit_sets[word, place, 1]
            bit_sets[word, back, 2] = ending_x = ending_x | bit_sets[word, back, 2]
            bit_sets[word, back, 3] = ending_y = ending_y | bit_sets[word, back, 3]
    return layout


@inlined
def find_near(bit_sets: np.ndarray, layout: BinLayout, box: Box, near: np.ndarray) -> int:
    """List in `near` every box that overlaps `box`, and a few near misses. Returns how many."""
    left, top, right, bottom = _span(box, layout)
    count = 0
    for word in range(layout[5]):
        bits = (
            bit_sets[word, right, 0]
            & bit_sets[word, bottom, 1]
            & bit_sets[word, left, 2]
            & bit_sets[word, top, 3]
        )
        while bits:
            near[count] = 64 * word + trailing_zeros(bits)
            bits &= bits - 1
            count += 1
    return count


@inlined
def _span(box: Box, layout: BinLayout) -> tuple:
    left, top, bins_per_x, bins_per_y, bins, _ = layout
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
