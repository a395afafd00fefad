"""Steps on ONNX graphs that several converters share."""

from collections.abc import Iterable
from graphlib import TopologicalSorter

import onnx


def has_fp16_weights(graph: onnx.GraphProto) -> bool:
    return any(weight.data_type == onnx.TensorProto.FLOAT16 for weight in graph.initializer)


def real_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller supplies. Old exporters also list the weights as inputs."""
    weights = {weight.name for weight in graph.initializer}
    return [tensor for tensor in graph.input if tensor.name not in weights]


def replace_nodes(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], weights: Iterable[onnx.TensorProto]
) -> None:
    """Give the model these nodes and the weights that they read, and check the result."""
    graph, used = model.graph, {name for node in nodes for name in node.input}
    kept = [weight for weight in weights if weight.name in used]
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, real_inputs(graph), graph.output, kept))
    model.ir_version = max(4, model.ir_version)  # from 4, weights need not be listed as inputs
    onnx.checker.check_model(model, full_check=True)


def needed_nodes(graph: onnx.GraphProto, outputs: Iterable[str]) -> list[onnx.NodeProto]:
    """The nodes that lead to `outputs`, in an order that can run. Ultralytics' FP16 files are unsorted."""
    makers = {name: position for position, node in enumerate(graph.node) for name in node.output}
    sources: dict[int, list[int]] = {}
    pending = [makers[name] for name in outputs if name in makers]
    while pending:
        if (position := pending.pop()) not in sources:
            sources[position] = [makers[name] for name in graph.node[position].input if name in makers]
            pending += sources[position]
    return [graph.node[position] for position in TopologicalSorter(sources).static_order()]
