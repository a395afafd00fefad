"""Working out what an ONNX file or a TensorRT plan is, from its graph and metadata."""

import ast
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, numpy_helper

from boxtrail import defaults, vendors
from boxtrail.cuda import Gpu, find_gpu
from boxtrail.errors import InputError
from boxtrail.export import gpu_graph
from boxtrail.export.graphs import has_fp16_weights, real_inputs
from boxtrail.export.planes import CHANNELS
from boxtrail.export.tasks import require_yolo_detector
from boxtrail.names import ClassNames
from boxtrail.runtime.models import plans
from boxtrail.runtime.models.model_file import ModelFile, OutputLayout

_BOX_SELECTION = {"TopK", "NonMaxSuppression"}
_QUANTISED = {"DequantizeLinear", "QLinearConv", "ConvInteger"}
_PASS_THROUGH = {"Cast", "Identity", "QuantizeLinear", "DequantizeLinear"}
_REARRANGING = {"Reshape", "Transpose", "Squeeze", "Unsqueeze"}
_COARSEST_SCORE_STEP = 0.1  # a sound INT8 model has 1/255, and one that shares it with pixels 1 or more
_STRIDES = (2, 4, 8, 16, 32, 64, 128)
_YOLOV5_ANCHORS_PER_CELL = 3
_INPUT_FORM = "batch x 3 (or 1) x height x width"
_MAX_BATCH = 8
_MAX_LISTED = 1000  # boxes or classes, for a plan that does not say


def inspect_model(path: Path, gpu: Gpu | None = None) -> ModelFile:
    """Read a model's classes, input and output layout. A plan is loaded on `gpu`, by default the first."""
    if plans.is_plan(path):
        return _inspect_plan(path, gpu or find_gpu(0))
    model = _read(path)
    graph = model.graph
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    operators = {node.op_type for node in graph.node}
    head = "RTDETR" if "GridSample" in operators and "TopK" in operators else metadata.get("head", "")
    require_yolo_detector(path, metadata.get("task") or _task_by_structure(graph, operators), head)
    batch, channels, shape = _input(path, graph)
    names = _names(path, metadata.get("names", "{}"))
    layout, classes = _layout(path, graph, operators, (batch or 1, channels), shape, len(names))
    _require_fine_scores(path, graph, layout)
    # A graph that picks its own boxes may be traced for one frame, whatever its input says.
    most = 1 if layout is OutputLayout.FINAL else _MAX_BATCH
    return ModelFile(
        path=path,
        label=str(path),
        names=ClassNames({number: names[number] for number in range(classes)}),
        outputs=tuple(output.name for output in graph.output),
        layout=layout,
        batches=range(batch or 1, (batch or most) + 1),
        shape=shape,
        channels=channels,
        stride=_stride(metadata),
        precision="int8" if operators & _QUANTISED else "fp16" if has_fp16_weights(graph) else "fp32",
    )


def _inspect_plan(path: Path, gpu: Gpu) -> ModelFile:
    plan = plans.load_plan(path, gpu)
    metadata, source = plan.metadata, plan.inputs[0]
    require_yolo_detector(path, str(metadata.get("task", "detect")), str(metadata.get("head", "")))
    stated = tuple(plan.engine.get_tensor_shape(source))
    least = usual = most = stated
    if -1 in stated:
        least, usual, most = map(tuple, plan.engine.get_tensor_profile_shape(source, 0))
    if source == gpu_graph.PIXELS:
        target, sides, channels = gpu_graph.WHOLE, slice(1, 3), 3
    elif len(plan.inputs) == len(plan.outputs) == 1 and len(usual) == 4 and usual[1] in CHANNELS:
        target, sides, channels = plan.outputs[0], slice(2, 4), usual[1]
    else:
        raise InputError(
            f"{path} takes {' and '.join(plan.inputs)} and gives {' and '.join(plan.outputs)}; "
            f"Boxtrail needs a YOLO detector, with one input of {_INPUT_FORM} and one output"
        )
    with gpu.current():
        output = [max(side, 0) for side in plans.new_context(plan, usual).get_tensor_shape(target)]
    names, options = _names(path, repr(metadata.get("names", {}))), metadata.get("args") or {}
    # A plan's layers cannot be seen, so a short list of six columns is taken for finished boxes.
    if len(output) == 3 and output[2] == 6 and (0 < output[1] <= _MAX_LISTED or options.get("nms")):
        layout, classes = OutputLayout.FINAL, len(names) or _MAX_LISTED
    else:
        layout, classes = _anchor_layout(path, output, usual[sides], len(names))
    return ModelFile(
        path=path,
        label=str(path),
        names=ClassNames({number: names[number] for number in range(classes)}),
        outputs=(target, *(name for name in plan.outputs if name not in (target, gpu_graph.BEST))),
        layout=layout,
        batches=range(least[0], max(least[0], min(most[0], _MAX_BATCH)) + 1),
        shape=usual[sides] if least[sides] == most[sides] else None,
        channels=channels,
        stride=_stride(metadata),
        precision=_plan_precision(options) if options else "unknown",
        plan=plan,
    )


def _plan_precision(options: dict[str, Any]) -> str:
    """Ultralytics records it as `quantize`, and once did as `half` and `int8`."""
    bits = options.get("quantize") or (8 if options.get("int8") else 16 if options.get("half") else 32)
    return next((name for name, width in plans.BITS.items() if width == bits), "unknown")


def _stride(metadata: dict[str, Any]) -> int:
    stride = str(metadata.get("stride"))
    return int(stride) if stride in map(str, _STRIDES) else 32


def _read(path: Path) -> onnx.ModelProto:
    model = onnx.ModelProto()
    with suppress(DecodeError, OSError):
        model = onnx.load(path, format="protobuf", load_external_data=False)
    if not model.graph.input or not model.graph.output:
        raise InputError(f"{path} is not an ONNX model, or it is cut short")
    entries = (entry for weight in model.graph.initializer for entry in weight.external_data)
    for name in {entry.value for entry in entries if entry.key == "location"}:
        if not (path.parent / name).is_file():
            raise InputError(f"{path} keeps its weights in {name}, which must be in the same folder")
    return model


def _names(path: Path, text: str) -> ClassNames:
    """Ultralytics writes a Python dict, YOLOv5 once wrote a list, and other tools write JSON."""
    try:
        names = ast.literal_eval(text.strip())
        pairs = enumerate(names) if isinstance(names, list | tuple) else names.items()
        return ClassNames({int(number): str(name) for number, name in pairs})
    except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError, MemoryError) as error:
        raise InputError(f"{path} has class names that cannot be read: {text[:40]!r}") from error


def _input(path: Path, graph: onnx.GraphProto) -> tuple[int, int, tuple[int, int] | None]:
    """The batch size, the channels, and the height and width. If not fixed, those are 0 and None."""
    inputs = real_inputs(graph)
    if len(inputs) == 1 and inputs[0].type.tensor_type.elem_type in (TensorProto.FLOAT, TensorProto.FLOAT16):
        match _dimensions(inputs[0]):
            case [batch, channels, height, width] if channels in CHANNELS:
                return batch, channels, (height, width) if height and width else None
    taken = " and ".join(onnx.helper.printable_type(tensor.type) for tensor in inputs)
    raise InputError(f"{path} takes {taken}; Boxtrail needs one float input of {_INPUT_FORM}")


def _task_by_structure(graph: onnx.GraphProto, operators: set[str]) -> str:
    """The task of a file with no metadata. Shapes alone would take a pose model for a 52-class detector."""
    first, *others = (_dimensions(tensor) for tensor in graph.output)
    if len(first) == 3 and [len(other) for other in others] == [4]:
        return "segment"
    if operators & _BOX_SELECTION:
        has_extras = len(first) == 3 and first[2] > 6
    elif len(first) == 2:
        return "classify"
    else:
        has_extras = "Sigmoid" in _last_operators(graph)[1:-1]  # something follows the class scores
    return ("obb" if "Cos" in operators else "pose") if has_extras else "detect"


def _last_operators(graph: onnx.GraphProto) -> list[str]:
    """The operator that makes each of the parts that are joined into the output."""
    makers = {name: node for node in graph.node for name in node.output}
    operators, pending = [], [graph.output[0].name]
    while pending:
        node = makers.pop(pending.pop(), onnx.NodeProto())
        if node.op_type == "Concat":
            pending += reversed(node.input)
        elif node.op_type in _PASS_THROUGH:
            pending += node.input[:1]
        else:
            operators.append(node.op_type)
    return operators


def _require_fine_scores(path: Path, graph: onnx.GraphProto, layout: OutputLayout) -> None:
    """Refuse an INT8 model that gives scores and box pixels one scale, which rounds scores to 0 or 1."""
    makers = {name: node for node in graph.node for name in node.output}
    constants = {weight.name: weight for weight in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    name = graph.output[0].name
    while (node := makers.pop(name, None)) is not None:
        scale = constants.get(node.input[1]) if node.op_type == "DequantizeLinear" else None
        if scale is not None and scale.data_type:
            step = numpy_helper.to_array(scale, str(path.parent)).min()
            if step > _COARSEST_SCORE_STEP:
                raise InputError(
                    f"{path} quantises boxes and scores in the same steps of {step:.2g}, which destroys "
                    "scores from 0 to 1; pass the float model, with --precision int8 for speed"
                )
        if node.op_type == "Concat" and layout is not OutputLayout.FINAL:
            name = node.input[-1]
        elif node.op_type in _PASS_THROUGH | _REARRANGING:
            name = node.input[0]


def _layout(
    path: Path,
    graph: onnx.GraphProto,
    operators: set[str],
    batch_and_channels: tuple[int, int],
    shape: tuple[int, int] | None,
    named: int,
) -> tuple[OutputLayout, int]:
    """The layout and the number of classes. What fits no layout exactly is refused, never guessed at."""
    output = _dimensions(graph.output[0])
    if not any(output[1:]) or (operators & _BOX_SELECTION and not output[-1]):
        shape = shape or (defaults.IMGSZ, defaults.IMGSZ)
        output = _output_at(path, [*batch_and_channels, *shape])
    if not operators & _BOX_SELECTION:
        if not named and _last_operators(graph) == ["Transpose"]:
            raise _unknown_layout(path, output, named)
        return _anchor_layout(path, output, shape, named)
    if len(output) != 3 or output[2] != 6:
        raise _unknown_layout(path, output, named)
    # Unnamed classes can only be bounded: no layer is narrower than their number.
    widths = (weight.dims[0] for weight in graph.initializer if len(weight.dims) == 4)
    return OutputLayout.FINAL, named or max(widths, default=1)


def _anchor_layout(
    path: Path, output: list[int], shape: tuple[int, int] | None, named: int
) -> tuple[OutputLayout, int]:
    if len(output) == 3:
        _, rows, columns = output
        if named:
            if rows == named + 4:
                return OutputLayout.RAW, named
            if columns == named + 5:
                return OutputLayout.OBJECTNESS, named
        else:
            if 5 < columns < (rows or math.inf) and _could_be_cells(rows / _YOLOV5_ANCHORS_PER_CELL, shape):
                return OutputLayout.OBJECTNESS, columns - 5
            if rows > 4 and _could_be_cells(columns, shape):
                return OutputLayout.RAW, rows - 4
    raise _unknown_layout(path, output, named)


def _unknown_layout(path: Path, output: list[int], named: int) -> InputError:
    sides = " x ".join(str(side or "?") for side in output)
    return InputError(
        f"{path} gives an output of {sides}{f' for {named} classes' if named else ''}, "
        "which is not that of a YOLOv5, YOLOv8, YOLO11 or YOLO26 detection model"
    )


def _could_be_cells(count: float, shape: tuple[int, int] | None) -> bool:
    """Whether some set of strides divides the input into that many cells."""
    if not count or not shape:
        return not count  # a free input size leaves the count free too
    totals = {0}
    for stride in _STRIDES:
        cells = math.ceil(shape[0] / stride) * math.ceil(shape[1] / stride)
        totals |= {total + cells for total in totals}
    return count in totals


def _output_at(path: Path, input_shape: list[int]) -> list[int]:
    """The output's shape for that input, as OpenVINO infers it, for a graph that does not state it."""
    core = vendors.load("openvino", "reading a model's output shape").Core()
    try:
        graph = core.read_model(path)
        graph.reshape(input_shape)
        return [side.get_length() if side.is_static else 0 for side in graph.output(0).get_partial_shape()]
    except RuntimeError as error:
        raise InputError(f"{path} does not state its output's shape; export it with a fixed size") from error


def _dimensions(tensor: onnx.ValueInfoProto) -> list[int]:
    """Zero stands for a dimension that is not fixed."""
    return [max(dimension.dim_value, 0) for dimension in tensor.type.tensor_type.shape.dim]
