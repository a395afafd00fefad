"""ONNX Runtime on the CPU."""

from typing import Any

import numpy as np

from boxtrail import vendors
from boxtrail.export.planes import fill_planes
from boxtrail.runtime.engines.base import Engine, OutputFilter, Outputs, Session
from boxtrail.runtime.frames.letterbox import Shape

_FATAL_ONLY = 4  # other errors reach us as exceptions


def session_options(ort: Any, threads: int) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # By default its threads spin between frames, which burns a core.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


class OnnxRuntimeEngine(Engine):
    name = package = "onnxruntime"

    def _precisions(self) -> list[str]:
        vendors.require("onnxruntime", "The onnxruntime engine")
        return [self.model.precision]

    def open(
        self, shape: Shape, count: int, threads: int, output_filter: OutputFilter | None = None
    ) -> list[Session]:
        ort = vendors.load("onnxruntime", "The onnxruntime engine")
        options = session_options(ort, threads)

        def load() -> Any:
            return ort.InferenceSession(str(self.model.path), options, providers=["CPUExecutionProvider"])

        with self._loading():
            # A session's thread pool is shared by all its callers, so only one without a pool is shared.
            ort_sessions = [load()] * count if threads == 1 else [load() for _ in range(count)]
            return [
                _OnnxRuntimeSession(ort_session, self.model.input_shape(shape))
                for ort_session in ort_sessions
            ]


class _OnnxRuntimeSession:
    def __init__(self, ort_session: Any, input_shape: tuple[int, ...]) -> None:
        self._ort_session = ort_session
        source = ort_session.get_inputs()[0]
        self._planes = np.zeros(input_shape, np.float16 if "float16" in source.type else np.float32)
        self._inputs = {source.name: self._planes}
        self._outputs = [output.name for output in ort_session.get_outputs()]
        self.pixels = np.zeros((*input_shape[2:], 3), np.uint8)

    def infer(self) -> Outputs:
        fill_planes(self.pixels, self._planes[0])
        results = zip(self._outputs, self._ort_session.run(self._outputs, self._inputs), strict=True)
        return {name: batch[0].astype(np.float32, copy=False) for name, batch in results}
