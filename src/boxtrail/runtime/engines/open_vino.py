"""OpenVINO on the CPU."""

from functools import cache
from typing import Any

import numpy as np

from boxtrail import vendors
from boxtrail.runtime.engines.base import Engine, Interest, Session
from boxtrail.runtime.engines.head_cut import Level, cut_head
from boxtrail.runtime.engines.sparse_head import decode_level, logit_floor
from boxtrail.runtime.letterbox import Shape

_HINTS = {"fp32": "f32", "bf16": "bf16", "fp16": "f16", "int8": "f32"}
_DENSE_BELOW = 0.01  # under this floor so many anchors score that the whole head is faster


def _vendor() -> Any:
    return vendors.load("openvino", "The openvino engine")


@cache
def _core() -> Any:
    return _vendor().Core()


class OpenVinoEngine(Engine):
    name = "openvino"

    def _precisions(self) -> list[str]:
        if self.model.precision == "int8":
            return ["int8"]
        native = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        return [precision for precision in ("bf16", "fp32", "fp16") if precision.upper() in native]

    def open(self, shape: Shape, count: int, threads: int, interest: Interest | None = None) -> list[Session]:
        settings = {
            "NUM_STREAMS": count,
            "INFERENCE_NUM_THREADS": count * threads,
            "INFERENCE_PRECISION_HINT": _HINTS[self.precision],
            "ENABLE_CPU_PINNING": False,
        }
        with self._loading():
            graph = _core().read_model(self.model.path)
            graph.reshape([self.model.batch, 3, *shape])
            levels: list[Level] = []
            if interest and not 0 <= interest.conf < _DENSE_BELOW:
                graph, levels = cut_head(_vendor(), graph, interest.classes)
            compiled = _core().compile_model(_with_pixel_input(graph), "CPU", settings)
            requests = [compiled.create_infer_request() for _ in range(count)]
        if interest and levels:
            return [_SparseSession(request, levels, interest, len(self.model.names)) for request in requests]
        return [_Session(request) for request in requests]


def _with_pixel_input(graph: Any) -> Any:
    ov = _vendor()
    steps = ov.preprocess.PrePostProcessor(graph)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255.0)
    for index in range(len(graph.outputs)):
        steps.output(index).tensor().set_element_type(ov.Type.f32)
    return steps.build()


class _Session:
    def __init__(self, request: Any) -> None:
        self._request = request
        batch = request.get_input_tensor().data
        batch[:] = 0
        self.pixels: np.ndarray = batch[0]
        # Static outputs stay where they are. One whose length varies, as after NMS, may move.
        self._is_static = not request.get_compiled_model().output(0).get_partial_shape().is_dynamic
        self._outputs = self._read_outputs() if self._is_static else []

    def infer(self) -> np.ndarray:
        self._run()
        return (self._outputs if self._is_static else self._read_outputs())[0]

    def _run(self) -> None:
        self._request.start_async()
        self._request.wait()

    def _read_outputs(self) -> list[np.ndarray]:
        return [tensor.data[0] for tensor in self._request.output_tensors]


class _SparseSession(_Session):
    def __init__(self, request: Any, levels: list[Level], interest: Interest, class_count: int) -> None:
        super().__init__(request)
        floor = logit_floor(interest.conf)
        self._arguments = [
            (features, logits, floor, level.stride, interest.classes, class_count, level.branch)
            for level, features, logits in zip(levels, self._outputs[::2], self._outputs[1::2], strict=True)
        ]

    def infer(self) -> np.ndarray:
        self._run()
        return np.concatenate([decode_level(*arguments) for arguments in self._arguments], axis=1)
