"""Which of a source's frames go to the detector, and what a worker thread does with each."""

from collections.abc import Iterator
from dataclasses import dataclass
from queue import SimpleQueue
from time import perf_counter
from typing import Protocol

import numpy as np

from boxtrail.boxes import Detections, Tracks
from boxtrail.runtime.detection.frame_detector import FrameDetections, FrameDetector
from boxtrail.runtime.sources import Frame, Source
from boxtrail.trackers import camera_motion

_GreySlot = SimpleQueue[camera_motion.GreyFrame | None]  # a worker puts one item in, and another waits for it


class Job:
    __slots__ = ()

    @property
    def has_work(self) -> bool:
        """Whether it needs a worker."""
        return True

    def run(self, worker: int) -> None:
        raise NotImplementedError


class PlannedLook(Protocol):
    """A look under focus, as the tracking thread sees it."""

    def merged(self) -> FrameDetections: ...

    def report(self, detections: Detections, tracks: Tracks) -> None:
        """What the tracker made of it. Later plans wait for this."""


@dataclass(slots=True)
class FrameJob(Job):
    source: str  # its name
    frame: Frame
    detector: FrameDetector
    greys: (
        tuple[_GreySlot, _GreySlot] | None
    )  # of the detected frame before, and of this one; None to skip it
    found: FrameDetections | None = None
    motion: np.ndarray | None = None  # the camera's, since that frame
    look: PlannedLook | None = None  # under focus, in place of this job's own work
    planning: float = 0.0  # seconds

    @property
    def has_work(self) -> bool:
        return self.greys is not None

    def run(self, worker: int) -> None:
        """All that needs no tracker."""
        assert self.greys
        grey, (previous_slot, own_slot) = None, self.greys
        try:
            found = self.found = self.detector.detect(self.frame.number, self.frame.picture, worker)
            grey = found.grey
        finally:
            own_slot.put(grey)
        # Jobs are taken in order, so the frame before is done or under way.
        if grey is not None and (previous := previous_slot.get()) is not None:
            started = perf_counter()
            motion, crop = camera_motion.estimate(previous, grey), self.detector.letterbox.crop
            self.motion = crop.motion_in_frame(motion) if crop and motion is not None else motion
            found.seconds["motion"] = perf_counter() - started


class JobMaker:
    """Takes one source's frames in order, on the thread that hands out the jobs."""

    def __init__(self, name: str, source: Source, detector: FrameDetector, detect_every: int) -> None:
        self._name, self._detector, self._every = name, detector, detect_every
        self._outage_after = 2 * detect_every / source.frame_rate if source.is_live else float("inf")
        self._skips_left, self._detected_at = 0, 0.0
        self._grey: _GreySlot = SimpleQueue()
        self._grey.put(None)

    def jobs(self, frame: Frame, lateness: float = 0.0) -> Iterator[Job | None]:
        """The frame's own job comes last. `lateness` is the seconds that a live frame has waited."""
        yield self._job(frame)

    def wake(self) -> None:
        """Make `jobs` yield None, if it is waiting for the tracking thread."""

    def _job(self, frame: Frame) -> FrameJob:
        is_due = self._skips_left <= 0 or frame.time - self._detected_at > self._outage_after
        if not is_due or frame.number in self._detector.skipped:
            self._skips_left -= 1
            return FrameJob(self._name, frame, self._detector, None)
        self._skips_left, self._detected_at = self._every - 1, frame.time
        previous, self._grey = self._grey, SimpleQueue()
        return FrameJob(self._name, frame, self._detector, (previous, self._grey))
