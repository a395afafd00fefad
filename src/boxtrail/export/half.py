"""FP32 ONNX to FP16."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from boxtrail.export.graphs import replace_nodes


def to_fp16(fp32_model: bytes) -> bytes:
    """The learned layers in FP16; the input, the output and the box arithmetic stay in FP32.

    FP16 numbers above 512 are half a pixel apart, and decoding the boxes costs almost nothing.
    """
    model = onnx.shape_inference.infer_shapes(fp32_model)
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    floats = {name for name, tensor in constants.items() if tensor.data_type == TensorProto.FLOAT}
    floats |= {
        value.name
        for value in (*graph.input, *graph.value_info, *graph.output)
        if value.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    learned = learned_tensors(graph)
    nodes: list[onnx.NodeProto] = []
    available = {value.name for value in graph.input} | set(constants) | {""}

    def in_fp16(name: str) -> str:
        if (half := _half_name(name)) not in available:
            available.add(half)
            if name in constants:
                values = numpy_helper.to_array(constants[name]).astype(np.float16)
                constants[half] = numpy_helper.from_array(values, half)
            else:
                nodes.append(helper.make_node("Cast", [name], [half], to=TensorProto.FLOAT16))
        return half

    def in_fp32(name: str) -> str:
        if name not in available:
            available.add(name)
            nodes.append(helper.make_node("Cast", [_half_name(name)], [name], to=TensorProto.FLOAT))
        return name

    for node in graph.node:
        reads_fp16 = any(_half_name(name) in available for name in node.input)
        # A Cast, and whatever only computes on shapes, fixes its own output type.
        follows_input = node.op_type == "Conv" or (reads_fp16 and node.op_type != "Cast")
        is_learned = follows_input and not learned.isdisjoint(node.output)
        if is_learned or (node.op_type == "Shape" and reads_fp16):
            data = node.input[:1] if node.op_type == "Resize" else node.input  # its scales must be FP32
            inputs = [in_fp16(name) if name in floats and name in data else name for name in node.input]
            node.output[:] = [_half_name(name) if name in floats else name for name in node.output]
        else:
            inputs = [in_fp32(name) for name in node.input]
        node.input[:] = inputs
        available.update(node.output)
        nodes.append(node)
    for output in graph.output:
        in_fp32(output.name)
    replace_nodes(model, nodes, constants.values())
    return model.SerializeToString()


def _half_name(name: str) -> str:
    return f"{name}_fp16"


def learned_tensors(graph: onnx.GraphProto) -> set[str]:
    """Every tensor up to the last convolutions that have a bias. Box decoding's convolution has none."""
    learned: set[str] = set()
    for node in reversed(graph.node):
        if (node.op_type == "Conv" and len(node.input) == 3) or not learned.isdisjoint(node.output):
            learned.update(node.input, node.output)
    return learned - {""}
