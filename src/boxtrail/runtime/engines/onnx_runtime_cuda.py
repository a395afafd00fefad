"""ONNX Runtime on an NVIDIA GPU."""

import io
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import numpy as np

from boxtrail import vendors
from boxtrail.errors import InputError
from boxtrail.export import gpu_graph
from boxtrail.runtime.engines.batched import BatchedEngine, Work, lanes_on
from boxtrail.runtime.engines.batching import Lane
from boxtrail.runtime.engines.onnx_runtime import session_options

_PROVIDER = "CUDAExecutionProvider"


class OnnxRuntimeCudaEngine(BatchedEngine):
    name = "onnxruntime"

    def _precisions(self) -> list[str]:
        if "onnxruntime-gpu" not in vendors.builds("onnxruntime"):
            raise InputError(
                "The onnxruntime engine needs onnxruntime-gpu on a GPU. In Boxtrail's folder, run: "
                'pip uninstall onnxruntime; pip install ".[onnxruntime-gpu]"'
            )
        return super()._precisions()

    def _lanes(self, work: Work, count: int) -> list[Lane]:
        gpu = self.gpu
        assert gpu
        ort = vendors.load("onnxruntime", "The onnxruntime engine")
        complaint = _preload(ort)
        options = session_options(ort, threads=1)
        options.add_free_dimension_override_by_name("batch", work.batch)  # so that shapes fold to constants
        # By default it times the convolution kernels and keeps the fastest, so results vary between runs.
        settings = {"device_id": gpu.index, "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}
        graph = self._graph(work.shape)

        def lane() -> Lane:
            runner = ort.InferenceSession(graph, options, [(_PROVIDER, settings)], enable_fallback=0)
            if runner.get_providers()[0] != _PROVIDER:  # it falls back to the CPU whatever it is told
                cause = complaint or "check the NVIDIA driver, CUDA and cuDNN"
                raise InputError(f"onnxruntime cannot start CUDA, and would run on the CPU: {cause}")
            return BoundLane(ort, runner, work, "cuda", gpu.index)

        return lanes_on(gpu, lambda: [lane() for _ in range(count)])


@cache  # only before the first frame: meanwhile, it takes what any other thread prints
def _preload(ort: Any) -> str:
    """Load NVIDIA's libraries, and give the first complaint. It would print them, and stdout may be JSON."""
    with redirect_stdout(io.StringIO()) as complaints:
        ort.preload_dlls()
    return complaints.getvalue().partition("\n")[0]


class BoundLane:
    """Its inputs stay on the device, and its one output is bound to an array here."""

    def __init__(self, ort: Any, runner: Any, work: Work, device: str, index: int) -> None:
        self._runner, self._binding = runner, runner.io_binding()
        self.pixels = np.zeros((work.batch, *work.shape, 3), np.uint8)
        inputs = {gpu_graph.PIXELS: self.pixels, **work.constants}
        self._inputs = {
            name: ort.OrtValue.ortvalue_from_numpy(array.copy(), device, index)
            for name, array in inputs.items()
        }
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        (self._output,) = runner.run([work.output], inputs)  # this gives its shape, and warms up
        self._binding.bind_output(
            work.output, "cpu", 0, np.float32, self._output.shape, self._output.ctypes.data
        )

    def run(self) -> np.ndarray:
        self._inputs[gpu_graph.PIXELS].update_inplace(self.pixels)
        self._runner.run_with_iobinding(self._binding)
        return self._output
