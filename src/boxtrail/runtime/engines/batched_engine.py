"""The base class of the GPU engines, which run several sessions' frames as one batch."""

import math
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import onnx

from boxtrail import vendors
from boxtrail.cuda import Gpu
from boxtrail.errors import BoxtrailError
from boxtrail.export import gpu_graph
from boxtrail.export.half import to_fp16
from boxtrail.jit import kernel
from boxtrail.runtime.engines.base import Engine, OutputFilter, Outputs, Session
from boxtrail.runtime.engines.batching import BatchRunner, share_runners
from boxtrail.runtime.frames.letterbox import Shape
from boxtrail.runtime.models.model_file import ModelFile, OutputLayout

_MAX_RUNNERS = 4  # for a model of one frame at a time; larger batches get two
# Setting up may wait for the whole GPU, which spoils a CUDA graph that another thread is capturing.
_SETTING_UP = threading.Lock()
_copy: Callable[[np.ndarray], np.ndarray] = partial(np.array, dtype=np.float32)


@dataclass(frozen=True)
class BatchSpec:
    """The inputs and outputs of a batch runner."""

    shape: Shape
    batch: int
    outputs: tuple[str, ...]  # those to copy back from the device
    constants: dict[str, np.ndarray]  # the inputs other than the pixels

    def blank_inputs(self) -> dict[str, np.ndarray]:
        return {gpu_graph.PIXELS: np.zeros((self.batch, *self.shape, 3), np.uint8), **self.constants}


def graph_for_gpu(graph: bytes, model: ModelFile, shape: Shape) -> bytes:
    classes = len(model.names) if model.layout is OutputLayout.RAW else None
    return gpu_graph.for_gpu(graph, shape, model.batches, classes)


def runners_on(gpu: Gpu, make: Callable[[], Sequence[BatchRunner]]) -> list[BatchRunner]:
    """Batch runners that are made, run and freed with `gpu` current, on whichever thread that happens."""
    with _SETTING_UP, gpu.current():
        return [_GpuRunner(gpu, runner) for runner in make()]


class _GpuRunner:
    def __init__(self, gpu: Gpu, runner: BatchRunner) -> None:
        self._gpu, self._runner, self.pixels = gpu, runner, runner.pixels
        gpu.release_with(self)

    def run(self) -> Sequence[np.ndarray]:
        try:
            with self._gpu.current():
                return self._runner.run()
        except Exception as error:  # the vendors' errors share no other base
            cause = vendors.error_line(error)
            raise BoxtrailError(f"inference failed on cuda:{self._gpu.index}: {cause}") from error


class BatchedEngine(Engine):
    @property
    def concurrency(self) -> int:
        """Enough to fill one batch while another runs."""
        return max(2 * self.model.batches[-1], _MAX_RUNNERS)

    def _precisions(self) -> list[str]:
        return ["fp16", "fp32"] if self.model.precision == "fp32" else [self.model.precision]

    def open(
        self, shape: Shape, count: int, threads: int, output_filter: OutputFilter | None = None
    ) -> list[Session]:
        batches, class_count = self.model.batches, len(self.model.names)
        batch = min(max(math.ceil(count / 2), batches[0]), batches[-1])
        constants, first, read_first = {}, gpu_graph.WHOLE, _copy
        if self._picks_best:
            constants[gpu_graph.WANTED] = wanted = np.zeros((1, class_count, 1), np.float32)
            if output_filter and not output_filter.every_class:
                wanted[0, output_filter.classes] = 1
                first = gpu_graph.BEST
                read_first = partial(
                    spread_best, conf=np.float32(output_filter.conf), class_count=class_count
                )
        runner_count = min(count, _MAX_RUNNERS if batch == 1 else 2)
        spec = BatchSpec(shape, batch, (first, *self.model.outputs[1:]), constants)
        with self._loading():
            runners = self._runners(spec, runner_count)
        return share_runners(runners, count, partial(_unpack, self.model.outputs, read_first))

    @abstractmethod
    def _runners(self, spec: BatchSpec, count: int) -> list[BatchRunner]:
        """`count` batch runners that can run at the same time."""

    @property
    def _picks_best(self) -> bool:
        """Whether the graph can reduce each anchor's scores to its best class before they are copied."""
        return self.model.layout is OutputLayout.RAW

    def _graph(self, shape: Shape) -> bytes:
        return graph_for_gpu(self._converted, self.model, shape)

    @cached_property
    def _converted(self) -> bytes:
        graph = onnx.load(self.model.path, format="protobuf").SerializeToString()
        return graph if self.precision == self.model.precision else to_fp16(graph)


def _unpack(names: Sequence[str], read_first: Callable, rows: Sequence[np.ndarray]) -> Outputs:
    return dict(zip(names, [read_first(rows[0]), *map(_copy, rows[1:])], strict=True))


@kernel
def spread_best(best: np.ndarray, conf: np.float32, class_count: int) -> np.ndarray:
    """The anchors above `conf` in the RAW layout, from a GPU's rows of cx, cy, w, h, score and class."""
    anchors = np.nonzero((best[4] > conf) & (best[5] >= 0) & (best[5] < class_count))[0]
    raw = np.zeros((4 + class_count, len(anchors)), np.float32)
    for column, anchor in enumerate(anchors):
        for row in range(4):
            raw[row, column] = best[row, anchor]
        raw[4 + int(best[5, anchor]), column] = best[4, anchor]
    return raw
