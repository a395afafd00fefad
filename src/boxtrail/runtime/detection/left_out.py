"""Strong detections of the classes that `--classes` left out: a car taken for a truck lowers a count."""

import random
from collections import Counter
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from boxtrail import defaults
from boxtrail.formats.tables import BoxTable
from boxtrail.host import usable_cores
from boxtrail.names import ClassChoice, ClassNames, Selection, select_classes
from boxtrail.runtime.detection.decoding import find_candidates
from boxtrail.runtime.detection.detector import Detector, letterboxed
from boxtrail.runtime.detection.nms import suppress
from boxtrail.runtime.frames.letterbox import Letterbox
from boxtrail.runtime.frames.pictures import Picture

STRONG = 0.5
_MOST_SAMPLES = 24
_SLOW_START = 96  # or the first frames would all be scaled, only to be replaced
_CLASSES_LISTED = 5


class LeftOut(Protocol):
    def watch(self, picture: Picture) -> None:
        """Call it for every frame."""

    def hint(self) -> str | None: ...


class RecordedLeftOut:
    def __init__(self, table: BoxTable, selection: Selection, names: Mapping[int, str]) -> None:
        is_left_out = (table.scores >= STRONG) & ~np.isin(table.classes.clip(0), list(selection.labels))
        self._hint = _hint(Counter(table.classes[is_left_out].tolist()), names, "the file")

    def watch(self, picture: Picture) -> None:
        """The file has it all."""

    def hint(self) -> str | None:
        return self._hint


class SampledLeftOut:
    """A run computes only the chosen classes. So this keeps a few frames, and looks at them afterwards.

    Sources of one size may share it: the hint is given once.
    """

    def __init__(self, detector: Detector, classes: ClassChoice, letterbox: Letterbox) -> None:
        self._detector, self._letterbox = detector, letterbox
        names = detector.model.names
        self._others = names.keys() - select_classes(classes, names).labels.keys()
        self._samples: list[np.ndarray] = []
        self._frames = 0
        self._random = random.Random(0)  # a fixed stride could fall on the same one of several sources

    def watch(self, picture: Picture) -> None:
        self._frames += 1
        if not self._others:
            return
        # Reservoir sampling, which spreads the samples over a run of any length.
        place = self._random.randrange(self._frames + _SLOW_START)
        if place < _MOST_SAMPLES or self._frames == 1:
            if len(self._samples) == _MOST_SAMPLES:
                del self._samples[place]
            self._samples.append(letterboxed(picture, self._letterbox))

    def hint(self) -> str | None:
        samples, self._samples = self._samples, []
        if not samples:
            return None
        model = self._detector.model
        (session,) = self._detector.engine.open(self._letterbox.input_shape, 1, usable_cores())
        classes = np.array(sorted(model.names), np.int64)
        found: Counter[int] = Counter()
        for pixels in samples:
            session.pixels[:] = pixels
            xyxy, scores, labels = find_candidates(
                session.infer(), model.layout, classes, classes, STRONG, False
            )
            kept = suppress(
                xyxy, scores, labels, defaults.NMS_IOU, True, False, STRONG, defaults.MAX_DETECTIONS
            )
            found.update(label for label in labels[kept].tolist() if label in self._others)
        return _hint(found, model.names, f"a sample of {len(samples)} frames")


def _hint(found: Counter[int], names: Mapping[int, str], place: str) -> str | None:
    if not found:
        return None
    known = ClassNames(names)
    listed = ", ".join(f"{known[label]} {count}" for label, count in found.most_common(_CLASSES_LISTED))
    return (
        f"--classes left out strong detections in {place}: {listed}. "
        "To count two classes as one, merge them, as in --classes vehicle=car+truck."
    )
