"""What an ONNX file or a TensorRT plan is: its classes, its input, and how to read its output."""

import enum
from dataclasses import dataclass
from pathlib import Path

from boxtrail.names import ClassNames
from boxtrail.runtime.models.plans import TensorRtPlan


class OutputLayout(enum.Enum):
    """How the boxes are arranged in a model's first output."""

    RAW = enum.auto()  # (4 + classes, anchors): cx, cy, w, h, scores; YOLOv8 and YOLO11
    OBJECTNESS = enum.auto()  # (anchors, 5 + classes): cx, cy, w, h, objectness, scores; YOLOv5
    FINAL = enum.auto()  # (boxes, 6): x1, y1, x2, y2, score, class; YOLO26, or NMS in the model


@dataclass(frozen=True)
class ModelFile:
    path: Path
    label: str  # what the user calls it
    names: ClassNames
    outputs: tuple[str, ...]  # their names; the first holds the boxes
    layout: OutputLayout
    batches: range  # the batch sizes that it can run at
    shape: tuple[int, int] | None  # height and width, if they are fixed
    channels: int  # of its input: 1 or 3
    stride: int
    precision: str  # of the stored weights: fp32, fp16 or int8; unknown for a plan with no metadata
    plan: TensorRtPlan | None = None

    def input_shape(self, shape: tuple[int, int]) -> tuple[int, ...]:
        """Batch, channels, height and width, for its smallest batch."""
        return self.batches[0], self.channels, *shape
