"""The work on a frame that needs no other frame: its detections, from a model or from a file."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

from boxtrail.boxes import Detections
from boxtrail.errors import InputError
from boxtrail.formats.tables import NO_CLASS, BoxTable, read_boxes
from boxtrail.names import ClassChoice, ClassNames, Selection, select_classes
from boxtrail.runtime.detector import Detector, letterboxed, place
from boxtrail.runtime.engines import Session
from boxtrail.runtime.letterbox import InputSize, Letterbox, fit
from boxtrail.runtime.sources import Frame, Source
from boxtrail.trackers import camera_motion


@dataclass(slots=True)
class Found:
    frame: Frame
    detections: Detections
    view: camera_motion.View | None
    seconds: dict[str, float]  # by stage


Worker = Callable[[Frame], Found]


class Finder(ABC):
    names: ClassNames
    letterbox: Letterbox
    engine: str | None = None
    precision: str | None = None

    @abstractmethod
    def workers(self, count: int, with_view: bool) -> list[Worker]:
        """One for each thread. A view is what camera motion is estimated from."""

    def _view(self, pixels: np.ndarray, detections: Detections) -> camera_motion.View:
        picture = self.letterbox.picture(pixels)
        return camera_motion.prepare(picture, detections.xyxy, self.letterbox.frame_shape[::-1])


class ModelFinder(Finder):
    def __init__(self, detector: Detector, source: Source) -> None:
        self._detector = detector
        self.names = detector.names
        self.letterbox = detector.letterbox(source.shape, source.pixel_aspect)
        detector.check_engine(source.first, self.letterbox)
        self.engine, self.precision = detector.engine.name, detector.engine.precision

    def workers(self, count: int, with_view: bool) -> list[Worker]:
        sessions = self._detector.open_sessions(self.letterbox.input_shape, count)
        return [partial(self._detect, session, with_view) for session in sessions]

    def _detect(self, session: Session, with_view: bool, frame: Frame) -> Found:
        started = perf_counter()
        place(frame.picture, self.letterbox, session.pixels)
        placed = perf_counter()
        output = session.infer()
        inferred = perf_counter()
        detections = self._detector.decode(output, self.letterbox)
        view = self._view(session.pixels, detections) if with_view else None
        seconds = {
            "letterbox": placed - started,
            "inference": inferred - placed,
            "boxes": perf_counter() - inferred,
        }
        return Found(frame, detections, view, seconds)


class ReplayFinder(Finder):
    def __init__(
        self,
        path: Path,
        source: Source,
        size: InputSize,
        names: ClassNames,
        classes: ClassChoice,
        conf: float,
    ) -> None:
        table = read_boxes(path)
        if len(table) and table.frames[0] == 0:
            raise InputError(f"{table.place(0)}: the frame is 0, but frames count from 1")
        selection = _select(table, table.names or names, classes)
        table.classes = np.maximum(table.classes, 0)
        table = table[(table.scores >= conf) & np.isin(table.classes, list(selection.labels))]
        present, rows = np.unique(table.classes, return_inverse=True)
        labels = np.array([selection.labels[number] for number in present], np.int64)[rows]
        self._frames = table.frames
        self._detections = Detections(table.xyxy.astype(np.float32), table.scores.astype(np.float32), labels)
        self.names = selection.names
        self.letterbox = fit(source.shape, source.pixel_aspect, size, 1)

    def workers(self, count: int, with_view: bool) -> list[Worker]:
        return [partial(self._look_up, with_view)] * count

    def _look_up(self, with_view: bool, frame: Frame) -> Found:
        started = perf_counter()
        detections = self._detections[slice(*self._frames.searchsorted((frame.number, frame.number + 1)))]
        view = None
        if with_view:
            view = self._view(letterboxed(frame.picture, self.letterbox), detections)
        return Found(frame, detections, view, {"boxes": perf_counter() - started})


def _select(table: BoxTable, names: ClassNames, classes: ClassChoice) -> Selection:
    if (table.classes == NO_CLASS).all():
        # Such a file holds one kind of object, so one name can only be what to call it.
        terms = [classes] if isinstance(classes, str | int) else list(classes or ["0"])
        if len(terms) != 1 or "," in str(terms[0]):
            raise InputError(f"{table.path} has no classes to choose among; give --classes one name at most")
        return Selection({0: 0}, ClassNames({0: str(terms[0])}))
    known = {**{number: str(number) for number in np.unique(table.classes.clip(0)).tolist()}, **names}
    try:
        return select_classes(classes, known)
    except InputError as error:
        if names:
            raise
        raise InputError(
            f"{error}; {table.path} has no class names, so pass the --model that made it"
        ) from None
