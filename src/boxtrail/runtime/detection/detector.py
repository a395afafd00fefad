"""A model on an engine: pictures in, detections out."""

import copy
import logging
import threading
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from boxtrail import defaults
from boxtrail.boxes import Detections
from boxtrail.errors import InputError
from boxtrail.files import file_version
from boxtrail.host import usable_cores
from boxtrail.jit import kernel
from boxtrail.limits import MAX_BOXES_IN_FRAME
from boxtrail.names import select_classes
from boxtrail.runtime.detection.calibration import Int8Engine, calibrated_engine
from boxtrail.runtime.detection.decoding import (
    HIGHEST_SCORE,
    find_candidates,
    require_sound_scores,
    scale_fractions,
)
from boxtrail.runtime.detection.engine_check import checked_engine
from boxtrail.runtime.detection.nms import suppress
from boxtrail.runtime.engines import Outputs, Session, candidate_engines, check_choice, choose_gpu
from boxtrail.runtime.engines.base import OutputFilter
from boxtrail.runtime.frames.crop import Crop
from boxtrail.runtime.frames.footage import Footage
from boxtrail.runtime.frames.letterbox import PADDING, InputSize, Letterbox, Shape, fit, parse_imgsz
from boxtrail.runtime.frames.pictures import ArrayPicture, Picture
from boxtrail.runtime.models.loading import load_model
from boxtrail.runtime.models.model_file import ModelFile, OutputLayout
from boxtrail.runtime.options import DetectorOptions
from boxtrail.validation import method_takes

logger = logging.getLogger(__name__)

_MIN_PADDED_ROWS = 100  # a shorter list of final boxes is the user's own cap, or is not padded
_MAX_CALIBRATION_FRAMES = 64
_PHANTOM_SCORE = 0.35  # enough to start a track under focus
_SHAPES_KEPT = 16  # each holds a compiled copy of the model


class Detector:
    """Call it with a BGR image for that image's detections. It keeps none of the caller's buffers."""

    @method_takes(DetectorOptions)
    def __init__(self, options: DetectorOptions) -> None:
        engine, precision, nms, nms_iou = options.engine, options.precision, options.nms, options.nms_iou
        check_choice(engine, options.device, precision)
        size = None if options.imgsz is None else parse_imgsz(options.imgsz)
        gpu = choose_gpu(options.model_name, engine, options.device)
        self.model = load_model(options.model_name, gpu)
        self._size = _input_size(self.model, size)
        selection = select_classes(options.classes, self.model.names)
        self.names = selection.names
        self._output_filter = OutputFilter(np.array(sorted(selection.labels), np.int64), options.conf)
        self._labels = np.array(
            [selection.labels[number] for number in self._output_filter.classes], np.int64
        )
        self._nms, self._max_detections = nms, options.max_detections
        self._warnings: set[str] = set()  # each is given once
        # A model that does its own suppression needs ours only for merged classes or other NMS settings.
        has_own_nms = self.model.layout is OutputLayout.FINAL and (nms, nms_iou) == (
            defaults.NMS,
            defaults.NMS_IOU,
        )
        self._nms_iou = 1.0 if has_own_nms and len(self.names) == len(self._labels) else float(nms_iou)
        on_openvino = gpu is None and engine in ("auto", "openvino")
        self._quantises = on_openvino and precision == "int8" != self.model.precision
        self._unchecked_engines = (
            [] if self._quantises else candidate_engines(self.model, engine, precision, gpu)
        )
        self.engine = Int8Engine(self.model) if self._quantises else self._unchecked_engines[0]
        self.ignores_padding = True  # until `check_padding` finds otherwise
        self._is_calibrated = self._are_scores_checked = False
        self._sessions: dict[tuple[Shape, int], list[Session]] = {}
        self._lock = threading.Lock()

    def __call__(self, image: np.ndarray) -> Detections:
        picture = ArrayPicture(image)
        letterbox = self.letterbox(picture.shape)
        with self._lock:
            self.check_engine(picture, letterbox)
            self._calibrate_once(image)
            (session,), _ = self.shared_sessions(letterbox.input_shape, 1)
            return self.decode(infer(session, picture, letterbox), letterbox)

    def with_every_class(self) -> "Detector":
        """A copy that reports a box under each class that it scores in, as mAP needs."""
        twin = copy.copy(self)
        twin._output_filter, twin._sessions = replace(self._output_filter, every_class=True), {}
        return twin

    @property
    def concurrency(self) -> int:
        """How many sessions to run at once, each on its own thread. Read it after `check_engine`."""
        return self.engine.concurrency

    def raw(self, image: np.ndarray) -> np.ndarray:
        """The model's first output for an image, without its batch axis. Slow: it compiles the model."""
        picture = ArrayPicture(image)
        letterbox = self.letterbox(picture.shape)
        self._calibrate_once(image)
        (session,) = self.engine.open(letterbox.input_shape, 1, usable_cores())
        return infer(session, picture, letterbox)[self.model.outputs[0]].copy()

    def input_shape(self, height: int, width: int) -> Shape:
        return self.letterbox((height, width)).input_shape

    def letterbox(self, frame_shape: Shape, pixel_aspect: float = 1.0, crop: Crop | None = None) -> Letterbox:
        return fit(frame_shape, pixel_aspect, self._size, 1 if self.model.shape else self.model.stride, crop)

    def check_engine(self, picture: Picture, letterbox: Letterbox) -> None:
        """Call it before opening sessions: it may replace the engine. Only the first call does anything."""
        if self._unchecked_engines:
            self.engine = checked_engine(self._unchecked_engines, letterboxed(picture, letterbox))
            self._unchecked_engines = []

    def check_padding(self, session: Session) -> None:
        """Focus packs crops between areas of padding, so its model must find nothing in those."""
        session.pixels.fill(PADDING)
        shape = session.pixels.shape[:2]
        self.ignores_padding = not (
            self.decode(session.infer(), fit(shape, 1.0, shape, 1)).scores > _PHANTOM_SCORE
        ).any()
        if not self.ignores_padding:
            logger.info("%s finds objects in a blank picture, so focus is off", self.model.label)

    def calibrate(self, images: Iterable[np.ndarray]) -> None:
        """Calibrate INT8 on these BGR images instead of on the first frame. Other precisions ignore it."""
        if self._quantises:
            with self._lock:
                self._calibrate_on(images)

    def for_footage(self, footage: Footage, letterbox: Letterbox) -> "Detector":
        """The detector for one source: this one, or in INT8 a copy calibrated on that source alone."""
        self.check_engine(footage.first, letterbox)
        if not self._quantises:
            return self
        identity = footage.file and (file_version(footage.file), letterbox)
        frames = (letterboxed(picture, letterbox) for picture in footage.samples())
        fitted = copy.copy(self)
        fitted._use(calibrated_engine(self.model, frames, footage.name, identity))
        return fitted

    def open_sessions(self, shape: Shape, count: int) -> list[Session]:
        """Sessions that share the cores, or the GPU's batches, between them."""
        return self.engine.open(shape, count, max(1, usable_cores() // count), self._output_filter)

    def shared_sessions(self, shape: Shape, count: int) -> tuple[list[Session], bool]:
        """Sessions that every caller with this shape and count shares, and whether they are new."""
        known = self._sessions.pop((shape, count), None)
        sessions = self._sessions[shape, count] = known or self.open_sessions(shape, count)
        if len(self._sessions) > _SHAPES_KEPT:
            del self._sessions[next(iter(self._sessions))]
        return sessions, not known

    def decode(self, outputs: Outputs, letterbox: Letterbox) -> Detections:
        output = outputs[self.model.outputs[0]]
        classes, conf = self._output_filter.classes, self._output_filter.conf
        xyxy, scores, labels = find_candidates(
            output, self.model.layout, classes, self._labels, conf, self._output_filter.every_class
        )
        scale_fractions(xyxy, *letterbox.input_shape)
        across_classes, soft = self._nms == "class-agnostic", self._nms == "soft"
        kept = suppress(xyxy, scores, labels, self._nms_iou, across_classes, soft, conf, self._max_detections)
        # The whole output is read once. After that, only a frame's best score is.
        if not self._are_scores_checked or (len(kept) and scores[kept[0]] > HIGHEST_SCORE):
            require_sound_scores(output, self.model)
            self._are_scores_checked = True
        self._warn_if_full(output, len(kept))
        origin = (letterbox.left, letterbox.top)
        boxes, kept = _to_frame(xyxy, kept, origin, letterbox.scale, letterbox.frame_shape[::-1])
        if letterbox.crop:
            boxes += letterbox.crop.offset
        return Detections(boxes, scores[kept], labels[kept])

    def _warn_if_full(self, output: np.ndarray, kept: int) -> None:
        """Warn when boxes are lost to a cap that the user did not choose."""
        if kept == MAX_BOXES_IN_FRAME:
            self._warn_once(
                f"a frame has reached {kept:,} boxes, the limit, so any weaker ones are lost; "
                "raise --conf, or use --classes or --crop"
            )
        elif (
            self.model.layout is OutputLayout.FINAL
            and _MIN_PADDED_ROWS <= len(output) < self._max_detections
            and output[:, 4].min() > self._output_filter.conf
        ):
            self._warn_once(
                f"{self.model.label} chooses its own boxes, and a frame has filled its list, so any weaker "
                "ones are lost; pass the .pt weights, or export them with a larger max_det"
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning("%s", message)

    def _calibrate_once(self, image: np.ndarray) -> None:
        if self._quantises and not self._is_calibrated:
            self._calibrate_on([image])

    def _calibrate_on(self, images: Iterable[np.ndarray]) -> None:
        frames: list[np.ndarray] = []
        for picture in map(ArrayPicture, islice(images, _MAX_CALIBRATION_FRAMES)):
            shape = frames[0].shape[:2] if frames else self.input_shape(*picture.shape)
            frames.append(letterboxed(picture, fit(picture.shape, 1.0, shape, 1)))
        if not frames:
            raise InputError("there are no images to calibrate on")
        self._use(calibrated_engine(self.model, frames, "the images"))

    def _use(self, engine: Int8Engine) -> None:
        self.engine, self._sessions, self._is_calibrated = engine, {}, True


def infer(session: Session, picture: Picture, letterbox: Letterbox) -> Outputs:
    place(picture, letterbox, session.pixels)
    return session.infer()


def place(picture: Picture, letterbox: Letterbox, pixels: np.ndarray) -> None:
    if letterbox.picture_shape != letterbox.input_shape:
        pixels.fill(PADDING)
    picture.scale_into(pixels, letterbox.top, letterbox.left, letterbox.picture_shape, letterbox.part)


def letterboxed(picture: Picture, letterbox: Letterbox) -> np.ndarray:
    pixels = np.empty((*letterbox.input_shape, 3), np.uint8)
    place(picture, letterbox, pixels)
    return pixels


def _input_size(model: ModelFile, asked: InputSize | None) -> InputSize:
    if model.shape is None:
        return asked or defaults.IMGSZ
    if asked not in (None, model.shape, max(model.shape)):
        height, width = model.shape
        raise InputError(
            f"{model.label} takes only {width}x{height}; leave out --imgsz, or export the model at that size"
        )
    return model.shape


@kernel
def _to_frame(
    xyxy: np.ndarray,
    rows: np.ndarray,
    origin: tuple[int, int],
    scale: tuple[float, float],
    size: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes of `rows` in frame pixels, without any that lie wholly in the padding or are not numbers."""
    boxes = np.empty((len(rows), 4), np.float32)
    count = 0
    for row in rows:
        is_visible = True
        for axis in range(2):
            low = (xyxy[row, axis] - origin[axis]) * scale[axis]
            high = (xyxy[row, axis + 2] - origin[axis]) * scale[axis]
            is_visible &= low < high and high > 0 and low < size[axis]
            boxes[count, axis], boxes[count, axis + 2] = max(low, 0.0), min(high, size[axis])
        rows[count] = row
        count += is_visible
    return boxes[:count], rows[:count]
