"""Torch, on an NVIDIA GPU with CUDA graphs, or on the CPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from boxtrail import vendors
from boxtrail.cuda import CudaStream, Gpu
from boxtrail.errors import InputError
from boxtrail.export import gpu_graph
from boxtrail.runtime.engines.batched_engine import BatchedEngine, BatchSpec, runners_on
from boxtrail.runtime.engines.batching import BatchRunner

_PURPOSE = "The torch engine"
_WARM_UP_RUNS = 2  # cuDNN picks its kernels and takes its memory, which a graph must not record


class TorchEngine(BatchedEngine):
    name = package = "torch"

    @property
    def concurrency(self) -> int:
        """On the CPU, torch spreads one frame over the cores."""
        return super().concurrency if self.gpu else 1

    def _precisions(self) -> list[str]:
        vendors.require("torch", _PURPOSE)
        if self.gpu and str(vendors.version("torch")).endswith("+cpu"):
            raise InputError(f"{_PURPOSE} needs a CUDA build of torch on a GPU; see pytorch.org/get-started")
        if self.model.precision == "int8":
            raise InputError(
                f"torch cannot run {self.model.label}, which is in int8; choose another --engine"
            )
        offered = super()._precisions()
        return offered if self.gpu else offered[::-1]

    def _runners(self, spec: BatchSpec, count: int) -> list[BatchRunner]:
        from boxtrail.runtime.engines.torch_program import TorchProgram  # its imports would slow every start

        torch, gpu = vendors.load("torch", _PURPOSE), self.gpu
        if gpu and not torch.cuda.is_available():
            raise InputError(
                f"torch {torch.__version__} cannot use this GPU; install a build of it for the driver's "
                "CUDA version, which nvidia-smi shows: see pytorch.org/get-started"
            )
        graph = self._graph(spec.shape)

        def inputs() -> dict[str, Any]:
            arrays = spec.blank_inputs()
            return {name: torch.tensor(array, device=self.device) for name, array in arrays.items()}

        if not gpu:
            program = TorchProgram(torch, graph, inputs(), spec.outputs)
            return [_CpuRunner(program, inputs()) for _ in range(count)]

        def capture() -> list[BatchRunner]:
            # The same kernels on every run, and FP32 that is not cut to the 10 bits of TF32.
            with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
                program = TorchProgram(torch, graph, inputs(), spec.outputs)
                return [_CudaRunner(torch.cuda, gpu, program, inputs()) for _ in range(count)]

        return runners_on(gpu, capture)


class _CpuRunner:
    def __init__(self, program: Callable[..., Any], inputs: dict[str, Any]) -> None:
        self._infer = partial(program, inputs)
        self.pixels: np.ndarray = inputs[gpu_graph.PIXELS].numpy()

    def run(self) -> list[np.ndarray]:
        return [result.numpy() for result in self._infer()]


class _CudaRunner:
    """A stream of its own, with pinned buffers at both ends of one CUDA graph."""

    def __init__(self, cuda: Any, gpu: Gpu, program: Callable[..., Any], inputs: dict[str, Any]) -> None:
        self._read_by_graph = program, inputs  # the graph holds only their addresses, so keep them alive
        self._cuda, self._frames, self._graph = cuda, inputs[gpu_graph.PIXELS], cuda.CUDAGraph()
        with cuda.device(gpu.index):
            cuda.synchronize()  # the weights went up on another stream
            capturing = cuda.Stream()
            with cuda.stream(capturing):
                for _ in range(_WARM_UP_RUNS):
                    program(inputs)
                # Relaxed, since the garbage collector may free an earlier runner in the middle of it.
                with cuda.graph(self._graph, stream=capturing, capture_error_mode="relaxed"):
                    self._results = program(inputs)
        # Not one of torch's 32 pooled streams: a later capture on the same one would record this work.
        self._stream = CudaStream(gpu)
        self._torch_stream = cuda.ExternalStream(self._stream.handle, gpu.index)
        self.pixels = self._stream.pinned_array(tuple(self._frames.shape), np.uint8)
        self._outputs = [self._stream.pinned_array(tuple(each.shape), np.float32) for each in self._results]

    def run(self) -> list[np.ndarray]:
        self._stream.upload(self.pixels, self._frames.data_ptr())
        with self._cuda.stream(self._torch_stream):
            self._graph.replay()
        for result, output in zip(self._results, self._outputs, strict=True):
            self._stream.download(result.data_ptr(), output)
        self._stream.wait()
        return self._outputs
