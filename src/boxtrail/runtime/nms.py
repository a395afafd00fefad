"""Non-maximum suppression."""

import math

import numpy as np

from boxtrail.boxes import box_at, iou
from boxtrail.jit import kernel

METHODS = ("class-aware", "class-agnostic", "soft")
_SOFT_SIGMA = 0.5  # Bodla and others, 2017


@kernel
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
    """The rows kept, best first and at most `limit`. Soft-NMS lowers `scores` in place, down to `floor`.

    Each kept box makes one pass over those still alive, so there is no sort, and no more than `limit` passes.
    """
    alive = np.arange(len(scores))
    alive_count = len(alive)
    kept = np.empty(min(limit, len(scores)), np.int64)
    kept_count = 0
    while alive_count and kept_count < limit:
        best = alive[0]
        for row in alive[:alive_count]:
            if scores[row] > scores[best]:
                best = row
        kept[kept_count] = best
        kept_count += 1
        box = box_at(xyxy, best)
        survivors = 0
        for row in alive[:alive_count]:
            if row == best:
                continue
            if across_classes or labels[row] == labels[best]:
                overlap = iou(box, box_at(xyxy, row))
                if overlap > threshold:
                    scores[row] *= math.exp(-overlap * overlap / _SOFT_SIGMA) if soft else 0.0
                    if scores[row] <= floor:
                        continue
            alive[survivors] = row
            survivors += 1
        alive_count = survivors
    return kept[:kept_count]
