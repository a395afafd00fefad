"""Detections and tracks as parallel arrays, and the box geometry that kernels share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boxtrail.jit import inlined, kernel

Extras = dict[str, np.ndarray]  # more arrays by name, such as keypoints, each with one row for each box
_NO_ORIGIN = np.full((1, 2), np.nan, np.float32)


def take_rows(extras: Extras | None, rows: np.ndarray | slice) -> Extras | None:
    return {name: values[rows] for name, values in extras.items()} if extras else None


@dataclass(slots=True, eq=False)
class Detections:
    """What a detector found in one frame."""

    xyxy: np.ndarray  # (n, 4) float32, pixels
    scores: np.ndarray  # (n,) float32
    classes: np.ndarray  # (n,) int64
    extras: Extras | None = None

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(
            self.xyxy[rows], self.scores[rows], self.classes[rows], take_rows(self.extras, rows)
        )


@dataclass(slots=True, eq=False)
class Tracks:
    """The objects followed in one frame."""

    xyxy: np.ndarray  # (n, 4) float32, pixels
    ids: np.ndarray  # (n,) int64, from 1
    scores: np.ndarray  # (n,) float32
    classes: np.ndarray  # (n,) int64
    detection_indices: np.ndarray  # (n,) int64, each track's row in this frame's detections
    # (n, 2) float32. When a track is first reported, its centre in the earlier frame where it was first
    # detected. NaN otherwise.
    origins: np.ndarray | None = None
    extras: Extras | None = None  # from each track's detection, or from its last one if it is carried

    @classmethod
    def empty(cls) -> Self:
        none, numbers = Detections.empty(), np.empty(0, np.int64)
        return cls(none.xyxy, numbers, none.scores, none.classes, numbers)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The rows of all parts, in order. The parts that have rows must have the same extras."""
        origins = [
            _NO_ORIGIN.repeat(len(part.ids), 0) if part.origins is None else part.origins for part in parts
        ]
        extras = [part.extras for part in parts if part.extras and len(part)]
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.detection_indices for part in parts]),
            np.concatenate(origins),
            {name: np.concatenate([each[name] for each in extras]) for name in extras[0]} if extras else None,
        )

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
            take_rows(self.extras, rows),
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
