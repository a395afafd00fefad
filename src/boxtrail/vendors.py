"""The one door to vendor libraries, which report home unless told otherwise before their import."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from boxtrail.errors import InputError

_NO_REPORTING = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "1",
}
_EXTRAS = {"onnxruntime": "onnxruntime", "onnxslim": "export", "torch": "export", "ultralytics": "export"}
_PUBLISHED_AS = {
    "cv2": ("opencv-python-headless", "opencv-python", "opencv-contrib-python"),
    "onnxruntime": ("onnxruntime", "onnxruntime-gpu"),
    "ultralytics": ("ultralytics-opencv-headless", "ultralytics"),
}


def switch_off_reporting() -> None:
    """Set in the environment, so that subprocesses inherit it."""
    os.environ.update(_NO_REPORTING)


def is_installed(package: str) -> bool:
    return find_spec(package) is not None


def version(package: str) -> str | None:
    """None if it is not installed. Read without importing it."""
    from importlib import metadata

    if not is_installed(package):
        return None
    names = _PUBLISHED_AS.get(package, (package,))
    found = (each for name in names for each in metadata.distributions(name=name))
    return next((each.version for each in found), "unknown")


def require(package: str, purpose: str) -> None:
    """Say how to get a package that is missing, without paying for its import."""
    if not is_installed(package):
        target = f'".[{_EXTRAS[package]}]"' if package in _EXTRAS else "."
        raise InputError(
            f"{purpose} needs {package}, which is not installed. "
            f"In Boxtrail's folder, run: pip install {target}"
        )


def load(module: str, purpose: str) -> Any:
    require(module.partition(".")[0], purpose)
    switch_off_reporting()
    return import_module(module)
