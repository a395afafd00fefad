"""Float ONNX to INT8 for OpenVINO on a CPU: unsigned, and in 8 bits from one convolution to the next."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper, version_converter

from boxtrail.export.graphs import needed_nodes
from boxtrail.export.half import learned_tensors
from boxtrail.export.int8 import Ranges, inner_convolutions, measure_extremes, quantise

_CHANNEL_SCALES_FROM = 13  # the opset
_COPYING = ("Concat", "Split", "MaxPool", "Resize")  # they compute no new values
_BOX_CHANNELS, _BOX_LAYERS = 64, 2  # a box branch's output, and its convolutions before the last
# Deep layers stay near 3 on an empty scene and reach 6 to 10 at an object, which must not be clipped later.
_MIN_RANGE_TOP = 8.0


def to_cpu_int8(float_model: Path, calibration: Iterable[np.ndarray], with_first_layer: bool) -> bytes:
    """Each tensor is quantised once, where it is made, which OpenVINO fuses with the convolution there."""
    model = onnx.load(float_model, format="protobuf")
    ordered = onnx.GraphProto(node=needed_nodes(model.graph, (output.name for output in model.graph.output)))
    model.graph.ClearField("node")
    model.graph.MergeFrom(ordered)
    if any(opset.version < _CHANNEL_SCALES_FROM for opset in model.opset_import if not opset.domain):
        model = version_converter.convert_version(model, _CHANNEL_SCALES_FROM)
    graph = model.graph
    _fp16_to_fp32(graph)
    convolutions = set(inner_convolutions(graph)[0 if with_first_layer else 1 :]) - _box_branches(graph)
    ranges = _ranges(model, _groups(graph, convolutions), calibration)
    readers = {
        position
        for position, node in enumerate(graph.node)
        if node.op_type not in ("Conv", "Shape") and not ranges.keys().isdisjoint(node.input)
    }
    quantise(model, ranges, convolutions | readers, signed=False)
    return model.SerializeToString()


def _fp16_to_fp32(graph: onnx.GraphProto) -> None:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT


def _box_branches(graph: onnx.GraphProto) -> set[int]:
    """Positions of the box branches' convolutions. They stay in float, for `sparse_head` to run."""
    inner, learned = set(inner_convolutions(graph)), learned_tensors(graph)
    widths = {tensor.name: tensor.dims[0] for tensor in graph.initializer if tensor.dims}
    latest: dict[str, list[int]] = {}  # the convolutions that lead to each tensor, along first inputs
    found: set[int] = set()
    for position, node in enumerate(graph.node):
        before = latest.get(node.input[0], []) if node.input else []
        if node.op_type == "Conv" and node.output[0] in learned:
            if position not in inner and widths.get(node.input[1]) == _BOX_CHANNELS:
                found.update(before[-_BOX_LAYERS:])
            before = [*before, position]
        latest |= dict.fromkeys(node.output, before)
    return found


def _groups(graph: onnx.GraphProto, convolutions: set[int]) -> list[set[str]]:
    """The tensors to quantise. Those that are joined share a scale, so that joining only copies bytes."""
    groups = [{graph.node[position].input[0]} for position in sorted(convolutions)]
    moved: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type in _COPYING and (joined := [each for each in groups if each & set(node.output)]):
            sources = set(node.input if node.op_type == "Concat" else node.input[:1])
            joined += [each for each in groups if each & sources]
            groups = [each for each in groups if each not in joined] + [sources.union(*joined)]
            moved.update(node.output)
    return [group - moved for group in groups]


def _ranges(model: onnx.ModelProto, groups: list[set[str]], frames: Iterable[np.ndarray]) -> Ranges:
    names = sorted(set().union(*groups))
    extremes = measure_extremes(model, names, frames)
    first = next(node.input[0] for node in model.graph.node if node.op_type == "Conv")
    ranges: Ranges = {}
    for group in groups:
        values = extremes[:, [names.index(name) for name in group]]
        min_top = 1.0 if first in group else _MIN_RANGE_TOP  # pixels keep their own 256 levels
        ranges |= dict.fromkeys(group, (float(values.min()), max(float(values.max()), min_top)))
    return ranges
