"""The public tracker: it checks what it is given, and calls the core."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from boxtrail import defaults
from boxtrail.boxes import Tracks
from boxtrail.errors import InputError
from boxtrail.trackers import core
from boxtrail.trackers.inputs import as_detections, as_motion
from boxtrail.trackers.settings import SETTINGS, load_settings
from boxtrail.trackers.state import SCENE, TRACK

_STILL = np.empty((0, 3))


class Tracker:
    """Follows one source's detections from frame to frame.

    `name` is `trail`, `botsort`, `bytetrack` or a YAML file. `frame_rate` times the updates that come
    without a time.
    """

    def __init__(self, name: str = defaults.TRACKER, frame_rate: float = defaults.FRAME_RATE) -> None:
        if not 0 < frame_rate < math.inf:
            raise InputError(f"frame_rate must be above zero, not {frame_rate}")
        settings = load_settings(name)
        self.compensates_motion = settings.compensates_motion
        self._settings = settings.as_array()
        self._scene = np.zeros(1, SCENE)
        self._scene["period"], self._scene["time"] = 1 / frame_rate, math.nan
        self._track_count = self._scene["track_count"]
        self._tracks = np.zeros(0, TRACK)
        self._step = _compiled_step()

    def update(
        self,
        detections: Any,
        time: float | None = None,
        image: np.ndarray | None = None,
        motion: np.ndarray | None = None,
    ) -> Tracks:
        """Call once for every frame, also when nothing was detected."""
        found = as_detections(detections)
        motion = as_motion(motion) if motion is not None and self.compensates_motion else _STILL
        needed = self._track_count[0] + len(found)
        if needed > len(self._tracks):
            self._tracks = np.resize(self._tracks, 2 * needed)
        time = math.nan if time is None else float(time)
        return Tracks(
            *self._step(
                self._tracks,
                self._scene,
                self._settings,
                found.xyxy,
                found.scores,
                found.classes,
                time,
                motion,
            )
        )


@cache
def _compiled_step() -> Callable[..., tuple]:
    """The kernel's one signature, called directly: Numba's dispatch would cost as much as a small update."""
    records = [numba.from_dtype(dtype)[::1] for dtype in (TRACK, SCENE, SETTINGS)]
    detections = numba.float32[:, ::1], numba.float32[::1], numba.int64[::1]
    return core.step.compile((*records, *detections, numba.float64, numba.float64[:, ::1]))  # type: ignore[attr-defined]
