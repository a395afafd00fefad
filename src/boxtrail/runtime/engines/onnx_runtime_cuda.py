"""ONNX Runtime on an NVIDIA GPU."""

import io
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import numpy as np

from boxtrail import vendors
from boxtrail.errors import InputError
from boxtrail.export import gpu_graph
from boxtrail.runtime.engines.batched_engine import BatchedEngine, BatchSpec, runners_on
from boxtrail.runtime.engines.batching import BatchRunner
from boxtrail.runtime.engines.onnx_runtime import session_options

_PROVIDER = "CUDAExecutionProvider"


class OnnxRuntimeCudaEngine(BatchedEngine):
    name = package = "onnxruntime"

    def _precisions(self) -> list[str]:
        if "onnxruntime-gpu" not in vendors.builds("onnxruntime"):
            raise InputError(
                "The onnxruntime engine needs onnxruntime-gpu on a GPU. In Boxtrail's folder, run: "
                'pip uninstall onnxruntime; pip install ".[onnxruntime-gpu]"'
            )
        return super()._precisions()

    def _runners(self, spec: BatchSpec, count: int) -> list[BatchRunner]:
        gpu = self.gpu
        assert gpu
        ort = vendors.load("onnxruntime", "The onnxruntime engine")
        complaint = _preload(ort)
        options = session_options(ort, threads=1)
        options.add_free_dimension_override_by_name("batch", spec.batch)  # so that shapes fold to constants
        # By default it times the convolution kernels and keeps the fastest, so results vary between runs.
        settings = {"device_id": gpu.index, "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}
        graph = self._graph(spec.shape)

        def runner() -> BatchRunner:
            ort_session = ort.InferenceSession(graph, options, [(_PROVIDER, settings)], enable_fallback=0)
            if ort_session.get_providers()[0] != _PROVIDER:  # it falls back to the CPU whatever it is told
                cause = complaint or "check the NVIDIA driver, CUDA and cuDNN"
                raise InputError(f"onnxruntime cannot start CUDA, and would run on the CPU: {cause}")
            return BoundRunner(ort, ort_session, spec, "cuda", gpu.index)

        return runners_on(gpu, lambda: [runner() for _ in range(count)])


@cache  # once, before the first frame, because the redirect also swallows what other threads print
def _preload(ort: Any) -> str:
    """Load NVIDIA's libraries, and give the first complaint. It would print them, and stdout may be JSON."""
    with redirect_stdout(io.StringIO()) as complaints:
        ort.preload_dlls()
    return complaints.getvalue().partition("\n")[0]


class BoundRunner:
    """Uses ONNX Runtime's I/O binding: inputs stay on the device, and outputs go straight to arrays."""

    def __init__(self, ort: Any, ort_session: Any, spec: BatchSpec, device: str, index: int) -> None:
        self._ort_session, self._binding = ort_session, ort_session.io_binding()
        inputs = spec.blank_inputs()
        self.pixels = inputs[gpu_graph.PIXELS]
        self._inputs = {
            name: ort.OrtValue.ortvalue_from_numpy(array.copy(), device, index)
            for name, array in inputs.items()
        }
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        self._outputs = ort_session.run(list(spec.outputs), inputs)  # this gives their shapes, and warms up
        for name, array in zip(spec.outputs, self._outputs, strict=True):
            self._binding.bind_output(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)

    def run(self) -> list[np.ndarray]:
        self._inputs[gpu_graph.PIXELS].update_inplace(self.pixels)
        self._ort_session.run_with_iobinding(self._binding)
        return self._outputs
