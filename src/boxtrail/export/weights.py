"""Ultralytics checkpoints. Everything here imports torch, so call it through `isolation.run_isolated`."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boxtrail import defaults, vendors
from boxtrail.errors import InputError
from boxtrail.export.planes import CHANNELS
from boxtrail.export.stand_ins import STAND_INS
from boxtrail.export.tasks import require_yolo_detector

_PURPOSE = "a .pt model"


def import_exporters() -> None:
    for module in ("ultralytics.engine.exporter", "onnxslim"):
        vendors.load(module, _PURPOSE)


def load_weights(weights: Path, *, may_be_grey: bool = False) -> Any:
    """A detection checkpoint as an `ultralytics.YOLO`, loaded without running pickled code."""
    ultralytics = vendors.load("ultralytics", _PURPOSE)
    if not vendors.load("ultralytics.nn.tasks", _PURPOSE)._SafeLoad.restricted():
        raise InputError(f"{weights} cannot be loaded safely with this torch; install torch 2.9 or later")
    if not zipfile.is_zipfile(weights):
        raise InputError(f"{weights} is not a PyTorch checkpoint, or it is cut short")
    # Ultralytics reads meaning into a file's name, strips quotes from it, and exports beside it.
    copy = shutil.copyfile(weights, Path(tempfile.mkdtemp(dir=Path.cwd()), "weights.pt"))
    _allow_old_checkpoints()
    try:
        model = ultralytics.YOLO(copy)
    except Exception as error:
        raise InputError(f"{weights} {_why_unloadable(copy, error)}") from error
    require_yolo_detector(weights, model.task, type(model.model.model[-1]).__name__)
    if (channels := model.model.yaml.get("channels", 3)) not in CHANNELS:
        raise InputError(f"{weights} takes images of {channels} channels; Boxtrail needs 1 or 3")
    if channels == 1 and not may_be_grey:
        raise InputError(f"{weights} takes grey images; Boxtrail trains only colour models")
    return model


def _allow_old_checkpoints() -> None:
    """They hold names that Ultralytics' own list lacks. Those of mid-2023 hold their loss, at an old path."""
    allowed = dict(STAND_INS)
    moved = [("loss", "v8DetectionLoss"), ("loss", "BboxLoss"), ("tal", "TaskAlignedAssigner")]
    for module, name in moved:
        found = getattr(vendors.load(f"ultralytics.utils.{module}", _PURPOSE), name)
        allowed[f"ultralytics.yolo.utils.{module}.{name}"] = found
    serialization = vendors.load("torch", _PURPOSE).serialization
    serialization.add_safe_globals([(value, path) for path, value in allowed.items()])


def _why_unloadable(weights: Path, error: Exception) -> str:
    serialization = vendors.load("torch", _PURPOSE).serialization
    with suppress(Exception):
        # After the attempt, Ultralytics' own classes are no longer listed here.
        if foreign := sorted(serialization.get_unsafe_globals_in_checkpoint(weights)):
            return (
                f"needs code from outside Ultralytics' models ({foreign[0]}), which Boxtrail does not run; "
                "if you trust the file, export it to ONNX with the program that trained it"
            )
    if "TorchScript" in str(error):
        return "is a TorchScript file; pass the weights that it was made from"
    return "is not a checkpoint that Ultralytics saved: it is damaged, or holds no model"


def export_onnx(weights: Path) -> bytes:
    """A dynamic FP32 ONNX model with the raw head and the class names."""
    return _export(load_weights(weights, may_be_grey=True), (defaults.IMGSZ, defaults.IMGSZ), dynamic=True)


def export_untrained(architecture: str) -> bytes:
    """As `export_onnx`, with seeded random weights. It finds nothing."""
    torch = vendors.load("torch", _PURPOSE)
    torch.manual_seed(0)
    model = vendors.load("ultralytics", _PURPOSE).YOLO(f"{architecture}.yaml")
    # Without statistics from data, activations shrink layer by layer to denormals, which distort timings.
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.model.train()(torch.rand(2, 3, defaults.IMGSZ, defaults.IMGSZ))
    for branch in model.model.model[-1].cv3:  # random class scores would be hundreds of boxes a frame
        branch[-1].weight.data *= 1e-9
    return _export(model, (defaults.IMGSZ, defaults.IMGSZ), dynamic=True)


@dataclass(frozen=True)
class ExportedModel:
    graph: bytes  # FP32 ONNX
    shape: tuple[int, int]  # height and width, rounded up to the model's stride
    raw_outputs: list[np.ndarray]  # of the source model, per frame
    detections: list[np.ndarray]  # per frame, rows of x1, y1, x2, y2, score, class


def export_and_predict(
    weights: Path,
    shape: tuple[int, int],
    frames: Sequence[np.ndarray],
    *,
    dynamic: bool,
    any_batch: bool = False,
) -> ExportedModel:
    """The export, and what Ultralytics itself makes of the BGR `frames`, preprocessing included.

    `any_batch` gives a dynamic graph too, but predicts at the fixed shape.
    """
    model = load_weights(weights, may_be_grey=True)
    stride = int(model.model.stride.max())
    height, width = (math.ceil(side / stride) * stride for side in shape)
    graph = _export(model, (height, width), dynamic=dynamic or any_batch)
    size = max(height, width) if dynamic else (height, width)
    settings = {"imgsz": size, "rect": dynamic, "conf": defaults.CONF, "iou": defaults.NMS_IOU}
    raw_outputs, detections = [], []
    for frame in frames:
        (result,) = model.predict(frame, device="cpu", max_det=defaults.MAX_DETECTIONS, **settings)
        detections.append(result.boxes.data.numpy())
        planes = model.predictor.preprocess([result.orig_img])  # which is grey for a grey model
        raw_outputs.append(model.predictor.inference(planes)[0][0].numpy())
    return ExportedModel(graph, (height, width), raw_outputs, detections)


def _export(model: Any, shape: tuple[int, int], *, dynamic: bool) -> bytes:
    return Path(model.export(format="onnx", imgsz=shape, dynamic=dynamic, device="cpu")).read_bytes()
