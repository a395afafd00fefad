"""Import vendor libraries through here: some send usage reports unless that is switched off first."""

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from boxtrail.errors import InputError

_NO_REPORTING = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "1",
}
_BASE_PACKAGES = ("av", "huggingface_hub", "openvino")
_EXTRAS = {  # any other package comes with the extra of its own name, as in ".[tensorrt]"
    "cuda.bindings": "cuda",
    "onnxslim": "export",
    "ray": "cluster",
    "torch": "export",
    "ultralytics": "export",
}
_PUBLISHED_AS = {
    "cuda.bindings": ("cuda-bindings", "cuda-python"),
    "cv2": ("opencv-python-headless", "opencv-python", "opencv-contrib-python"),
    "onnxruntime": ("onnxruntime", "onnxruntime-gpu"),
    "tensorrt": ("tensorrt", "tensorrt-cu13", "tensorrt-cu12"),
    "ultralytics": ("ultralytics-opencv-headless", "ultralytics"),
}


def switch_off_reporting() -> None:
    """Set in the environment, so that subprocesses inherit it."""
    os.environ.update(_NO_REPORTING)


def is_installed(package: str) -> bool:
    parent = package.rpartition(".")[0]
    return (not parent or is_installed(parent)) and find_spec(package) is not None


def builds(package: str) -> dict[str, str]:
    """The installed distributions that provide a package, and their versions. Nothing is imported."""
    from importlib import metadata

    names = _PUBLISHED_AS.get(package, (package,))
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


def version(package: str) -> str | None:
    return next(iter(builds(package).values()), "unknown") if is_installed(package) else None


def folder(package: str) -> Path:
    spec = find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent


def require(package: str, purpose: str) -> None:
    """Say how to get a package that is missing, without paying for its import."""
    if not is_installed(package):
        target = "." if package in _BASE_PACKAGES else f'".[{_EXTRAS.get(package, package)}]"'
        raise InputError(
            f"{purpose} needs {package}, which is not installed. "
            f"In Boxtrail's folder, run: pip install {target}"
        )


def load(module: str, purpose: str) -> Any:
    require(module.partition(".")[0], purpose)
    switch_off_reporting()
    return import_module(module)


def error_line(error: BaseException) -> str:
    """The line of a library's message that names the cause. OpenVINO's begin with a trace of its sources."""
    lines = str(error).strip().split("\n")
    return lines[-1 if lines[0].startswith(("Exception from ", "Check '")) else 0] or type(error).__name__
