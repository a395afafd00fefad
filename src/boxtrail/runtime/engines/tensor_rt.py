"""TensorRT on an NVIDIA GPU."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from boxtrail import vendors
from boxtrail.cuda import Gpu, Stream
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.export import gpu_graph
from boxtrail.export.plan import reason, tensorrt
from boxtrail.export.planes import fill_planes
from boxtrail.runtime.engines.batched import BatchedEngine, Work, lanes_on
from boxtrail.runtime.engines.batching import Lane
from boxtrail.runtime.frames.letterbox import Shape
from boxtrail.runtime.models.model_file import ModelFile
from boxtrail.runtime.models.plans import Plan, cached_plan, new_context

logger = logging.getLogger(__name__)


class TensorRtEngine(BatchedEngine):
    name = "tensorrt"

    def __init__(self, model: ModelFile, precision: str, gpu: Gpu | None = None) -> None:
        if model.plan and precision not in ("auto", model.precision):
            raise InputError(
                f"{model.label} runs in the precision that it was built in; leave out --precision"
            )
        super().__init__(model, precision, gpu)
        self._built: dict[Shape, Plan] = {}  # the last one, which the check and the run share

    def _precisions(self) -> list[str]:
        vendors.require("tensorrt", "The tensorrt engine")
        return [self.model.precision] if self.model.plan else super()._precisions()

    @property
    def _picks_best(self) -> bool:
        plan = self.model.plan
        return gpu_graph.WANTED in plan.inputs if plan else super()._picks_best

    def _lanes(self, work: Work, count: int) -> list[Lane]:
        gpu = self.gpu
        assert gpu
        plan = self.model.plan or self._built.get(work.shape)
        if plan is None:
            label = "{} at {}x{} in {}".format(self.model.label, *work.shape[::-1], self.precision)
            plan = cached_plan(self._graph(work.shape), self.model.batches, gpu, label)
            self._built = {work.shape: plan}
        return lanes_on(gpu, lambda: [_Lane(gpu, plan, work, self.model.channels) for _ in range(count)])


class _Lane:
    """A stream of its own, on which one CUDA graph uploads, infers and downloads."""

    def __init__(self, gpu: Gpu, plan: Plan, work: Work, channels: int) -> None:
        source = plan.inputs[0]
        # A plan that another program built takes float planes, and has one output.
        self._takes_pixels = source == gpu_graph.PIXELS
        target = work.output if self._takes_pixels else plan.outputs[0]
        frames, planes = (work.batch, *work.shape, 3), (work.batch, channels, *work.shape)
        self._context = new_context(plan, frames if self._takes_pixels else planes)
        self._plan, self._stream = plan, Stream(gpu)
        stream = self._stream

        def form(name: str) -> tuple[tuple[int, ...], np.dtype]:
            kind = np.dtype(tensorrt().nptype(plan.engine.get_tensor_dtype(name)))
            return tuple(self._context.get_tensor_shape(name)), kind

        addresses = {}
        for name in plan.inputs + plan.outputs:
            shape, kind = form(name)
            addresses[name] = stream.allocate(math.prod(shape) * kind.itemsize)
            if not self._context.set_tensor_address(name, addresses[name]):
                raise BoxtrailError(f"TensorRT refuses the memory for {name}: {reason()}")
        for name, values in work.constants.items():
            stream.upload(values, addresses[name])
        self._input, self._output = stream.pinned_array(*form(source)), stream.pinned_array(*form(target))
        self.pixels = self._input if self._takes_pixels else np.zeros(frames, np.uint8)

        enqueue: Callable[[], None] = partial(
            _enqueue, stream, self._context, self._input, addresses[source], addresses[target], self._output
        )
        enqueue()  # TensorRT finishes setting up on its first run, which a graph must not record
        stream.wait()
        try:
            enqueue = partial(stream.replay, stream.capture(enqueue))
        except BoxtrailError as error:  # as with NMS inside the plan, which waits for the GPU half-way
            logger.warning("this plan runs without a CUDA graph, which is slower: %s", error)
        self._enqueue = enqueue

    def run(self) -> np.ndarray:
        if not self._takes_pixels:
            fill_planes(self.pixels, self._input)
        self._enqueue()
        self._stream.wait()
        return self._output


def _enqueue(
    stream: Stream, context: Any, frames: np.ndarray, source: int, target: int, output: np.ndarray
) -> None:
    stream.upload(frames, source)
    if not context.execute_async_v3(stream.handle):
        raise BoxtrailError(f"TensorRT cannot run the plan: {reason()}")
    stream.download(target, output)
