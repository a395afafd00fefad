"""The work on a frame that needs no other frame: finding its detections."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

import numpy as np

from boxtrail.boxes import Detections
from boxtrail.names import ClassChoice, ClassNames
from boxtrail.runtime.detection.detector import Detector, place
from boxtrail.runtime.detection.left_out import LeftOut, SampledLeftOut
from boxtrail.runtime.engines import Engine, Session
from boxtrail.runtime.frames.crop import Crop
from boxtrail.runtime.frames.letterbox import Letterbox, Shape, fit
from boxtrail.runtime.frames.pictures import Picture
from boxtrail.runtime.sources import Frame, Source
from boxtrail.trackers import camera_motion


@dataclass(slots=True)
class Found:
    frame: Frame
    detections: Detections
    view: camera_motion.GreyFrame | None  # what camera motion is estimated from
    seconds: dict[str, float]  # by stage


Worker = Callable[[Frame], Found]


@dataclass(frozen=True)
class Finder:
    """How one source's detections are found."""

    names: ClassNames
    letterbox: Letterbox
    has_square_pixels: bool
    left_out: LeftOut
    engine: str | None = None
    device: str | None = None
    precision: str | None = None

    def letterbox_of(self, picture: Picture) -> Letterbox:
        """A picture of another size keeps its proportions, and its boxes go to the first frame's pixels."""
        first = self.letterbox
        if picture.shape == first.frame_shape or first.crop or not self.has_square_pixels:
            return first
        return replace(fit(picture.shape, 1.0, first.input_shape, 1), frame_shape=first.frame_shape)


class Finders(ABC):
    """What the sources of a run share."""

    count: int  # of worker threads
    # A recording knows which frames the detector skipped, and how often it looked.
    skipped: frozenset[int] = frozenset()
    detect_every = 1

    @abstractmethod
    def open(self, source: Source, with_view: bool) -> tuple[Finder, list[Worker]]:
        """With one worker for each thread. Any thread may call it, while other sources are running."""

    def note_end(self) -> None:  # noqa: B027 (a model has nothing to say)
        """Every source was read to its end."""


class ModelFinders(Finders):
    """Sources of one engine and shape share sessions. So a file gets the same boxes as it does alone."""

    def __init__(
        self, detector: Detector, classes: ClassChoice, sources: Sequence[Source], crop: Crop | None = None
    ) -> None:
        self._detector, self._classes, self._crop = detector, classes, crop
        self._sessions: dict[tuple[Engine, Shape], list[Session]] = {}
        self._left_out: dict[tuple[Engine, Letterbox], SampledLeftOut] = {}
        self._lock = threading.Lock()
        if ready := next((source for source in sources if source.state == "live"), None):
            self._letterbox(ready)
        # A live source has one frame at a time to offer, which is done soonest on more cores.
        are_live = all(source.is_live for source in sources)
        self.count = min(detector.concurrency, len(sources)) if are_live else detector.concurrency

    def open(self, source: Source, with_view: bool) -> tuple[Finder, list[Worker]]:
        with self._lock:
            letterbox = self._letterbox(source)
            detector = self._detector.for_source(source, letterbox)
            engine, is_square = detector.engine, source.pixel_aspect == 1
            left_out = self._left_out.setdefault(
                (engine, letterbox), SampledLeftOut(detector, self._classes, letterbox)
            )
            finder = Finder(
                detector.names, letterbox, is_square, left_out, engine.name, engine.device, engine.precision
            )
            shape = letterbox.input_shape
            sessions = self._sessions.get((engine, shape)) or detector.open_sessions(shape, self.count)
            workers: list[Worker] = [partial(self._detect, finder, each, with_view) for each in sessions]
            if (engine, shape) not in self._sessions:  # otherwise other threads are using them
                warm_up(workers, source)
                self._sessions[engine, shape] = sessions
        return finder, workers

    def _letterbox(self, source: Source) -> Letterbox:
        letterbox = self._detector.letterbox(source.shape, source.pixel_aspect, self._crop)
        self._detector.check_engine(source.first, letterbox)
        return letterbox

    def _detect(self, finder: Finder, session: Session, with_view: bool, frame: Frame) -> Found:
        started = perf_counter()
        letterbox = finder.letterbox_of(frame.picture)
        place(frame.picture, letterbox, session.pixels)
        placed = perf_counter()
        output = session.infer()
        inferred = perf_counter()
        detections = self._detector.decode(output, letterbox)
        view = view_of(session.pixels, letterbox, detections) if with_view else None
        seconds = {
            "letterbox": placed - started,
            "inference": inferred - placed,
            "boxes": perf_counter() - inferred,
        }
        return Found(frame, detections, view, seconds)


def view_of(pixels: np.ndarray, letterbox: Letterbox, detections: Detections) -> camera_motion.GreyFrame:
    xyxy = detections.xyxy - letterbox.crop.offset if letterbox.crop else detections.xyxy
    return camera_motion.prepare(letterbox.picture(pixels), xyxy, letterbox.frame_shape[::-1])


def warm_up(workers: Sequence[Worker], source: Source) -> None:
    """The first call loads kernels and sizes buffers."""
    for worker in workers:
        view = worker(Frame(1, 0.0, source.first)).view
    if view is not None:
        camera_motion.estimate(view, view)
