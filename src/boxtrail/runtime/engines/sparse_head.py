"""The box branch of a YOLOv8 or YOLO11 head, computed only where a class scored.

The branch and its decoding are a quarter of YOLOv8n's time, yet nearly all of its boxes are thrown away.
A box depends only on the 5x5 features around its anchor, so the kept ones come out the same.
"""

import math
from typing import NamedTuple

import numpy as np

from boxtrail.jit import inlined, kernel, summing

BINS = 16  # each side's distance is a distribution over this many cells
OUTPUT_TILE = 4  # a layer's output channels must be a multiple of this
_ROW_TILE = 3  # 3x4 sums and their operands fit the sixteen vector registers of AVX2
_BLOCK = 16 * _ROW_TILE  # patches gathered at once, to stay in cache
_OUTSIDE = -1


class BoxBranch(NamedTuple):
    """Two 3x3 convolutions with SiLU, then a 1x1. Weights are (outputs, rows * columns * inputs)."""

    first_weights: np.ndarray
    first_bias: np.ndarray
    second_weights: np.ndarray
    second_bias: np.ndarray
    last_weights: np.ndarray
    last_bias: np.ndarray


def logit_floor(conf: float) -> np.float32:
    """A little under the logit of `conf`, so that rounding loses no box."""
    return np.float32(math.log(conf / (1 - conf + 1e-9)) - 1e-3 if conf > 0 else -math.inf)


@kernel
def decode_level(
    features: np.ndarray,
    logits: np.ndarray,
    floor: np.float32,
    stride: float,
    classes: np.ndarray,
    class_count: int,
    branch: BoxBranch,
) -> np.ndarray:
    """The model's raw output, (4 + class_count, n), for the n anchors with a logit above `floor`.

    `features` and `logits` are (height, width, channels); the logits are those of `classes` alone.
    """
    height, width, channels = features.shape
    logits = logits.reshape(height * width, len(classes))
    anchors = _scoring_anchors(logits, floor)
    output = np.zeros((4 + class_count, len(anchors)), np.float32)
    if not len(anchors):
        return output
    taps = _neighbours(anchors, height, width)
    cells = _renumber(taps, height * width)
    grid = features.reshape(height * width, channels)
    hidden = _convolve(grid, _neighbours(cells, height, width), branch.first_weights, branch.first_bias)
    hidden = _convolve(_silu(hidden), taps, branch.second_weights, branch.second_bias)
    itself = np.arange(len(anchors)).reshape(len(anchors), 1)
    sides = _convolve(_silu(hidden), itself, branch.last_weights, branch.last_bias)
    for column, anchor in enumerate(anchors):
        for axis, centre in enumerate((anchor % width + 0.5, anchor // width + 0.5)):
            before, after = _distance(sides[column], axis), _distance(sides[column], axis + 2)
            output[axis, column] = (centre + (after - before) / 2) * stride
            output[axis + 2, column] = (before + after) * stride
        for index, number in enumerate(classes):
            output[4 + number, column] = 1 / (1 + math.exp(-logits[anchor, index]))
    return output


@kernel
def _scoring_anchors(logits: np.ndarray, floor: np.float32) -> np.ndarray:
    anchors = np.empty(len(logits), np.int64)
    count = 0
    for anchor in range(len(logits)):
        scores = False
        for index in range(logits.shape[1]):
            scores |= logits[anchor, index] > floor
        anchors[count] = anchor
        count += scores
    return anchors[:count]


@kernel
def _neighbours(cells: np.ndarray, height: int, width: int) -> np.ndarray:
    """The 3x3 cells around each of `cells`."""
    taps = np.empty((len(cells), 9), np.int64)
    for row in range(len(cells)):
        top, left = cells[row] // width - 1, cells[row] % width - 1
        for tap in range(9):
            y, x = top + tap // 3, left + tap % 3
            taps[row, tap] = y * width + x if 0 <= y < height and 0 <= x < width else _OUTSIDE
    return taps


@kernel
def _renumber(taps: np.ndarray, cell_count: int) -> np.ndarray:
    """The distinct cells in `taps`, which is rewritten to point into them."""
    places = np.full(cell_count, _OUTSIDE)
    cells = np.empty(cell_count, np.int64)
    count = 0
    for row in range(len(taps)):
        for tap in range(9):
            cell = taps[row, tap]
            if cell == _OUTSIDE:
                continue
            if places[cell] == _OUTSIDE:
                places[cell], cells[count] = count, cell
                count += 1
            taps[row, tap] = places[cell]
    return cells[:count]


@kernel
def _convolve(source: np.ndarray, taps: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """One output row for each row of `taps`, which lists the rows of `source` that it reads."""
    channels = source.shape[1]
    output = np.empty((len(taps) + _ROW_TILE, len(weights)), np.float32)
    patches = np.zeros((min(_BLOCK, len(output)), weights.shape[1]), np.float32)
    for start in range(0, len(taps), _BLOCK):
        count = min(_BLOCK, len(taps) - start)
        for row in range(count):
            for tap in range(taps.shape[1]):
                cell, patch = taps[start + row, tap], patches[row, tap * channels :]
                for channel in range(channels):
                    patch[channel] = 0 if cell == _OUTSIDE else source[cell, channel]
        _multiply(patches, count, weights, bias, output[start:])
    return output[: len(taps)]


@summing
def _multiply(a: np.ndarray, count: int, w: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """out = a @ w.T + bias, for `count` rows rounded up to the tile. BLAS would start threads of its own."""
    for j in range(0, len(w), OUTPUT_TILE):
        for i in range(0, count, _ROW_TILE):
            p0, p1, p2, p3 = q0, q1, q2, q3 = r0, r1, r2, r3 = bias[j], bias[j + 1], bias[j + 2], bias[j + 3]
            for k in range(a.shape[1]):
                p, q, r = a[i, k], a[i + 1, k], a[i + 2, k]
                w0, w1, w2, w3 = w[j, k], w[j + 1, k], w[j + 2, k], w[j + 3, k]
                p0, p1, p2, p3 = p0 + p * w0, p1 + p * w1, p2 + p * w2, p3 + p * w3
                q0, q1, q2, q3 = q0 + q * w0, q1 + q * w1, q2 + q * w2, q3 + q * w3
                r0, r1, r2, r3 = r0 + r * w0, r1 + r * w1, r2 + r * w2, r3 + r * w3
            out[i, j], out[i, j + 1], out[i, j + 2], out[i, j + 3] = p0, p1, p2, p3
            out[i + 1, j], out[i + 1, j + 1], out[i + 1, j + 2], out[i + 1, j + 3] = q0, q1, q2, q3
            out[i + 2, j], out[i + 2, j + 1], out[i + 2, j + 2], out[i + 2, j + 3] = r0, r1, r2, r3


@kernel
def _silu(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(values.size)
    for index in range(len(flat)):
        flat[index] /= np.float32(1) + _exp(-flat[index])
    return values


@inlined
def _exp(x: np.float32) -> np.float32:
    """A Taylor series of exp(x / 32), squared five times: it vectorises, which libm's does not."""
    t = min(max(x, np.float32(-20)), np.float32(20)) * np.float32(1 / 32)
    power = np.float32(1)
    for term in range(7, 0, -1):
        power = np.float32(1) + power * t * np.float32(1 / term)
    for _ in range(5):
        power *= power
    return power


@inlined
def _distance(sides: np.ndarray, side: int) -> float:
    """The mean of that side's softmax over its bins."""
    peak = sides[side * BINS]
    for bin_ in range(BINS):
        peak = max(peak, sides[side * BINS + bin_])
    total = moment = 0.0
    for bin_ in range(BINS):
        weight = math.exp(sides[side * BINS + bin_] - peak)
        total, moment = total + weight, moment + weight * bin_
    return moment / total
