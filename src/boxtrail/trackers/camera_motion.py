"""How the camera moved between two frames, from the background of small copies of them.

`prepare` and `estimate` keep no state, so any thread may run them, in any order.
"""

from typing import NamedTuple

import cv2
import numpy as np

from boxtrail.jit import inlined, kernel

_LONG_SIDE = 256  # larger pictures are shrunk to this; the lengths below are in its pixels
_TILE = 16
_MIN_TEXTURE = 4.0  # squared grey levels per pixel, in a tile's weakest direction
_STILL_SHIFT = 0.08  # a tile that moves less than this stands still
_STILL_SHARE = 0.25  # if this share of the tiles stands still, so does the camera
_MAX_POINTS, _MIN_POINTS = 36, 12
_AGREEING_SHARE, _AGREEING_DISTANCE = 0.4, 0.7
_MIN_AREA, _MIN_WIDTH = 0.25, 0.55  # of the picture's: a smaller patch that moves is an object
# A motion is rejected if it would move this many still tiles. A timestamp or a logo covers fewer.
_VETO_SHARE, _MIN_TO_VETO = 0.06, 6
_MAX_ZOOM = 1.25
_FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)


class GreyFrame(NamedTuple):
    """A small grey copy of a frame, and the boxes in it that are not background."""

    grey: np.ndarray
    boxes: np.ndarray  # xyxy, in pixels of `grey`
    scale: tuple[float, float]  # frame pixels per pixel of `grey`, across and down


def prepare(image: np.ndarray, xyxy: np.ndarray, frame_size: tuple[int, int]) -> GreyFrame:
    """`image` is a BGR uint8 frame or a shrunken copy, unpadded. `xyxy` is in pixels of the full frame."""
    shrink = _LONG_SIDE / max(image.shape[:2])
    if shrink < 1:
        size = max(1, round(image.shape[1] * shrink)), max(1, round(image.shape[0] * shrink))
        image = cv2.resize(image, size)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image.copy()
    across, down = frame_size[0] / grey.shape[1], frame_size[1] / grey.shape[0]
    return GreyFrame(grey, np.divide(xyxy, (across, down, across, down), order="C"), (across, down))


def estimate(previous: GreyFrame, current: GreyFrame) -> np.ndarray | None:
    """The 2x3 affine from one full frame to the next. None if the camera is still, or it cannot be told."""
    if previous.grey.shape != current.grey.shape or previous.scale != current.scale:
        return None
    points, is_still = _background_tiles(previous.grey, current.grey, previous.boxes, current.boxes)
    still = points[is_still]
    if len(points) < _MIN_POINTS or len(still) >= _STILL_SHARE * len(points):
        return None
    count = min(len(points), _MAX_POINTS)
    motion = _fit(previous.grey, current.grey, points[np.arange(count) * len(points) // count])
    if motion is None or _count_moved(still, motion) >= max(_MIN_TO_VETO, _VETO_SHARE * len(points)):
        return None
    # OpenCV counts from the centre of the first pixel, and boxes from its corner.
    motion[:, 2] += 0.5 - 0.5 * (motion[:, 0] + motion[:, 1])
    across, down = current.scale
    return motion * ((1, across / down, across), (down / across, 1, down))


def _fit(before: np.ndarray, after: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    """The shift, turn and zoom that most points, spread over the picture, agree on."""
    needed = max(_MIN_POINTS, _AGREEING_SHARE * len(points))
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, points.copy(), winSize=(_TILE, _TILE), maxLevel=3, criteria=_FLOW_STOP
    )
    followed = np.flatnonzero(status)
    points, moved = points[followed], moved[followed]
    if len(points) < needed:
        return None
    motion, agrees = cv2.estimateAffinePartial2D(
        points, moved, ransacReprojThreshold=_AGREEING_DISTANCE, maxIters=60, refineIters=1
    )
    if motion is None:
        return None
    agreeing = points[agrees.ravel() > 0]
    if len(agreeing) < needed or np.ptp(agreeing[:, 0]) < _MIN_WIDTH * before.shape[1]:
        return None
    if cv2.contourArea(cv2.convexHull(agreeing)) < _MIN_AREA * before.size:
        return None
    return motion if 1 / _MAX_ZOOM < motion[0, 0] < _MAX_ZOOM else None


def _count_moved(points: np.ndarray, motion: np.ndarray) -> int:
    shifts = points @ motion[:, :2].T + motion[:, 2] - points
    return int(np.count_nonzero(np.hypot(*shifts.T) > _AGREEING_DISTANCE))


@kernel
def _background_tiles(
    before: np.ndarray, after: np.ndarray, boxes_before: np.ndarray, boxes_after: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the background tiles that have texture, and whether each stands still."""
    height, width = before.shape
    rows, columns = max(0, height - 2) // _TILE, max(0, width - 2) // _TILE
    points = np.empty((rows * columns, 2), np.float32)
    is_still = np.empty(rows * columns, np.bool_)
    count = 0
    for row in range(rows):
        for column in range(columns):
            left = (width - columns * _TILE) // 2 + column * _TILE
            top = (height - rows * _TILE) // 2 + row * _TILE
            if _is_covered(left, top, boxes_before) or _is_covered(left, top, boxes_after):
                continue
            has_texture, is_still[count] = _compare_tile(before, after, left, top)
            if has_texture:
                points[count, 0], points[count, 1] = left + (_TILE - 1) / 2, top + (_TILE - 1) / 2
                count += 1
    return points[:count], is_still[:count]


@inlined
def _is_covered(left: int, top: int, boxes: np.ndarray) -> bool:
    covered = False
    for row in range(len(boxes)):
        covered |= (
            (boxes[row, 0] < left + _TILE)
            & (boxes[row, 1] < top + _TILE)
            & (boxes[row, 2] > left)
            & (boxes[row, 3] > top)
        )
    return covered


@inlined
def _compare_tile(before: np.ndarray, after: np.ndarray, left: int, top: int) -> tuple[bool, bool]:
    """Whether the tile has texture, and whether one Lucas-Kanade step leaves it where it is."""
    xx = xy = yy = xt = yt = tt = sum_x = sum_y = sum_t = np.int64(0)
    one = np.uint64(1)  # unsigned indices skip the test for negative ones
    for line in range(0, _TILE, 2):
        y = np.uint64(top + line)
        for place in range(_TILE):
            x = np.uint64(left + place)
            dx = np.int64(before[y, x + one]) - np.int64(before[y, x - one])  # twice the gradient
            dy = np.int64(before[y + one, x]) - np.int64(before[y - one, x])
            dt = np.int64(after[y, x]) - np.int64(before[y, x])
            xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
            xt, yt, tt = xt + dx * dt, yt + dy * dt, tt + dt * dt
            sum_x, sum_y, sum_t = sum_x + dx, sum_y + dy, sum_t + dt
    pixels = _TILE * _TILE // 2
    weakest = (xx + yy - np.sqrt((xx - yy) ** 2 + 4 * xy * xy)) / 2
    brightening = sum_t / pixels  # exposure and flicker are not motion
    push_x, push_y = xt - sum_x * brightening, yt - sum_y * brightening
    shift = (
        2 * np.sqrt((yy * push_x - xy * push_y) ** 2 + (xx * push_y - xy * push_x) ** 2) / (xx * yy - xy * xy)
    )
    is_alike = tt - sum_t * brightening < (xx + yy) / 8
    return weakest > 4 * pixels * _MIN_TEXTURE, bool(is_alike and shift < _STILL_SHIFT)
