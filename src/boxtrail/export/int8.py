"""Float ONNX to INT8, with the symmetric Q/DQ nodes that TensorRT asks for."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, version_converter

from boxtrail import vendors
from boxtrail.errors import InputError
from boxtrail.export.graphs import has_fp16_weights, replace_nodes
from boxtrail.export.half import learned_tensors
from boxtrail.export.planes import fill_planes

Ranges = dict[str, tuple[float, float]]  # by tensor: low, high

_LEVELS = 127
_FP16_SCALES_FROM = 19  # the opset


def to_int8(float_model: bytes, calibration: Iterable[np.ndarray]) -> bytes:
    """Quantise the inputs and weights of the inner convolutions, on letterboxed RGB frames.

    All else keeps its precision. That includes box decoding: pixels and scores cannot share 255 levels.
    """
    model = onnx.load_from_string(float_model)
    if has_fp16_weights(model.graph) and model.opset_import[0].version < _FP16_SCALES_FROM:
        model = version_converter.convert_version(model, _FP16_SCALES_FROM)
    layers = inner_convolutions(model.graph)[1:]  # the first would lose a bit of each pixel
    inputs = {model.graph.node[position].input[0] for position in layers}
    quantise(model, measure_ranges(model, inputs, calibration), layers)
    return model.SerializeToString()


def inner_convolutions(graph: onnx.GraphProto) -> list[int]:
    """Positions of the convolutions to quantise. The last of each branch is cheap, so it stays in float."""
    learned = learned_tensors(graph)
    convolutions = {
        position: node
        for position, node in enumerate(graph.node)
        if node.op_type == "Conv" and node.output[0] in learned
    }
    feeding = {node.input[0] for node in convolutions.values()}
    for node in reversed(graph.node):
        if not feeding.isdisjoint(node.output):
            feeding.update(node.input)
    inner = [position for position, node in convolutions.items() if node.output[0] in feeding]
    if len(inner) < 2:
        raise InputError("the model has no layers to quantise")
    return inner


def measure_ranges(model: onnx.ModelProto, tensors: Collection[str], frames: Iterable[np.ndarray]) -> Ranges:
    """The mean of each frame's extremes, so that one odd frame does not stretch the range for all."""
    names = sorted(tensors)
    means = measure_extremes(model, names, frames).mean(axis=0, dtype=np.float64)
    return {name: (low, high) for name, (low, high) in zip(names, means.tolist(), strict=True)}


def measure_extremes(
    model: onnx.ModelProto, names: Sequence[str], frames: Iterable[np.ndarray]
) -> np.ndarray:
    """The least and the greatest value of each tensor on each frame, as (frames, tensors, 2)."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.output[:]
    for name in names:
        for operator in ("ReduceMin", "ReduceMax"):
            probe.graph.node.append(helper.make_node(operator, [name], [f"{name}_{operator}"], keepdims=0))
            probe.graph.output.add(name=f"{name}_{operator}")
    core = vendors.load("openvino", "INT8 calibration").Core()
    graph = core.read_model(probe.SerializeToString())
    compiled = core.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    batch, channels = (side.dim_value for side in model.graph.input[0].type.tensor_type.shape.dim[:2])
    extremes = []
    for pixels in frames:
        planes = np.empty((max(1, batch), channels, *pixels.shape[:2]), np.float32)
        fill_planes(pixels, planes)
        extremes.append(compiled(planes).to_tuple())
    return np.reshape(extremes, (-1, len(names), 2))


def quantise(model: onnx.ModelProto, ranges: Ranges, layers: Collection[int], *, signed: bool = True) -> None:
    """Make the nodes at these positions read INT8: the tensors in `ranges`, and a convolution's weights."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    nodes: list[onnx.NodeProto] = []

    def in_int8(name: str, kind: np.dtype) -> str:
        levels, restored, steps = f"{name}_int8", f"{name}_restored", [f"{name}_scale", f"{name}_zero"]
        if steps[0] in constants:
            return restored
        if name in ranges:
            scale, zero = _signed_steps(ranges[name], kind) if signed else _unsigned_steps(ranges[name], kind)
            nodes.append(helper.make_node("QuantizeLinear", [name, *steps], [levels]))
            nodes.append(helper.make_node("DequantizeLinear", [levels, *steps], [restored]))
        else:
            weights = numpy_helper.to_array(constants[name]).astype(np.float32)
            scale = _scale(np.abs(weights).max(axis=(1, 2, 3)), kind)
            zero = np.zeros_like(scale, np.int8)
            rounded = np.rint(weights / scale[:, None, None, None]).clip(-_LEVELS, _LEVELS)
            constants[levels] = numpy_helper.from_array(rounded.astype(np.int8), levels)
            nodes.append(helper.make_node("DequantizeLinear", [levels, *steps], [restored], axis=0))
        for step, values in zip(steps, (scale, zero), strict=True):
            constants[step] = numpy_helper.from_array(values, step)
        return restored

    for position, node in enumerate(graph.node):
        if position in layers:
            weights = node.input[1] if node.op_type == "Conv" else None
            kind = helper.tensor_dtype_to_np_dtype(
                constants[weights].data_type if weights else TensorProto.FLOAT
            )
            node.input[:] = [
                in_int8(name, kind) if name in ranges or name == weights else name for name in node.input
            ]
        nodes.append(node)
    replace_nodes(model, nodes, constants.values())


def _signed_steps(span: tuple[float, float], kind: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    return _scale(np.abs(span).max(), kind), np.zeros((), np.int8)


def _unsigned_steps(span: tuple[float, float], kind: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    low, high = min(span[0], 0), max(span[1], 0)
    scale = np.asarray(max((high - low) / 255, 1e-8), kind)
    return scale, np.asarray(np.rint(-low / scale), np.uint8)


def _scale(largest: np.ndarray, kind: np.dtype) -> np.ndarray:
    """The size of one INT8 step. It is never zero or subnormal, which a GPU may flush to zero."""
    return np.asarray(np.maximum(largest / _LEVELS, np.finfo(np.float16).smallest_normal), kind)
