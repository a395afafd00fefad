"""Inference engines behind one interface. Each imports its vendor only when it is used."""

import re
from collections import UserDict
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from boxtrail.cuda import Gpu, find_gpu
from boxtrail.errors import InputError
from boxtrail.runtime.engines.base import Engine, Outputs, Session
from boxtrail.runtime.models.model_file import ModelFile
from boxtrail.runtime.models.plans import is_plan

__all__ = ["Engine", "Outputs", "Session"]


class _LazyClasses(UserDict[str, Any]):
    """Engine classes by name, each imported on first use: those for GPUs import the slow `onnx`."""

    def __getitem__(self, name: str) -> type[Engine]:
        found = self.data[name]
        return resolve_name(f"{__name__}.{found}") if isinstance(found, str) else found


ENGINES = _LazyClasses(
    openvino="open_vino:OpenVinoEngine",
    onnxruntime="onnx_runtime:OnnxRuntimeEngine",
    torch="py_torch:TorchEngine",
)
# In the order in which `auto` tries them.
GPU_ENGINES = _LazyClasses(
    tensorrt="tensor_rt:TensorRtEngine",
    torch="py_torch:TorchEngine",
    onnxruntime="onnx_runtime_cuda:OnnxRuntimeCudaEngine",
)
PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")


def check_choice(engine: str, device: str | int, precision: str) -> None:
    if engine != "auto" and engine not in ENGINES | GPU_ENGINES:
        raise InputError(
            f"there is no engine {engine!r}; choose from auto, {', '.join(ENGINES | GPU_ENGINES)}"
        )
    on_gpu = _gpu_index(device) is not None
    if engine != "auto" and device != "auto" and engine not in (GPU_ENGINES if on_gpu else ENGINES):
        raise InputError(f"{engine} does not run on {device}; pass --device {'cpu' if on_gpu else 'cuda'}")
    if precision not in PRECISIONS:
        raise InputError(f"there is no precision {precision!r}; choose from {', '.join(PRECISIONS)}")


def _gpu_index(device: str | int) -> int | None:
    if device in ("auto", "cpu"):
        return None
    if not (match := re.fullmatch(r"cuda|(?:cuda:)?([0-9]{1,4})", str(device))):  # Ultralytics takes a number
        raise InputError(f"there is no device {device!r}; choose auto, cpu, cuda or cuda:N")
    return int(match[1] or 0)


def choose_gpu(model: str | Path, engine: str, device: str | int) -> Gpu | None:
    index = wanted_gpu(model, engine, device)
    return None if index is None else find_gpu(index)


def wanted_gpu(model: str | Path, engine: str, device: str | int) -> int | None:
    """The GPU's index, or None for the CPU. `auto` is the CPU unless the model or the engine needs a GPU."""
    if is_plan(model) and (device == "cpu" or engine not in ("auto", "tensorrt")):
        raise InputError(f"{model} is a TensorRT plan, so it runs only with --engine tensorrt --device cuda")
    index, needs_gpu = _gpu_index(device), engine in GPU_ENGINES and engine not in ENGINES
    return (index or 0) if index is not None or is_plan(model) or needs_gpu else None


def open_engine(model: ModelFile, engine: str, precision: str, gpu: Gpu | None = None) -> Engine:
    return (GPU_ENGINES if gpu else ENGINES)[engine](model, precision, gpu)


def candidate_engines(model: ModelFile, engine: str, precision: str, gpu: Gpu | None) -> list[Engine]:
    """The installed engines that fit these options, in the order in which to try them."""
    names = [engine]
    if engine == "auto":
        names = ["tensorrt"] if model.plan else list(GPU_ENGINES) if gpu else ["openvino"]
    engines, refusals = [], []
    for name in names:
        try:
            engines.append(open_engine(model, name, precision, gpu))
        except InputError as refusal:
            refusals.append(str(refusal))
            continue
        if precision == "auto" and engines[-1].precision != "fp32":
            with suppress(InputError):  # not offered for this file
                engines.append(open_engine(model, name, "fp32", gpu))
    if not engines:
        raise InputError("; ".join(refusals))
    return engines
