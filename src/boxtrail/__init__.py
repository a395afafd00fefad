"""Boxtrail: a real-time streaming tracker for YOLOv8 models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from boxtrail.errors import BoxtrailError, DamagedSourceError, InputError

if TYPE_CHECKING:
    from boxtrail.boxes import Detections, Tracks
    from boxtrail.counting.counter import Counter
    from boxtrail.counting.saved import count
    from boxtrail.runtime.archive.run import track_archive
    from boxtrail.runtime.detection.detector import Detector
    from boxtrail.runtime.pipeline.result import Result
    from boxtrail.runtime.pipeline.starting import track
    from boxtrail.trackers.tracker import Tracker

__all__ = [
    "BoxtrailError",
    "Counter",
    "DamagedSourceError",
    "Detections",
    "Detector",
    "InputError",
    "Result",
    "Tracker",
    "Tracks",
    "count",
    "track",
    "track_archive",
]

# Imported on first use, so that `boxtrail --help` does not wait for Numba and OpenCV.
_HOMES = {
    "Counter": "counting.counter",
    "Detections": "boxes",
    "Detector": "runtime.detection.detector",
    "Result": "runtime.pipeline.result",
    "Tracker": "trackers.tracker",
    "Tracks": "boxes",
    "count": "counting.saved",
    "track": "runtime.pipeline.starting",
    "track_archive": "runtime.archive.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'boxtrail' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"boxtrail.{_HOMES[name]}"), name)
    return globals()[name]
