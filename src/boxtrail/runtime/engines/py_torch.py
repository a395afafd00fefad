"""Torch, on an NVIDIA GPU with CUDA graphs, or on the CPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from boxtrail import vendors
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.export import gpu_graph
from boxtrail.runtime.engines.batched import BatchedEngine, Work
from boxtrail.runtime.engines.batching import Lane

_PURPOSE = "The torch engine"
_WARM_UP_RUNS = 2  # cuDNN picks its kernels and takes its memory, which a graph must not record


class TorchEngine(BatchedEngine):
    name = "torch"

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

    def _lanes(self, work: Work, count: int) -> list[Lane]:
        from boxtrail.runtime.engines.torch_program import Program  # its imports would slow every start

        torch = vendors.load("torch", _PURPOSE)
        if self.gpu and not torch.cuda.is_available():
            raise InputError(f"torch {torch.__version__} cannot use this GPU or its driver")
        graph = self._graph(work.shape)
        # The same kernels on every run, and FP32 that is not cut to the 10 bits of TF32.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            program = Program(torch, graph, _inputs(torch, work, self.device), work.output)
            lane = _CudaLane if self.gpu else _CpuLane
            return [lane(torch, program, _inputs(torch, work, self.device)) for _ in range(count)]


def _inputs(torch: Any, work: Work, device: str) -> dict[str, Any]:
    arrays = {gpu_graph.PIXELS: np.zeros((work.batch, *work.shape, 3), np.uint8), **work.constants}
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}


class _CpuLane:
    def __init__(self, torch: Any, program: Callable[..., Any], inputs: dict[str, Any]) -> None:
        self._infer = partial(program, inputs)
        self.pixels: np.ndarray = inputs[gpu_graph.PIXELS].numpy()

    def run(self) -> np.ndarray:
        return self._infer().contiguous().numpy()


class _CudaLane:
    """A stream of its own, with pinned buffers at both ends of one CUDA graph."""

    def __init__(self, torch: Any, program: Callable[..., Any], inputs: dict[str, Any]) -> None:
        self._cuda, self._frames = torch.cuda, inputs[gpu_graph.PIXELS]
        self._read_by_graph = program, inputs  # it holds only their addresses
        with torch.cuda.device(self._frames.device):
            self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
            self._done = torch.cuda.Event(blocking=True)  # a plain wait would spin
            torch.cuda.synchronize()  # the weights went up on another stream
            with torch.cuda.stream(self._stream):
                for _ in range(_WARM_UP_RUNS):
                    program(inputs)
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._result = program(inputs).contiguous()
            self._input, self._output = (
                torch.zeros(tensor.shape, dtype=tensor.dtype).pin_memory()
                for tensor in (self._frames, self._result)
            )
        self.pixels: np.ndarray = self._input.numpy()

    def run(self) -> np.ndarray:
        try:
            with self._cuda.stream(self._stream):
                self._frames.copy_(self._input, non_blocking=True)
                self._graph.replay()
                self._output.copy_(self._result, non_blocking=True)
                self._done.record(self._stream)
            self._done.synchronize()
        except RuntimeError as error:
            raise BoxtrailError(f"torch failed on the GPU: {str(error).partition(chr(10))[0]}") from error
        return self._output.numpy()
