"""OpenVINO on the CPU."""

import os
from functools import cache
from typing import Any

import numpy as np

from boxtrail import vendors
from boxtrail.errors import BoxtrailError
from boxtrail.runtime.engines.base import Engine, OutputFilter, Outputs, Session
from boxtrail.runtime.engines.head_cut import HeadLevel, cut_head
from boxtrail.runtime.engines.sparse_head import decode_level, logit_floor
from boxtrail.runtime.frames.letterbox import Shape
from boxtrail.runtime.models.model_file import ModelFile

_HINTS = {"fp32": "f32", "bf16": "bf16", "fp16": "f16", "int8": "f32"}
# A session with its own copy of the model runs on the caller's thread, which saves two hand-overs a frame.
# More sessions than this share one copy, to save memory.
_MAX_COPIES = 2
_DENSE_BELOW = 0.01  # under this floor so many anchors score that the whole head is faster


def _vendor() -> Any:
    return vendors.load("openvino", "The openvino engine")


@cache
def _core() -> Any:
    return _vendor().Core()


@cache
def _first_process_id() -> int:
    """A forked child inherits this value, and OpenVINO's thread pool, but none of its threads."""
    return os.getpid()


class OpenVinoEngine(Engine):
    name = package = "openvino"
    graph: bytes | None = None  # ONNX to run in place of the model's file

    def _precisions(self) -> list[str]:
        if self.model.precision == "int8":
            return ["int8", "fp32"]
        native = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        return [precision for precision in ("bf16", "fp32", "fp16") if precision.upper() in native]

    def open(
        self, shape: Shape, count: int, threads: int, output_filter: OutputFilter | None = None
    ) -> list[Session]:
        if _first_process_id() != os.getpid():
            raise BoxtrailError(
                "OpenVINO hangs in a process that was forked after a model had run; "
                'start workers with multiprocessing.get_context("spawn")'
            )
        streams = count if count > _MAX_COPIES else 1
        settings = {
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": streams * threads,
            "INFERENCE_PRECISION_HINT": _HINTS[self.precision],
            "ENABLE_CPU_PINNING": False,
            "LP_TRANSFORMS_MODE": self.precision == "int8",  # without them a quantised graph runs in float
        }
        with self._loading():
            graph = _core().read_model(self.graph or self.model.path)
            graph.reshape(list(self.model.input_shape(shape)))
            levels: list[HeadLevel] = []
            if output_filter and output_filter.conf >= _DENSE_BELOW:
                graph, levels = cut_head(_vendor(), graph, output_filter.classes)
            graph = _with_pixel_input(graph, self.model.channels)
            copies = [_core().compile_model(graph, "CPU", settings) for _ in range(count // streams)]
            names, is_shared = self.model.outputs, streams > 1
            sessions = [_OpenVinoSession(copy, is_shared, names) for copy in copies for _ in range(streams)]
        if output_filter and levels:
            return [_SparseSession(session, self.model, levels, output_filter) for session in sessions]
        return list(sessions)


def _with_pixel_input(graph: Any, channels: int) -> Any:
    ov = _vendor()
    steps = ov.preprocess.PrePostProcessor(graph)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255.0)
    if channels == 1:
        steps.input().tensor().set_color_format(ov.preprocess.ColorFormat.RGB)
        steps.input().preprocess().convert_color(ov.preprocess.ColorFormat.GRAY)
    for index in range(len(graph.outputs)):
        steps.output(index).tensor().set_element_type(ov.Type.f32)
    return steps.build()


class _OpenVinoSession:
    def __init__(self, compiled: Any, is_shared: bool, names: tuple[str, ...]) -> None:
        self._request, self._is_shared, self._names = compiled.create_infer_request(), is_shared, names
        batch = self._request.get_input_tensor().data
        batch[:] = 0
        self.pixels: np.ndarray = batch[0]

    def infer(self) -> Outputs:
        self.run()
        return dict(zip(self._names, self.outputs(), strict=True))

    def run(self) -> None:
        if self._is_shared:  # plain calls from several threads could all land on one stream
            self._request.start_async()
            self._request.wait()
        else:
            self._request.infer(share_outputs=True)

    def outputs(self) -> list[np.ndarray]:
        return [tensor.data[0] for tensor in self._request.output_tensors]


class _SparseSession:
    """Runs a graph from `cut_head`, then computes boxes only for the anchors that scored."""

    def __init__(
        self, trunk: _OpenVinoSession, model: ModelFile, levels: list[HeadLevel], output_filter: OutputFilter
    ) -> None:
        self._trunk, self.pixels, self._first = trunk, trunk.pixels, model.outputs[0]
        buffers = iter(trunk.outputs())  # their shapes are static, so every run refills them
        floor, class_count = logit_floor(output_filter.conf), len(model.names)
        self._arguments = [
            (
                next(buffers),
                next(buffers),
                floor,
                level.stride,
                output_filter.classes,
                class_count,
                level.branch,
            )
            for level in levels
        ]
        self._others = dict(zip(model.outputs[1:], buffers, strict=True))

    def infer(self) -> Outputs:
        self._trunk.run()
        boxes = np.concatenate([decode_level(*arguments) for arguments in self._arguments], axis=1)
        return {self._first: boxes, **self._others}
