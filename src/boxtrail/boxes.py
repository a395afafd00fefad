"""Boxes as parallel arrays, and the one IoU."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from boxtrail.jit import inlined, kernel


@dataclass(slots=True, eq=False)
class Detections:
    """What a detector found in one frame."""

    xyxy: np.ndarray  # (n, 4) float32, pixels
    scores: np.ndarray  # (n,) float32
    classes: np.ndarray  # (n,) int64

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.xyxy[rows], self.scores[rows], self.classes[rows])


@dataclass(slots=True, eq=False)
class Tracks:
    """The objects followed in one frame."""

    xyxy: np.ndarray  # (n, 4) float32, pixels
    ids: np.ndarray  # (n,) int64, from 1
    scores: np.ndarray  # (n,) float32
    classes: np.ndarray  # (n,) int64
    detection_indices: np.ndarray  # (n,) int64, each track's row in this frame's detections
    # (n, 2) float32. In a track's first report, its centre when it was first detected, if earlier; else NaN.
    origins: np.ndarray | None = None

    @classmethod
    def empty(cls) -> Self:
        none, numbers = Detections.empty(), np.empty(0, np.int64)
        return cls(none.xyxy, numbers, none.scores, none.classes, numbers)

    @property
    def carried(self) -> np.ndarray:
        """Whether each box was worked out from other frames, and not detected in this one."""
        return self.detection_indices < 0

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(
            self.xyxy[rows],
            self.ids[rows],
            self.scores[rows],
            self.classes[rows],
            self.detection_indices[rows],
            None if self.origins is None else self.origins[rows],
        )


Box = tuple[float, float, float, float]


@inlined
def box_at(xyxy: np.ndarray, row: int) -> Box:
    """A row as a tuple, which a kernel keeps in registers; a slice would be reference-counted."""
    return (
        np.float64(xyxy[row, 0]),
        np.float64(xyxy[row, 1]),
        np.float64(xyxy[row, 2]),
        np.float64(xyxy[row, 3]),
    )


@inlined
def widen(box: Box, share: float) -> Box:
    """Add this share of the box's size on every side."""
    across, down = share * (box[2] - box[0]), share * (box[3] - box[1])
    return box[0] - across, box[1] - down, box[2] + across, box[3] + down


@inlined
def enclose(a: Box, b: Box) -> Box:
    """The smallest box around both."""
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


@inlined
def iou(a: Box, b: Box) -> float:
    """Intersection over union. Empty and inverted boxes overlap nothing."""
    width = min(a[2], b[2]) - max(a[0], b[0])
    height = min(a[3], b[3]) - max(a[1], b[1])
    if not (width > 0 and height > 0):
        return 0.0
    shared = width * height
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


@kernel
def iou_matrix(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    overlaps = np.empty((len(rows), len(columns)))
    for row in range(len(rows)):
        box = box_at(rows, row)
        for column in range(len(columns)):
            overlaps[row, column] = iou(box, box_at(columns, column))
    return overlaps
