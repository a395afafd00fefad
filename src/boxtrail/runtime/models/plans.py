"""Reading, writing and caching TensorRT plans: the compiled models in .engine files."""

import json
import logging
import platform
import re
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from boxtrail import vendors
from boxtrail.cuda import Gpu, driver_cuda_major, find_gpu
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.export.isolation import run_isolated
from boxtrail.export.plan_builder import build_plan, create, last_error, tensorrt
from boxtrail.runtime.models import cache

logger = logging.getLogger(__name__)

BITS = {"fp32": 32, "fp16": 16, "int8": 8}  # how a file's metadata states its precision
_SUFFIXES = (".engine", ".plan", ".trt")
_CACHE_VERSION = 1  # raise it when `build_plan` changes its settings
_LENGTH_BYTES = 4
_MAGIC = b"ftrt"  # NVIDIA does not document it, so it only chooses the error message


@dataclass(frozen=True)
class TensorRtPlan:
    engine: Any  # TensorRT's ICudaEngine
    runtime: Any  # TensorRT's Runtime, which must outlive the engine
    metadata: dict[str, Any]
    inputs: list[str]
    outputs: list[str]


def is_plan(path: str | Path) -> bool:
    return Path(path).suffix.lower() in _SUFFIXES


def pack_plan(plan: bytes, gpu: Gpu, metadata: dict[str, Any]) -> bytes:
    """An .engine file in Ultralytics' format: the length of some JSON, that JSON, and the plan."""
    built = {"for": _target(gpu)} | _fingerprint(plan)
    header = json.dumps(metadata | {"boxtrail": built}).encode()
    return len(header).to_bytes(_LENGTH_BYTES, "little") + header + plan


def _read_plan(path: Path) -> tuple[dict[str, Any], bytes]:
    """The metadata and the plan in an .engine file. A file from trtexec has no metadata."""
    content = path.read_bytes()
    damaged = InputError(f"{path} is cut short or damaged; copy or export it again")
    metadata, end = {}, _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    if content[_LENGTH_BYTES:].startswith(b'{"'):
        try:
            metadata, content = json.loads(content[_LENGTH_BYTES:end]), content[end:]
        except (ValueError, RecursionError) as error:
            raise damaged from error
    expected = _fingerprint(content)
    built = metadata.get("boxtrail", expected)
    if not content or not isinstance(built, dict) or built | expected != built:
        raise damaged
    return metadata, content


def _fingerprint(plan: bytes) -> dict[str, Any]:
    return {"size": len(plan), "crc32": zlib.crc32(plan)}


def load_plan(path: Path, gpu: Gpu) -> TensorRtPlan:
    metadata, plan = _read_plan(path)
    _require_driver()
    trt = tensorrt()
    with gpu.current():
        runtime = create(trt, trt.Runtime)
        engine = runtime.deserialize_cuda_engine(plan)
    if engine is None:
        cause, here = last_error(), _target(gpu)
        if re.search("out ?of ?memory", cause, re.IGNORECASE):  # no InputError: a new build would not help
            raise BoxtrailError(f"cuda:{gpu.index} has too little free memory for {path}")
        if not plan.startswith(_MAGIC):
            raise InputError(f"{path} is not a TensorRT plan. TensorRT says: {cause}")
        fault = "is cut short, or was built for another TensorRT version or GPU"
        if "boxtrail" in metadata:
            fault = f"was built for {metadata['boxtrail'].get('for')}"
        raise InputError(
            f"{path} {fault}, and does not load in {here}; export it again on this machine, "
            f"or pass the .pt or .onnx file. TensorRT says: {cause}"
        )
    names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
    inputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
    loaded = TensorRtPlan(engine, runtime, metadata, inputs, [name for name in names if name not in inputs])
    gpu.release_with(loaded)
    return loaded


def new_context(plan: TensorRtPlan, input_shape: tuple[int, ...]) -> Any:
    """An execution context for that shape of the first input. Call it within `gpu.current()`."""
    context = plan.engine.create_execution_context()
    if context is None:
        raise InputError(f"TensorRT cannot start the plan: {last_error()}")
    if not context.set_input_shape(plan.inputs[0], input_shape):
        raise InputError(
            f"the plan does not take an input of {input_shape}; try another --imgsz: {last_error()}"
        )
    return context


def cached_plan(graph: bytes, batches: range, gpu: Gpu, label: str) -> TensorRtPlan:
    """The plan for a `for_gpu` graph. It is built once for each graph, TensorRT version and GPU."""
    path = cache.entry("plans", graph + ascii((_CACHE_VERSION, batches, _target(gpu))).encode(), ".engine")
    return cache.load_or_build(
        path, partial(load_plan, gpu=gpu), lambda: pack_plan(build(graph, batches, gpu, label), gpu, {})
    )


def build(graph: bytes, batches: range, gpu: Gpu, label: str) -> bytes:
    """Build a plan in a subprocess, which Ctrl-C can end and which gives its gigabytes of memory back."""
    _require_driver()
    timings_path = cache.entry("plans", _target(gpu), ".timings")
    logger.info("building a plan of %s for %s; this can take minutes", label, _target(gpu))
    task = partial(_build_on, gpu, graph, batches, cache.read(timings_path))
    plan, timings = run_isolated(task, f"building a TensorRT plan of {label}")
    cache.try_write(timings_path, timings)
    return plan


def _build_on(gpu: Gpu, graph: bytes, batches: range, timings: bytes) -> tuple[bytes, bytes]:
    with find_gpu(gpu.index).current():  # this process has yet to start the driver
        return build_plan(tensorrt(), graph, batches, timings)


def _require_driver() -> None:
    """Pip installs the TensorRT for the newest CUDA whatever the driver, and TensorRT may then crash."""
    builds = [int(name[-2:]) for name in vendors.builds("tensorrt") if "-cu" in name]
    if builds and (driver := driver_cuda_major()) < min(builds):
        raise InputError(
            f"this TensorRT is built for CUDA {min(builds)}, and the NVIDIA driver runs only CUDA {driver}; "
            "update the driver, or install TensorRT for that CUDA (see docs/gpu.md)"
        )


def _target(gpu: Gpu) -> str:
    return f"TensorRT {tensorrt().__version__} on {gpu} under {platform.system()}"
