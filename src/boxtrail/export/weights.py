"""Ultralytics checkpoints. Everything here imports torch, so call it through `isolation.run_isolated`."""

import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from boxtrail import vendors
from boxtrail.errors import InputError


def load_weights(weights: Path) -> Any:
    """A detection checkpoint as an `ultralytics.YOLO`, loaded without running pickled code."""
    ultralytics = vendors.load("ultralytics", "loading a .pt file")
    if not vendors.load("ultralytics.nn.tasks", "loading a .pt file")._SafeLoad.restricted():
        raise InputError(f"{weights} cannot be loaded safely with this torch; install torch 2.9 or later")
    if not zipfile.is_zipfile(weights):
        raise InputError(f"{weights} is not a PyTorch checkpoint, or it is cut short")
    # Ultralytics reads meaning into a file's name, strips quotes from it, and exports beside it.
    copy = shutil.copyfile(weights, Path(tempfile.mkdtemp(dir=Path.cwd()), "weights.pt"))
    try:
        model = ultralytics.YOLO(copy)
    except Exception as error:
        raise InputError(f"{weights} {_why_unloadable(copy, error)}") from error
    if model.task != "detect":
        raise InputError(f"{weights} is a {model.task} model; Boxtrail needs a detection model")
    return model


def _why_unloadable(weights: Path, error: Exception) -> str:
    return f"is not an Ultralytics checkpoint: {str(error).splitlines()[0]}"


def export_onnx(weights: Path, shape: tuple[int, int], *, dynamic: bool) -> bytes:
    """An FP32 ONNX model with the raw head and the class names. `shape` is height, width."""
    model = load_weights(weights)
    return Path(model.export(format="onnx", imgsz=shape, dynamic=dynamic, device="cpu")).read_bytes()
