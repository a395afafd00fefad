"""Which of a source's frames go to the detector, and what a worker thread does with each."""

from dataclasses import dataclass
from queue import SimpleQueue
from time import perf_counter

import numpy as np

from boxtrail.runtime.detection.frame_detector import FrameDetections, FrameDetector
from boxtrail.runtime.sources import Frame, Source
from boxtrail.trackers import camera_motion

_GreySlot = SimpleQueue[camera_motion.GreyFrame | None]  # a worker puts one item in, and another waits for it


@dataclass(slots=True)
class FrameJob:
    source: str  # its name
    frame: Frame
    detector: FrameDetector
    greys: (
        tuple[_GreySlot, _GreySlot] | None
    )  # of the detected frame before, and of this one; None to skip it
    found: FrameDetections | None = None
    motion: np.ndarray | None = None  # the camera's, since that frame

    def run(self, worker: int) -> None:
        """All that needs no tracker."""
        if self.greys is None:
            return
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

    def job(self, frame: Frame) -> FrameJob:
        is_due = self._skips_left <= 0 or frame.time - self._detected_at > self._outage_after
        if not is_due or frame.number in self._detector.skipped:
            self._skips_left -= 1
            return FrameJob(self._name, frame, self._detector, None)
        self._skips_left, self._detected_at = self._every - 1, frame.time
        previous, self._grey = self._grey, SimpleQueue()
        return FrameJob(self._name, frame, self._detector, (previous, self._grey))
