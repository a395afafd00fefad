"""Running a detector over a labelled dataset, with the two sets of classes matched by name."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boxtrail import defaults
from boxtrail.boxes import Detections
from boxtrail.errors import InputError
from boxtrail.eval.class_names import has_names, pair_by_name, with_mapped_classes
from boxtrail.eval.metrics.detection_scores import DetectionScores, score_detections
from boxtrail.eval.report.columns import input_text
from boxtrail.formats.images import read_upright
from boxtrail.formats.labels import Dataset, LabelledImage
from boxtrail.names import ClassChoice, ClassNames, select_classes
from boxtrail.runtime.detection.detector import Detector
from boxtrail.runtime.frames.letterbox import Shape, parse_imgsz
from boxtrail.runtime.frames.pictures import resized
from boxtrail.runtime.models.loading import load_model
from boxtrail.runtime.sources.base import evenly
from boxtrail.words import listed

log = logging.getLogger(__name__)

# mAP covers the whole precision-recall curve, so it needs the weakest boxes too. Ultralytics uses the same.
MAP_OPTIONS: dict[str, Any] = {"conf": 0.001, "max_detections": 300}


@dataclass(frozen=True)
class DetectionRun:
    description: dict[str, Any]  # the model, and how it ran
    scores: DetectionScores


@dataclass(frozen=True)
class ClassMatch:
    """The scored classes, and each side's class numbers mapped to positions in `names`."""

    names: list[str]
    of_detections: dict[int, int]
    of_labels: dict[int, int]


def evaluate_detector(
    dataset: Dataset,
    model: str | Path,
    *,
    imgsz: int | str | None = None,
    classes: ClassChoice = None,
    on_image: Callable[[], object] = lambda: None,
    **options: Any,
) -> DetectionRun:
    """Detect in every image and score the boxes. `options` are passed on to `Detector`."""
    file = load_model(model)
    match = match_classes(file.names, classes, dataset)
    size = defaults.IMGSZ if imgsz is None else parse_imgsz(imgsz)
    bounds = file.shape or ((size, size) if isinstance(size, int) else size)  # one shape for any aspect
    if file.shape is None:
        imgsz = f"{bounds[1]}x{bounds[0]}"
    # Classes that the dataset lacks must not use up the detector's limit of boxes.
    chosen = list(match.of_detections) if classes is None and len(match.names) < len(file.names) else classes
    detector = Detector(model, imgsz=imgsz, classes=chosen, **MAP_OPTIONS | options).with_every_class()
    detector.calibrate(read_upright(image.path) for image in evenly(dataset.images))

    def detect(image: LabelledImage) -> Detections:
        pixels = _scaled(read_upright(image.path), bounds)
        found = detector(pixels)
        found.xyxy *= (image.width / pixels.shape[1], image.height / pixels.shape[0]) * 2
        on_image()
        return with_mapped_classes(found, match.of_detections)

    with ThreadPoolExecutor(2) as pool:  # one decodes while the other detects
        detections = list(pool.map(detect, dataset.images))
    images = [with_mapped_classes(image, match.of_labels) for image in dataset.images]
    shape, engine = detector.input_shape(images[0].height, images[0].width), detector.engine
    description = {"model": str(model), "input_shape": shape, "input": input_text(shape)}
    description |= {"engine": engine.name, "device": engine.device, "precision": engine.precision}
    return DetectionRun(description, score_detections(images, detections, match.names))


def _scaled(pixels: np.ndarray, bounds: Shape) -> np.ndarray:
    """Fit an image in `bounds`, rounding up as Ultralytics' `val` does. One pixel can move mAP by 0.01."""
    height, width = pixels.shape[:2]
    gain = min(bounds[0] / height, bounds[1] / width)
    return resized(
        pixels, (min(math.ceil(height * gain), bounds[0]), min(math.ceil(width * gain), bounds[1]))
    )


def match_classes(model_names: ClassNames, classes: ClassChoice, dataset: Dataset) -> ClassMatch:
    selection = select_classes(classes, model_names)
    reported = pair_by_name(dataset.names, model_names, selection)
    if not reported and not (has_names(dataset.names) and has_names(model_names)):
        log.info("the classes are matched by number, since the model or the dataset does not name them")
        reported = {number: label for number, label in selection.labels.items() if number in dataset.names}

    labelled = {number for image in dataset.images for number in image.classes[~image.ignored].tolist()}
    if not labelled:
        raise InputError("the dataset has no labelled objects, so there is nothing to score")
    unknown = [dataset.names[number] for number in sorted(labelled - reported.keys())]
    if len(unknown) == len(labelled):
        raise InputError(
            f"none of the dataset's classes ({listed(unknown)}) is among the detector's "
            f"({listed(selection.names.values())}); pair them with --classes DATASET_NAME=MODEL_NAME"
        )
    if unknown and classes is None:
        log.warning("left out of the scores, because the model has no such class: %s", listed(unknown))

    # Without a list of names, a class that has no objects may still be one that the dataset covers.
    scored = sorted(set(reported.values()) if has_names(dataset.names) else selection.names)
    position = {label: index for index, label in enumerate(scored)}
    of_labels = {number: position[label] for number, label in reported.items()}
    return ClassMatch([selection.names[label] for label in scored], position, of_labels)
