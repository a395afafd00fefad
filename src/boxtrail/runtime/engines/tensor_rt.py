"""TensorRT on an NVIDIA GPU."""

import logging
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from boxtrail import vendors
from boxtrail.cuda import CudaStream, Gpu
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.export import gpu_graph
from boxtrail.export.plan_builder import last_error, tensorrt
from boxtrail.export.planes import fill_planes
from boxtrail.runtime.engines.batched_engine import BatchedEngine, BatchSpec, runners_on
from boxtrail.runtime.engines.batching import BatchRunner
from boxtrail.runtime.frames.letterbox import Shape
from boxtrail.runtime.models.model_file import ModelFile
from boxtrail.runtime.models.plans import TensorRtPlan, cached_plan, new_context

logger = logging.getLogger(__name__)


class TensorRtEngine(BatchedEngine):
    name = package = "tensorrt"

    def __init__(self, model: ModelFile, precision: str, gpu: Gpu | None = None) -> None:
        if model.plan and precision not in ("auto", model.precision):
            raise InputError(
                f"{model.label} runs in the precision that it was built in; leave out --precision"
            )
        super().__init__(model, precision, gpu)
        self._built: dict[Shape, TensorRtPlan] = {}  # the last one, which the check and the run share

    def _precisions(self) -> list[str]:
        vendors.require("tensorrt", "The tensorrt engine")
        return [self.model.precision] if self.model.plan else super()._precisions()

    @property
    def _picks_best(self) -> bool:
        plan = self.model.plan
        return gpu_graph.WANTED in plan.inputs if plan else super()._picks_best

    def _runners(self, spec: BatchSpec, count: int) -> list[BatchRunner]:
        gpu = self.gpu
        assert gpu
        plan = self.model.plan or self._built.get(spec.shape)
        if plan is None:
            label = "{} at {}x{} in {}".format(self.model.label, *spec.shape[::-1], self.precision)
            plan = cached_plan(self._graph(spec.shape), self.model.batches, gpu, label)
            self._built = {spec.shape: plan}
        return runners_on(
            gpu, lambda: [_TensorRtRunner(gpu, plan, spec, self.model.channels) for _ in range(count)]
        )


class _TensorRtRunner:
    """A stream of its own, on which one CUDA graph uploads, infers and downloads."""

    def __init__(self, gpu: Gpu, plan: TensorRtPlan, spec: BatchSpec, channels: int) -> None:
        source = plan.inputs[0]
        # A plan that another program built takes float planes.
        self._takes_pixels = source == gpu_graph.PIXELS
        targets = spec.outputs if self._takes_pixels else plan.outputs
        frames, planes = (spec.batch, *spec.shape, 3), (spec.batch, channels, *spec.shape)
        self._context = context = new_context(plan, frames if self._takes_pixels else planes)
        self._plan = plan
        self._stream = stream = CudaStream(gpu)

        def shape_and_type(name: str) -> tuple[tuple[int, ...], np.dtype]:
            kind = np.dtype(tensorrt().nptype(plan.engine.get_tensor_dtype(name)))
            return tuple(context.get_tensor_shape(name)), kind

        addresses = {}
        for name in plan.inputs + plan.outputs:
            shape, kind = shape_and_type(name)
            addresses[name] = stream.allocate(math.prod(shape) * kind.itemsize)
            if not context.set_tensor_address(name, addresses[name]):
                raise BoxtrailError(f"TensorRT refuses the memory for {name}: {last_error()}")
        for name, values in spec.constants.items():
            stream.upload(values, addresses[name])
        self._input = pinned_input = stream.pinned_array(*shape_and_type(source))
        self._outputs = pinned_outputs = [stream.pinned_array(*shape_and_type(name)) for name in targets]
        self.pixels = self._input if self._takes_pixels else np.zeros(frames, np.uint8)

        def enqueue() -> None:  # it must not refer to `self`, or a dropped runner would keep its memory
            stream.upload(pinned_input, addresses[source])
            if not context.execute_async_v3(stream.handle):
                raise BoxtrailError(f"TensorRT cannot run the plan: {last_error()}")
            for name, output in zip(targets, pinned_outputs, strict=True):
                stream.download(addresses[name], output)

        enqueue()  # TensorRT finishes setting up on its first run, which a graph must not record
        stream.wait()
        self._enqueue: Callable[[], None] = enqueue
        try:
            self._enqueue = partial(stream.replay, stream.capture(enqueue))
        except BoxtrailError as error:  # as with NMS inside the plan, which waits for the GPU half-way
            logger.warning("this plan runs without a CUDA graph, which is slower: %s", error)

    def run(self) -> list[np.ndarray]:
        if not self._takes_pixels:
            fill_planes(self.pixels, self._input)
        self._enqueue()
        self._stream.wait()
        return self._outputs
