"""Refusing the kinds of Ultralytics model that are not YOLO detectors."""

from pathlib import Path

from boxtrail.errors import InputError

_KINDS = {
    "classify": "a classification",
    "obb": "an oriented-box (OBB)",
    "pose": "a pose",
    "segment": "a segmentation",
    "semantic": "a semantic segmentation",
}


def require_yolo_detector(model: Path, task: str, head: str = "") -> None:
    """`task` and `head` are as Ultralytics names them."""
    if task != "detect" or "RTDETR" in head:
        kind = "an RT-DETR" if task == "detect" else _KINDS.get(task, f"a {task}")
        raise InputError(f"{model} is {kind} model; Boxtrail needs a YOLO detection model")
