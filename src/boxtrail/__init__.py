"""Boxtrail: a real-time streaming tracker for YOLOv8 models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from boxtrail.errors import BoxtrailError, DamagedSourceError, InputError

if TYPE_CHECKING:
    from boxtrail.boxes import Detections, Tracks
    from boxtrail.runtime.archive import track_archive
    from boxtrail.runtime.counting import count
    from boxtrail.runtime.detector import Detector
    from boxtrail.runtime.run import Result, track
    from boxtrail.trackers.counter import Counter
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
    "Counter": "trackers.counter",
    "Detections": "boxes",
    "Detector": "runtime.detector",
    "Result": "runtime.run",
    "Tracker": "trackers.tracker",
    "Tracks": "boxes",
    "count": "runtime.counting",
    "track": "runtime.run",
    "track_archive": "runtime.archive",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'boxtrail' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"boxtrail.{_HOMES[name]}"), name)
    return globals()[name]
