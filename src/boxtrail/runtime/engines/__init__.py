"""Inference engines behind one interface. Each imports its vendor only when it is used."""

from boxtrail.errors import InputError
from boxtrail.runtime.engines.base import Engine, Session
from boxtrail.runtime.engines.onnx_runtime import OnnxRuntimeEngine
from boxtrail.runtime.engines.open_vino import OpenVinoEngine
from boxtrail.runtime.model_file import ModelFile

__all__ = ["ENGINES", "Engine", "Session", "check_choice", "open_engine"]

ENGINES: dict[str, type[Engine]] = {"openvino": OpenVinoEngine, "onnxruntime": OnnxRuntimeEngine}
PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")


def check_choice(engine: str, device: str, precision: str) -> None:
    if engine != "auto" and engine not in ENGINES:
        raise InputError(f"there is no engine {engine!r}; choose auto, {' or '.join(ENGINES)}")
    if device not in ("auto", "cpu"):
        raise InputError(f"no engine runs on the device {device!r}; use --device cpu")
    if precision not in PRECISIONS:
        raise InputError(f"there is no precision {precision!r}; choose from {', '.join(PRECISIONS)}")


def open_engine(model: ModelFile, engine: str, precision: str) -> Engine:
    return ENGINES["openvino" if engine == "auto" else engine](model, precision)
