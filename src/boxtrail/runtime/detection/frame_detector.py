"""Finding the detections in one source's frames, on the worker threads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from boxtrail.boxes import Detections
from boxtrail.names import ClassNames
from boxtrail.runtime.detection.detector import Detector, place
from boxtrail.runtime.engines import Engine
from boxtrail.runtime.frames.crop import Crop
from boxtrail.runtime.frames.footage import Footage
from boxtrail.runtime.frames.letterbox import Letterbox, fit
from boxtrail.runtime.frames.pictures import Picture
from boxtrail.trackers import camera_motion


@dataclass(slots=True)
class FrameDetections:
    detections: Detections
    grey: camera_motion.GreyFrame | None  # what camera motion is estimated from
    seconds: dict[str, float]  # by stage


class FrameDetector(ABC):
    """A model, or a recording of one. `with_grey` says whether the tracker needs the camera's motion."""

    engine: Engine | None = None
    # A recording knows which frames were skipped, and how often the detector looked.
    skipped: frozenset[int] = frozenset()
    detect_every = 1

    def __init__(self, names: ClassNames, letterbox: Letterbox, footage: Footage, with_grey: bool) -> None:
        self.names, self.letterbox = names, letterbox
        self._has_square_pixels, self._with_grey = footage.pixel_aspect == 1, with_grey

    @abstractmethod
    def detect(self, number: int, picture: Picture, worker: int) -> FrameDetections:
        """Each worker may call it at any time, for one frame at a time."""

    def check_length(self, last_frame: int) -> None:  # noqa: B027 (a model has nothing to check)
        """The source was read to its end."""

    def _letterbox_of(self, picture: Picture) -> Letterbox:
        """A picture of another size keeps its proportions, and its boxes go to the first frame's pixels."""
        first = self.letterbox
        if picture.shape == first.frame_shape or first.crop or not self._has_square_pixels:
            return first
        return replace(fit(picture.shape, 1.0, first.input_shape, 1), frame_shape=first.frame_shape)

    def _warm_up(self, picture: Picture, workers: int) -> None:
        """The first call loads kernels and sizes buffers."""
        for worker in range(workers):
            grey = self.detect(1, picture, worker).grey
        if grey is not None:
            camera_motion.estimate(grey, grey)


class ModelDetector(FrameDetector):
    """Sources of one engine and shape share its sessions. So a file gets the same boxes as it does alone."""

    def __init__(
        self, detector: Detector, footage: Footage, crop: Crop | None, with_grey: bool, workers: int
    ) -> None:
        letterbox = detector.letterbox(footage.first.shape, footage.pixel_aspect, crop)
        super().__init__(detector.names, letterbox, footage, with_grey)
        self._detector = detector.for_footage(footage, letterbox)
        self.engine = self._detector.engine
        self._sessions, are_new = self._detector.shared_sessions(letterbox.input_shape, workers)
        if are_new:  # otherwise other threads are using them
            self._warm_up(footage.first, workers)

    def detect(self, number: int, picture: Picture, worker: int) -> FrameDetections:
        started, session = perf_counter(), self._sessions[worker]
        letterbox = self._letterbox_of(picture)
        place(picture, letterbox, session.pixels)
        placed = perf_counter()
        outputs = session.infer()
        inferred = perf_counter()
        detections = self._detector.decode(outputs, letterbox)
        grey = grey_frame(session.pixels, letterbox, detections) if self._with_grey else None
        seconds = {
            "letterbox": placed - started,
            "inference": inferred - placed,
            "boxes": perf_counter() - inferred,
        }
        return FrameDetections(detections, grey, seconds)


def grey_frame(pixels: np.ndarray, letterbox: Letterbox, detections: Detections) -> camera_motion.GreyFrame:
    xyxy = detections.xyxy - letterbox.crop.offset if letterbox.crop else detections.xyxy
    return camera_motion.prepare(letterbox.picture(pixels), xyxy, letterbox.frame_shape[::-1])
