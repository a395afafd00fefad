"""Joining regions of the picture, and packing them into the detector's inputs.

A region is a row of left, top, right, bottom and zoom, in the units that overview.py describes.
"""

import numpy as np

from boxtrail.boxes import Box, box_at
from boxtrail.jit import inlined, kernel

ZOOM = 4  # a region's column
UNPLACED = -1
_GAP = 2  # input pixels of padding between crops
_JOIN_SLACK = 1.15  # one crop has more context than two, and is worth a little more area


@inlined
def _area(box: Box, zoom: float) -> float:
    return ((box[2] - box[0]) * zoom + _GAP) * ((box[3] - box[1]) * zoom + _GAP)


@inlined
def _union(regions: np.ndarray, one: int, other: int) -> tuple[Box, float]:
    a, b = box_at(regions, one), box_at(regions, other)
    box = min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])
    return box, max(regions[one, ZOOM], regions[other, ZOOM])


@kernel
def zoomed(
    regions: np.ndarray, detail: float, least_zoom: float, most_zoom: float, height: int, width: int
) -> np.ndarray:
    """The regions at that share of their zoom, joined, and tallest first.

    Each zoom is cut to fit an input of that size, but not to below 1. Those under `least_zoom` are left out.
    """
    result, count = np.empty((len(regions), 5)), 0
    for index in range(len(regions)):
        box = box_at(regions, index)
        room = min(width / (box[2] - box[0]), height / (box[3] - box[1]))
        for edge in range(4):
            result[count, edge] = box[edge]
        result[count, ZOOM] = max(min(detail * regions[index, ZOOM], room, most_zoom), 1.0)
        count += result[count, ZOOM] >= least_zoom
    count = join(result[:count], height, width)
    for index in range(1, count):
        while index and _height(result, index) > _height(result, index - 1):
            for column in range(5):
                result[index, column], result[index - 1, column] = (
                    result[index - 1, column],
                    result[index, column],
                )
            index -= 1
    return result[:count]


@inlined
def _height(regions: np.ndarray, index: int) -> float:
    return (regions[index, 3] - regions[index, 1]) * regions[index, ZOOM]


@kernel
def join(regions: np.ndarray, height: int, width: int) -> int:
    """Join neighbours, at the higher zoom, where that saves area and the result fits an input of that size.

    It works in place, and returns how many regions are left at the start of the array.
    """
    count, count_before = len(regions), 0
    while count != count_before:
        count_before, index = count, 0
        while index < count:
            other = _best_partner(regions, count, index, height, width)
            if other >= 0:
                box, regions[index, ZOOM] = _union(regions, index, other)
                for edge in range(4):
                    regions[index, edge] = box[edge]
                count -= 1
                for column in range(5):
                    regions[other, column] = regions[count, column]
            index += 1
    return count


@inlined
def _best_partner(regions: np.ndarray, count: int, index: int, height: int, width: int) -> int:
    best, best_ratio = -1, 1 / _JOIN_SLACK
    own_area = _area(box_at(regions, index), regions[index, ZOOM])
    for other in range(count):
        box, zoom = _union(regions, index, other)
        if other != index and (box[2] - box[0]) * zoom <= width and (box[3] - box[1]) * zoom <= height:
            ratio = (own_area + _area(box_at(regions, other), regions[other, ZOOM])) / _area(box, zoom)
            if ratio > best_ratio:
                best, best_ratio = other, ratio
    return best


@kernel
def pack(regions: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Place the regions, in order, in inputs that are rows of height and width.

    Returns each region's input number (or UNPLACED), left, top, width and height. This is guillotine
    packing: a region goes into the smallest free rectangle that holds it, and the rest is cut in two.
    """
    places = np.zeros((len(regions), 5), np.int64)
    free = np.zeros((len(inputs) + len(regions), 5), np.int64)  # with the same columns
    for number in range(len(inputs)):
        free[number, 0] = number
        free[number, 3], free[number, 4] = inputs[number, 1] + _GAP, inputs[number, 0] + _GAP
    for index in range(len(regions)):
        box, zoom, spare = box_at(regions, index), regions[index, ZOOM], len(inputs) + index
        across, down = (
            max(round((box[2] - box[0]) * zoom), 1) + _GAP,
            max(round((box[3] - box[1]) * zoom), 1) + _GAP,
        )
        best = _smallest_that_holds(free, spare, across, down)
        if best < 0:
            places[index, 0] = UNPLACED
            continue
        for column in range(3):
            places[index, column] = free[spare, column] = free[best, column]
        places[index, 3], places[index, 4] = across - _GAP, down - _GAP
        width, height = free[best, 3], free[best, 4]
        is_cut_across = width * (height - down) > (width - across) * height  # which leaves the larger piece
        free[best, 1] += across
        free[best, 3], free[best, 4] = width - across, down if is_cut_across else height
        free[spare, 2] += down
        free[spare, 3], free[spare, 4] = width if is_cut_across else across, height - down
    return places


@inlined
def _smallest_that_holds(free: np.ndarray, count: int, width: int, height: int) -> int:
    best = -1
    for index in range(count):
        holds = free[index, 3] >= width and free[index, 4] >= height
        if holds and (best < 0 or free[index, 3] * free[index, 4] < free[best, 3] * free[best, 4]):
            best = index
    return best
