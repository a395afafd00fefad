"""Pairing the classes of labels with those of a model, for tracks and detections alike."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from boxtrail.formats.tables import NO_CLASS
from boxtrail.names import ClassNames, Selection

if TYPE_CHECKING:
    from boxtrail.boxes import Detections
    from boxtrail.formats.labels import LabelledImage

_VOC_SPELLINGS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}

Boxes = TypeVar("Boxes", "Detections", "LabelledImage")


def has_names(names: ClassNames) -> bool:
    """False if every class goes by its number, as in a MOTChallenge file with no labels.txt."""
    return any(name != str(number) for number, name in names.items())


def normalised_name(name: str) -> str:
    """The same for `Traffic_Light` and `traffic light`, and for an accent however it is encoded."""
    letters = re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())
    return _VOC_SPELLINGS.get(letters, letters)


def pair_by_name(labelled: ClassNames, predicted: ClassNames, selection: Selection) -> dict[int, int]:
    """Map each labelled class to the reported class of the same name. `selection` is from `predicted`."""
    known = [(predicted[number], label) for number, label in selection.labels.items()]
    known += [(name, label) for label, name in selection.names.items()]
    # An exact name wins even if it was not chosen: a model of letters has both "A" and "a".
    exact = dict.fromkeys(predicted.values(), NO_CLASS) | dict(known)
    loose = {normalised_name(name): label for name, label in known}
    labels = {
        number: exact.get(name, loose.get(normalised_name(name), NO_CLASS))
        for number, name in labelled.items()
    }
    return {number: label for number, label in labels.items() if label != NO_CLASS}


def map_classes(classes: np.ndarray, numbers: Mapping[int, int]) -> np.ndarray:
    """Look up each class in `numbers`. One that is not there becomes NO_CLASS."""
    distinct, places = np.unique(classes, return_inverse=True)
    return np.array([numbers.get(number, NO_CLASS) for number in distinct.tolist()], np.int64)[places]


def with_mapped_classes(boxes: Boxes, numbers: Mapping[int, int]) -> Boxes:
    """The boxes with their classes looked up in `numbers`. Boxes of other classes are dropped."""
    classes = map_classes(boxes.classes, numbers)
    return replace(boxes, classes=classes)[classes != NO_CLASS]
