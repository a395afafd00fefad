"""Finding the detections in one source's frames, on the worker threads."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from boxtrail.boxes import Detections
from boxtrail.formats.tables import FocusNote
from boxtrail.names import ClassNames
from boxtrail.runtime.detection.detector import Detector, place
from boxtrail.runtime.engines import Engine, Session
from boxtrail.runtime.focus.looks import Mosaic
from boxtrail.runtime.frames.crop import Crop
from boxtrail.runtime.frames.footage import Footage
from boxtrail.runtime.frames.letterbox import Letterbox, Shape, fit
from boxtrail.runtime.frames.pictures import Picture
from boxtrail.runtime.models.model_file import OutputLayout
from boxtrail.trackers import camera_motion

_SMALLEST_INPUT = 96  # a side, in pixels; a smaller input holds too little around an object


@dataclass(slots=True)
class FrameDetections:
    detections: Detections
    grey: camera_motion.GreyFrame | None  # what camera motion is estimated from
    seconds: dict[str, float]  # by stage
    pixels: int = 0  # that went through the model


class FrameDetector(ABC):
    """A model, or a recording of one. `with_grey` says whether the tracker needs the camera's motion."""

    engine: Engine | None = None
    # A recording knows which frames were skipped, and how often the detector looked.
    skipped: frozenset[int] = frozenset()
    detect_every = 1
    recorded_focus: FocusNote | None = None

    def __init__(self, names: ClassNames, letterbox: Letterbox, footage: Footage, with_grey: bool) -> None:
        self.names, self.letterbox = names, letterbox
        self._has_square_pixels, self._with_grey = footage.pixel_aspect == 1, with_grey

    @abstractmethod
    def detect(self, number: int, picture: Picture, worker: int) -> FrameDetections:
        """Each worker may call it at any time, for one frame at a time."""

    def check_length(self, last_frame: int) -> None:  # noqa: B027 (a model has nothing to check)
        """The source was read to its end."""

    def has_first_proportions(self, picture: Picture) -> bool:
        return self._letterbox_of(picture).picture_shape == self.letterbox.picture_shape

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

    engine: Engine

    def __init__(
        self,
        detector: Detector,
        footage: Footage,
        crop: Crop | None,
        with_grey: bool,
        workers: int,
        wants_focus: bool = False,
    ) -> None:
        letterbox = detector.letterbox(footage.first.shape, footage.pixel_aspect, crop)
        super().__init__(detector.names, letterbox, footage, with_grey)
        self._detector = detector.for_footage(footage, letterbox)
        self.engine = self._detector.engine
        self._sessions, are_new = self._detector.shared_sessions(letterbox.input_shape, workers)
        if are_new:  # otherwise other threads are using them
            self._warm_up(footage.first, workers)
            if wants_focus:
                self._detector.check_padding(self._sessions[0])
        self.is_focused = wants_focus and self._detector.ignores_padding
        self._with_grey &= not self.is_focused  # the tracking thread then finds the camera's motion
        self.small_shape = _small_shape(self._detector, letterbox.input_shape) if self.is_focused else None
        self._small_sessions: list[Session] = []
        if self.small_shape:
            self._small_sessions, are_new = self._detector.shared_sessions(self.small_shape, workers)
            for session in self._small_sessions if are_new else ():
                session.infer()

    def detect(self, number: int, picture: Picture, worker: int) -> FrameDetections:
        started, session = perf_counter(), self._sessions[worker]
        letterbox = self._letterbox_of(picture)
        place(picture, letterbox, session.pixels)
        return self._infer(session, letterbox, started, self._with_grey)

    def detect_in(self, mosaic: Mosaic, picture: Picture, worker: int) -> FrameDetections:
        """The boxes are in the mosaic's pixels."""
        started = perf_counter()
        session = (self._small_sessions if mosaic.shape == self.small_shape else self._sessions)[worker]
        mosaic.fill(session.pixels, picture)
        return self._infer(session, mosaic.letterbox, started, with_grey=False)

    def _infer(
        self, session: Session, letterbox: Letterbox, started: float, with_grey: bool
    ) -> FrameDetections:
        placed = perf_counter()
        outputs = session.infer()
        inferred = perf_counter()
        detections = self._detector.decode(outputs, letterbox)
        grey = grey_frame(session.pixels, letterbox, detections) if with_grey else None
        seconds = {
            "letterbox": placed - started,
            "inference": inferred - placed,
            "boxes": perf_counter() - inferred,
        }
        return FrameDetections(detections, grey, seconds, math.prod(letterbox.input_shape))


def _small_shape(detector: Detector, full: Shape) -> Shape | None:
    """A second input for focus, for a few crops. On a GPU it would save no time, and split the batches."""
    model = detector.model
    side = model.stride * round(max(full) / 2 / model.stride)
    # A model that chooses its own boxes may need more anchors than a small input has.
    if model.shape or model.layout is OutputLayout.FINAL or detector.engine.gpu:
        return None
    return (side, side) if side >= _SMALLEST_INPUT and side * side < math.prod(full) else None


def grey_frame(pixels: np.ndarray, letterbox: Letterbox, detections: Detections) -> camera_motion.GreyFrame:
    xyxy = detections.xyxy - letterbox.crop.offset if letterbox.crop else detections.xyxy
    return camera_motion.prepare(letterbox.picture(pixels), xyxy, letterbox.frame_shape[::-1])
