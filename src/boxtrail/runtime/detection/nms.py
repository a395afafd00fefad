"""Non-maximum suppression."""

import math

import numpy as np

from boxtrail.boxes import box_at, iou
from boxtrail.jit import inlined, kernel

METHODS = ("class-aware", "class-agnostic", "soft")
_SOFT_SIGMA = 0.5  # Bodla and others, 2017
_BLOCK = 64  # neighbouring boxes, of which only the best is looked at when the next box is chosen
_REMOVED = -1


def suppress(
    xyxy: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    threshold: float,
    across_classes: bool,
    soft: bool,
    floor: float,
    limit: int,
) -> np.ndarray:
    """The rows kept, best first and at most `limit`. Soft-NMS lowers `scores` in place, down to `floor`."""
    rows = xyxy[:, 0].argsort()  # Numba's own sort would add seconds to the first run
    return _sweep(rows, xyxy, scores, labels, threshold, across_classes, soft, floor, limit)


@kernel
def _sweep(
    rows: np.ndarray,
    xyxy: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    threshold: float,
    across_classes: bool,
    soft: bool,
    floor: float,
    limit: int,
) -> np.ndarray:
    """`rows` are in order of left edge, so a kept box is compared only with its neighbours there."""
    alive = rows.copy()
    leaders = np.empty(math.ceil(len(rows) / _BLOCK), np.int64)
    for block in range(len(leaders)):
        leaders[block] = _best(alive, block * _BLOCK, (block + 1) * _BLOCK, scores)
    places = np.empty_like(rows)
    for place, row in enumerate(rows):
        places[row] = place
    kept = np.empty(min(limit, len(rows)), np.int64)
    for count in range(len(kept)):
        kept[count] = best = _best(leaders, 0, len(leaders), scores)
        if best == _REMOVED:
            return kept[:count]
        box = box_at(xyxy, best)
        # Left edges that are further apart than this leave an IoU under the threshold.
        reach = (box[2] - box[0]) * (1 - threshold) / threshold
        first = last = places[best]
        alive[first] = _REMOVED
        while first > 0 and xyxy[rows[first - 1], 0] >= box[0] - reach:
            first -= 1
        while last + 1 < len(rows) and xyxy[rows[last + 1], 0] <= min(box[0] + reach, box[2]):
            last += 1
        for place in range(first, last + 1):
            row = alive[place]
            if row != _REMOVED and (across_classes or labels[row] == labels[best]):
                overlap = iou(box, box_at(xyxy, row))
                if overlap > threshold:
                    scores[row] *= math.exp(-overlap * overlap / _SOFT_SIGMA) if soft else 0.0
                    if scores[row] <= floor:
                        alive[place] = _REMOVED
        for block in range(first // _BLOCK, last // _BLOCK + 1):
            leaders[block] = _best(alive, block * _BLOCK, (block + 1) * _BLOCK, scores)
    return kept


@inlined
def _best(rows: np.ndarray, start: int, stop: int, scores: np.ndarray) -> int:
    """The row with the highest score in that range. A tie goes to the earlier row."""
    best, highest = _REMOVED, -math.inf
    for place in range(start, min(stop, len(rows))):
        row = rows[place]
        if row != _REMOVED and (scores[row] > highest or (scores[row] == highest and row < best)):
            best, highest = row, scores[row]
    return best
