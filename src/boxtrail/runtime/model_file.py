"""What an ONNX file is: its classes, its input, and how to read its output."""

import ast
import enum
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from boxtrail.errors import InputError
from boxtrail.names import ClassNames

_TASKS = {"segment": "segmentation", "classify": "classification", "obb": "oriented-box"}


class Layout(enum.Enum):
    RAW = enum.auto()  # (4 + classes, anchors): cx, cy, w, h, scores
    OBJECTNESS = enum.auto()  # (anchors, 5 + classes): cx, cy, w, h, objectness, scores
    FINAL = enum.auto()  # (boxes, 6): x1, y1, x2, y2, score, class


@dataclass(frozen=True)
class ModelFile:
    path: Path
    names: ClassNames
    layout: Layout
    batch: int
    shape: tuple[int, int] | None  # height and width, if they are fixed
    stride: int
    precision: str  # of the stored weights: fp32, fp16 or int8


def inspect_model(path: Path) -> ModelFile:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (DecodeError, OSError) as error:
        raise InputError(f"{path} is not a readable ONNX model") from error
    graph = model.graph
    if not graph.input or not graph.output:
        raise InputError(f"{path} is not a readable ONNX model")
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if (task := metadata.get("task", "detect")) != "detect":
        raise InputError(f"{path} is a {_TASKS.get(task, task)} model; Boxtrail needs a detection model")
    batch, _, height, width = _dimensions(graph.input[0])
    _, rows, columns = _dimensions(graph.output[0])
    names = ClassNames(_literal(metadata, "names") or {})
    operators = {node.op_type for node in graph.node}
    if columns == 6 and operators & {"TopK", "NonMaxSuppression"}:
        layout, classes = Layout.FINAL, len(names)
    elif columns and (not rows or rows > columns) and len(names) in (0, columns - 5):
        layout, classes = Layout.OBJECTNESS, columns - 5
    else:
        layout, classes = Layout.RAW, rows - 4 if rows else len(names)
    is_half = any(weight.data_type == onnx.TensorProto.FLOAT16 for weight in graph.initializer)
    return ModelFile(
        path=path,
        names=ClassNames({number: names[number] for number in range(classes)}),
        layout=layout,
        batch=batch or 1,
        shape=(height, width) if height and width else None,
        stride=_literal(metadata, "stride") or 32,
        precision="int8" if "DequantizeLinear" in operators else "fp16" if is_half else "fp32",
    )


def _dimensions(tensor: onnx.ValueInfoProto) -> list[int]:
    """Zero stands for a dimension that is not fixed."""
    return [max(dimension.dim_value, 0) for dimension in tensor.type.tensor_type.shape.dim]


def _literal(metadata: dict[str, str], key: str) -> Any:
    return ast.literal_eval(metadata[key]) if key in metadata else None
