"""How much of a track's predicted box the detector looked at, when it saw only some regions of a frame."""

import numpy as np

from boxtrail.boxes import Box, box_at, widen
from boxtrail.jit import inlined

WHOLLY, PARTLY, NOT_AT_ALL = range(3)
_BORDER = 0.1  # this share of a box, on each side, is left out of the test: a prediction is never exact


@inlined
def coverage(box: Box, regions: np.ndarray, picture: Box) -> int:
    """WHOLLY if every corner of the box is in a region, so that adjacent tiles count as one region.

    The box is clamped to the picture. Otherwise an object that leaves the picture could never be missed.
    """
    inner = widen(box, -_BORDER)
    left, top = _clamp(inner[0], inner[1], picture)
    right, bottom = _clamp(inner[2], inner[3], picture)
    touches = top_left = top_right = bottom_left = bottom_right = False
    for row in range(len(regions)):
        region = box_at(regions, row)
        if left <= region[2] and top <= region[3] and right >= region[0] and bottom >= region[1]:
            touches = True
            top_left |= left >= region[0] and top >= region[1]
            top_right |= right <= region[2] and top >= region[1]
            bottom_left |= left >= region[0] and bottom <= region[3]
            bottom_right |= right <= region[2] and bottom <= region[3]
    if top_left and top_right and bottom_left and bottom_right:
        return WHOLLY
    return PARTLY if touches else NOT_AT_ALL


@inlined
def _clamp(x: float, y: float, picture: Box) -> tuple[float, float]:
    return min(max(x, picture[0]), picture[2]), min(max(y, picture[1]), picture[3])
