"""The units that looks are planned in.

The overview is the whole frame as `--focus off` shows it to the detector. Plans are made in its pixels, which
are square and do not depend on the camera's resolution. A zoom of 1 is the overview's own scale.
"""

import numpy as np

from boxtrail.runtime.focus.changes import CELL, thumbnail_shape
from boxtrail.runtime.frames.letterbox import Letterbox, Shape

TARGET_SIZE = 40.0  # input pixels, for the square root of an object's area: a walker is then about 64 tall


class Overview:
    def __init__(self, letterbox: Letterbox, frame_shape: Shape) -> None:
        """`frame_shape` is the whole frame's, also with `--crop`."""
        self.frame_shape, self.input_shape = frame_shape, letterbox.input_shape
        self.height, self.width = letterbox.picture_shape
        self.thumbnail_shape = thumbnail_shape(letterbox.picture_shape)
        self.most_zoom = max(
            1.0, min(letterbox.scale)
        )  # past the camera's own pixels there is no more to see
        rows, columns = (side // CELL for side in self.thumbnail_shape)
        self.cell = np.array([self.width / columns, self.height / rows] * 2)  # divides an xyxy box into cells
        self._scale = np.array(letterbox.scale * 2)
        self._origin = letterbox.crop.offset.astype(np.int64) if letterbox.crop else np.zeros(4, np.int64)
        self._corner = np.array([self.width, self.height] * 2, np.float64)
        self.bounds = np.add(self._origin, (0, 0, *letterbox.frame_shape[::-1]))  # xyxy, in frame pixels

    def from_frame(self, xyxy: np.ndarray) -> np.ndarray:
        return (xyxy - self._origin) / self._scale

    def to_frame(self, xyxy: np.ndarray) -> np.ndarray:
        """Widened to even pixels, so that a crop's colour planes line up with its brightness."""
        halves = (xyxy * self._scale + self._origin) / 2
        even = 2 * np.hstack([np.floor(halves[:, :2]), np.ceil(halves[:, 2:])]).astype(np.int64)
        return np.minimum(np.maximum(even, self.bounds[[0, 1, 0, 1]]), self.bounds[[2, 3, 2, 3]])

    def regions(self, xyxy: np.ndarray, margins: np.ndarray | float, sizes: np.ndarray) -> np.ndarray:
        """Boxes with margins, cut to the picture, and zoomed to make objects of these sizes easy to find."""
        regions = np.empty((len(xyxy), 5))
        regions[:, :2], regions[:, 2:4] = xyxy[:, :2] - margins, xyxy[:, 2:] + margins
        regions[:, :4] = np.minimum(np.maximum(regions[:, :4], 0), self._corner)
        regions[:, 4] = TARGET_SIZE / sizes
        return regions[(regions[:, 2:4] - regions[:, :2]).min(axis=1) >= 1]


def sizes_of(xyxy: np.ndarray) -> np.ndarray:
    """The square root of each box's area, and never zero."""
    return np.sqrt(np.maximum((xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1]), 1e-6))
