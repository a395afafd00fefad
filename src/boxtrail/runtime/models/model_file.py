"""What an ONNX file or a TensorRT plan is: its classes, its input, and how to read its output."""

import enum
from dataclasses import dataclass
from pathlib import Path

from boxtrail.names import ClassNames
from boxtrail.runtime.models.plans import Plan


class Layout(enum.Enum):
    RAW = enum.auto()  # (4 + classes, anchors): cx, cy, w, h, scores
    OBJECTNESS = enum.auto()  # (anchors, 5 + classes): cx, cy, w, h, objectness, scores
    FINAL = enum.auto()  # (boxes, 6): x1, y1, x2, y2, score, class


@dataclass(frozen=True)
class ModelFile:
    path: Path
    label: str  # what the user calls it
    names: ClassNames
    layout: Layout
    batches: range  # the sizes to run it at
    shape: tuple[int, int] | None  # height and width, if they are fixed
    channels: int  # of its input: 1 or 3
    stride: int
    precision: str  # of the stored weights: fp32, fp16 or int8; of a bare plan, unknown
    plan: Plan | None = None

    def input_shape(self, shape: tuple[int, int]) -> tuple[int, ...]:
        """Of its smallest batch, for that height and width."""
        return self.batches[0], self.channels, *shape
