"""Finding Ultralytics' detection head in an OpenVINO graph, and cutting its box branch off."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boxtrail.runtime.engines.sparse_head import BINS, OUTPUT_TILE, BoxBranch

_CHANNELS_LAST = [0, 2, 3, 1]


class _UnknownHeadError(Exception):
    """The graph is not built as expected, so it must run whole."""


@dataclass(frozen=True)
class HeadLevel:
    stride: float
    branch: BoxBranch


def cut_head(ov: Any, graph: Any, classes: np.ndarray) -> tuple[Any, list[HeadLevel]]:
    """A graph whose first output is replaced by two for each level: features, and the logits of `classes`.

    A graph with another kind of head comes back unchanged, with no levels.
    """
    try:
        boxes, scores = _inputs(_inputs(graph.get_results()[0].output(0), "Result")[0], "Concat", 2)
        box_maps = _level_maps(_distributions(boxes))
        class_maps = _level_maps(_inputs(scores, "Sigmoid")[0])
        _expect(len(box_maps) == len(class_maps))
        outputs, levels = [], []
        for box_map, class_map in zip(box_maps, class_maps, strict=True):
            features, branch = _box_branch(box_map)
            outputs += [features, _chosen_logits(ov.opset13, class_map, classes)]
            levels.append(HeadLevel(graph.input().shape[2] / features.shape[2], branch))
    except _UnknownHeadError:
        return graph, []
    # The CPU plugin already holds its tensors with channels last, so these transposes cost nothing.
    outputs = [ov.opset13.transpose(output, _CHANNELS_LAST).output(0) for output in outputs]
    others = [result.input_value(0) for result in graph.get_results()[1:]]
    return ov.Model(outputs + others, graph.get_parameters()), levels


def _distributions(boxes: Any) -> Any:
    """What enters the DFL module, given boxes that are (centre, size) * stride."""
    centres, _ = _inputs(_inputs(boxes, "Multiply")[0], "Concat", 2)
    _inputs(centres, "Divide")
    pending = [centres]
    while pending:
        node = pending.pop(0).get_node()
        if node.get_type_name() == "Softmax":
            tensor = node.input_value(0)
            while tensor.get_node().get_type_name() in ("Transpose", "Reshape"):
                tensor = tensor.get_node().input_value(0)
            return tensor
        if node.get_type_name() not in ("ShapeOf", "Concat"):
            pending += node.input_values()
    raise _UnknownHeadError


def _level_maps(joined: Any) -> list[Any]:
    node = joined.get_node()
    if node.get_type_name() == "VariadicSplit":  # older exports join both branches, then part them again
        return [_inputs(both, "Concat", 2)[joined.get_index()] for both in _level_maps(node.input_value(0))]
    return [_inputs(flattened, "Reshape")[0] for flattened in _inputs(joined, "Concat")]


def _box_branch(tensor: Any) -> tuple[Any, BoxBranch]:
    arrays: list[np.ndarray] = []
    for side in (1, 3, 3):
        tensor, weights, bias = _convolution(_before_silu(tensor) if side == 3 else tensor, side)
        _expect(len(weights) % OUTPUT_TILE == 0)
        arrays[:0] = np.ascontiguousarray(weights.transpose(_CHANNELS_LAST).reshape(len(weights), -1)), bias
    branch = BoxBranch(*arrays)
    _expect(len(branch.last_weights) == 4 * BINS)
    return tensor, branch


def _chosen_logits(ops: Any, class_map: Any, classes: np.ndarray) -> Any:
    hidden, weights, bias = _convolution(class_map, 1)
    weights, bias = (
        ops.constant(array, hidden.get_element_type())
        for array in (weights[classes], bias[classes].reshape(1, -1, 1, 1))
    )
    return ops.add(ops.convolution(hidden, weights, [1, 1], [0, 0], [0, 0], [1, 1]), bias)


def _convolution(tensor: Any, side: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """The input, weights and bias of a convolution that keeps the map's size."""
    product, bias = _inputs(tensor, "Add")
    source, weights = _inputs(product, "Convolution")
    settings = product.get_node().get_attributes()
    _expect(settings["strides"] == settings["dilations"] == [1, 1])
    _expect(settings["pads_begin"] == settings["pads_end"] == [side // 2] * 2)
    shape = list(weights.shape)
    _expect(shape[2:] == [side, side] and list(bias.shape) == [1, shape[0], 1, 1])
    return source, _constant(weights).reshape(shape), _constant(bias)


def _before_silu(tensor: Any) -> Any:
    value, gate = _inputs(tensor, "Multiply")
    _expect(_inputs(gate, "Sigmoid")[0] == value)
    return value


def _constant(tensor: Any) -> np.ndarray:
    node = tensor.get_node()
    while node.get_type_name() in ("Reshape", "Convert"):
        node = node.input_value(0).get_node()
    _expect(node.get_type_name() == "Constant")
    return node.data.astype(np.float32).ravel()


def _inputs(tensor: Any, kind: str, count: int | None = None) -> list[Any]:
    """The inputs of the operation that made `tensor`, looking through changes of precision."""
    node = tensor.get_node()
    while node.get_type_name() == "Convert":
        node = node.input_value(0).get_node()
    _expect(node.get_type_name() == kind and count in (None, node.get_input_size()))
    return node.input_values()


def _expect(condition: bool) -> None:
    if not condition:
        raise _UnknownHeadError
