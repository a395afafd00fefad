"""The order in which a graph's nodes can run."""

from graphlib import TopologicalSorter

import onnx


def needed_nodes(graph: onnx.GraphProto, output: str) -> list[onnx.NodeProto]:
    """In an order that can run: Ultralytics' FP16 files are not in one."""
    makers = {name: position for position, node in enumerate(graph.node) for name in node.output}
    sources: dict[int, list[int]] = {}
    pending = [makers[output]]
    while pending:
        if (position := pending.pop()) not in sources:
            sources[position] = [makers[name] for name in graph.node[position].input if name in makers]
            pending += sources[position]
    return [graph.node[position] for position in TopologicalSorter(sources).static_order()]
