"""OpenVINO on the CPU."""

from functools import cache
from typing import Any

import numpy as np

from boxtrail import vendors
from boxtrail.runtime.engines.base import Engine, Interest, Session
from boxtrail.runtime.letterbox import Shape

_HINTS = {"fp32": "f32", "bf16": "bf16", "fp16": "f16", "int8": "f32"}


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
            compiled = _core().compile_model(_with_pixel_input(graph), "CPU", settings)
            return [_Session(compiled.create_infer_request()) for _ in range(count)]


def _with_pixel_input(graph: Any) -> Any:
    ov = _vendor()
    steps = ov.preprocess.PrePostProcessor(graph)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255.0)
    steps.output(0).tensor().set_element_type(ov.Type.f32)
    return steps.build()


class _Session:
    def __init__(self, request: Any) -> None:
        self._request = request
        batch = request.get_input_tensor().data
        batch[:] = 0
        self.pixels: np.ndarray = batch[0]

    def infer(self) -> np.ndarray:
        self._request.start_async()
        self._request.wait()
        return self._request.get_output_tensor(0).data[0]
