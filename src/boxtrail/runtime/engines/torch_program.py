"""An ONNX graph as a series of torch calls, so that the torch engine runs what every other engine runs."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from boxtrail.errors import InputError
from boxtrail.export.graphs import needed_nodes

# How many of an operator's inputs are data. The rest are sizes and axes, which stay on the CPU.
_DATA_INPUTS = dict.fromkeys(("ReduceMax", "Reshape", "Resize", "Slice", "Split"), 1)


class TorchProgram:
    """Call it with inputs shaped like `examples`. What depends only on those shapes is computed once."""

    def __init__(self, torch: Any, graph: bytes, examples: dict[str, Any], outputs: Sequence[str]) -> None:
        model = onnx.load_from_string(graph)
        opsets = {entry.domain: entry.version for entry in model.opset_import}
        known = {weight.name: numpy_helper.to_array(weight) for weight in model.graph.initializer}
        device = next(iter(examples.values())).device
        operators, tensors = _Operators(torch), dict(examples)
        self._outputs = outputs
        self._steps: list[tuple[Callable[..., Any], list[Any], list[str]]] = []

        def argument(node: onnx.NodeProto, position: int) -> Any:
            name = node.input[position]
            if name not in known:
                return name or None
            if position >= _DATA_INPUTS.get(node.op_type, len(node.input)):
                return known[name].tolist()
            constant = torch.tensor(known[name], device=device)
            return constant.to(memory_format=torch.channels_last) if constant.ndim == 4 else constant

        for node in _with_silu(needed_nodes(model.graph, outputs), outputs):
            if node.op_type == "Shape" and node.input[0] in tensors:
                stand_in = np.broadcast_to(0, tuple(tensors[node.input[0]].shape))
                known |= _evaluate(node, {node.input[0]: stand_in}, opsets)
            elif all(name in known for name in node.input if name):
                known |= _evaluate(node, {name: known[name] for name in node.input if name}, opsets)
            else:
                arguments = [argument(node, position) for position in range(len(node.input))]
                self._steps.append((operators.bind(node), arguments, list(node.output)))
                _step(*self._steps[-1], tensors)
        self._last_reads = {
            name: number
            for number, (_, arguments, _) in enumerate(self._steps)
            for name in arguments
            if isinstance(name, str) and name not in outputs
        }

    def __call__(self, inputs: dict[str, Any]) -> list[Any]:
        tensors = dict(inputs)
        for number, step in enumerate(self._steps):
            _step(*step, tensors)
            for name in step[1]:
                if isinstance(name, str) and self._last_reads.get(name) == number:
                    tensors.pop(name, None)  # its memory can be used again
        return [tensors[name].float().contiguous() for name in self._outputs]


def _step(
    call: Callable[..., Any], arguments: list[Any], outputs: list[str], tensors: dict[str, Any]
) -> None:
    results = call(*(tensors[value] if isinstance(value, str) else value for value in arguments))
    tensors.update(zip(outputs, results if isinstance(results, tuple) else [results], strict=True))


def _evaluate(node: onnx.NodeProto, inputs: dict[str, np.ndarray], opsets: dict[str, int]) -> dict[str, Any]:
    sources, targets = ([onnx.ValueInfoProto(name=name) for name in names] for names in (inputs, node.output))
    results = ReferenceEvaluator(helper.make_graph([node], "node", sources, targets), opsets).run(
        None, inputs
    )
    return {name: np.array(result) for name, result in zip(node.output, results, strict=True)}


def _with_silu(nodes: list[onnx.NodeProto], outputs: Sequence[str]) -> list[onnx.NodeProto]:
    """ONNX spells SiLU as x * sigmoid(x), which is two kernels."""
    reads = Counter(name for node in nodes for name in node.input) + Counter(outputs)
    gates = {n.output[0]: n.input[0] for n in nodes if n.op_type == "Sigmoid" and reads[n.output[0]] == 1}
    fused = {n.input[1] for n in nodes if n.op_type == "Mul" and gates.get(n.input[1]) == n.input[0]}
    return [
        helper.make_node("Silu", node.input[:1], node.output) if fused.intersection(node.input) else node
        for node in nodes
        if node.output[0] not in fused
    ]


class _Operators:
    """The ONNX operators in a YOLO model. An attribute that is not named here is an error, never ignored."""

    def __init__(self, torch: Any) -> None:
        self._torch, self._layers = torch, torch.nn.functional
        self._table: dict[str, Callable[..., Any]] = {
            "Add": torch.add,
            "ArgMax": lambda x, axis=0, keepdims=1: x.argmax(axis, bool(keepdims)),
            "Cast": lambda x, to: x.to(getattr(torch, helper.tensor_dtype_to_np_dtype(to).name)),
            "Concat": lambda *parts, axis: torch.cat(parts, axis),
            "Conv": self._convolve,
            "Div": torch.div,
            "MatMul": torch.matmul,
            "MaxPool": self._pool,
            "Mul": torch.mul,
            "ReduceMax": lambda x, axes, keepdims=1: x.amax(axes, bool(keepdims)),
            "Relu": torch.relu,
            "Reshape": self._reshape,
            "Resize": self._resize,
            "Sigmoid": torch.sigmoid,
            "Silu": self._layers.silu,
            "Slice": self._slice,
            "Softmax": lambda x, axis=-1: x.softmax(axis),
            "Split": lambda x, split, axis=0: tuple(x.split(split, axis)),
            "Sub": torch.sub,
            "Transpose": lambda x, perm: x.permute(perm),
        }

    def bind(self, node: onnx.NodeProto) -> Callable[..., Any]:
        if node.op_type not in self._table:
            raise InputError(f"the torch engine has no {node.op_type} operator; choose another --engine")
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        return partial(self._table[node.op_type], **attributes)

    def _convolve(
        self,
        x: Any,
        weights: Any,
        bias: Any = None,
        *,
        kernel_shape: Any = None,
        strides: Any = 1,
        pads: Any = (0,) * 4,
        dilations: Any = 1,
        group: int = 1,
    ) -> Any:
        return self._layers.conv2d(x, weights, bias, strides, _even(pads), dilations, group)

    def _pool(
        self,
        x: Any,
        *,
        kernel_shape: Any,
        strides: Any = 1,
        pads: Any = (0,) * 4,
        dilations: Any = 1,
        ceil_mode: int = 0,
    ) -> Any:
        return self._layers.max_pool2d(x, kernel_shape, strides, _even(pads), dilations, bool(ceil_mode))

    def _reshape(self, x: Any, shape: list[int], allowzero: int = 0) -> Any:
        return x.reshape([side if side or allowzero else x.shape[axis] for axis, side in enumerate(shape)])

    def _resize(self, x: Any, roi: Any, scales: Any, *, cubic_coeff_a: Any = None, **method: bytes) -> Any:
        if sorted(method.values()) != [b"asymmetric", b"floor", b"nearest"]:
            raise InputError("the torch engine resizes only by repeating pixels; choose another --engine")
        return self._layers.interpolate(x, scale_factor=scales[2:], mode="nearest")

    def _slice(self, x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
        index = [slice(None)] * x.ndim
        for number, axis in enumerate(axes or range(len(starts))):
            index[axis] = slice(starts[number], ends[number], steps and steps[number])
        return x[tuple(index)]


def _even(pads: list[int]) -> list[int]:
    if pads[:2] != pads[2:]:
        raise InputError("the torch engine pads only evenly; choose another --engine")
    return pads[:2]
