"""Detections from a file, in place of a model's."""

import logging
from pathlib import Path
from time import perf_counter

import numpy as np

from boxtrail import defaults
from boxtrail.boxes import Detections
from boxtrail.errors import InputError
from boxtrail.formats.tables import NO_CLASS, BoxTable, read_boxes
from boxtrail.names import ClassChoice, ClassNames, Selection, parse_classes, select_classes
from boxtrail.runtime.detection.detector import letterboxed
from boxtrail.runtime.detection.frame_detector import FrameDetections, FrameDetector, grey_frame
from boxtrail.runtime.frames.crop import Crop
from boxtrail.runtime.frames.footage import Footage
from boxtrail.runtime.frames.letterbox import fit, parse_imgsz
from boxtrail.runtime.frames.pictures import Picture
from boxtrail.runtime.models.loading import load_model
from boxtrail.runtime.options import SourceOptions

logger = logging.getLogger(__name__)


class RecordedDetector(FrameDetector):
    def __init__(self, path: Path, options: SourceOptions, footage: Footage, with_grey: bool) -> None:
        model_file = load_model(options.model) if options.model else None
        # The camera's motion is estimated at the size that the detector saw.
        size = (model_file and model_file.shape) or parse_imgsz(options.imgsz or defaults.IMGSZ)
        table = read_boxes(path)
        if len(table) and table.frames[0] == 0:
            raise InputError(f"{table.place(0)}: the frame is 0, but frames count from 1")
        self.skipped, self.recorded_focus = table.skipped, table.focus
        self.detect_every = 1 if table.focus else _detect_every(table)
        model_names = model_file.names if model_file else ClassNames()
        selection = _select(table, model_names, options.classes)
        letterbox = fit(footage.first.shape, footage.pixel_aspect, size, 1, Crop.read(options.crop))
        super().__init__(selection.names, letterbox, footage, with_grey and not table.focus)
        self._path, self._last_recorded = path, table.last_frame
        table.classes = np.maximum(table.classes, 0)
        table = table[(table.scores >= options.conf) & np.isin(table.classes, list(selection.labels))]
        table.check_crowding()
        present, rows = np.unique(table.classes, return_inverse=True)
        labels = np.array([selection.labels[number] for number in present], np.int64)[rows]
        self._frames = table.frames
        self._detections = Detections(table.xyxy.astype(np.float32), table.scores.astype(np.float32), labels)
        self._warm_up(footage.first, 1)

    def detect(self, number: int, picture: Picture, worker: int) -> FrameDetections:
        started, grey = perf_counter(), None
        detections = self._detections[slice(*self._frames.searchsorted((number, number + 1)))]
        if self._with_grey:
            letterbox = self._letterbox_of(picture)
            grey = grey_frame(letterboxed(picture, letterbox), letterbox, detections)
        return FrameDetections(detections, grey, {"boxes": perf_counter() - started})

    def check_length(self, last_frame: int) -> None:
        if self._last_recorded > last_frame:
            logger.warning(
                "%s goes on to frame %d, past the video's end; is it another video's?",
                self._path,
                self._last_recorded,
            )


def _detect_every(table: BoxTable) -> int:
    """The recorded run's option: the shortest step from one detected frame to the next."""
    skipped = np.array(list(table.skipped), np.int64)
    detected = np.setdiff1d(np.concatenate([table.frames, skipped - 1, skipped + 1]), skipped)
    detected = detected[detected < max(table.skipped, default=0)]
    if not (len(detected) and np.isin(detected + 1, skipped).all()) or table.last_frame > skipped.max() + 1:
        return 1
    return int(np.diff(detected).min() if len(detected) > 1 else 1 + len(skipped))


def _select(table: BoxTable, model_names: ClassNames, classes: ClassChoice) -> Selection:
    if not len(table):
        return Selection({}, ClassNames())
    if (table.classes == NO_CLASS).all():
        # Such a file holds one kind of object, so one name can only be what to call it.
        (new_name, members), *others = parse_classes(classes) or [("", [0])]
        if others:
            raise InputError(f"{table.path} has no classes to choose among; give --classes one name at most")
        return Selection({0: 0}, ClassNames({0: new_name or str(members[0])}))
    known = {number: str(number) for number in np.unique(table.classes.clip(0)).tolist()}
    if table.names:
        selection = select_classes(classes, known | table.names, allow_missing=True)
        for name in selection.missing:
            logger.warning("%s has no boxes of the class %r", table.path, name)
        return selection
    try:
        return select_classes(classes, known | model_names)
    except InputError as error:
        if model_names:
            raise
        raise InputError(
            f"{error}; {table.path} has no class names, so pass the --model that made it"
        ) from None
