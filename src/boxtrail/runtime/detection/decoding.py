"""From an engine's raw output to candidate boxes, in input pixels."""

import numpy as np

from boxtrail.errors import InputError
from boxtrail.jit import kernel
from boxtrail.runtime.models.model_file import ModelFile, OutputLayout

Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]  # xyxy float32, scores float32, labels int64

HIGHEST_SCORE, _LOWEST_SCORE = 1.02, -0.02  # with room for rounding in BF16 and INT8
_LARGEST_FRACTION = 2.0  # a box may reach past the input's edge


def find_candidates(
    output: np.ndarray,
    layout: OutputLayout,
    classes: np.ndarray,
    labels: np.ndarray,
    conf: float,
    every_class: bool,
) -> Candidates:
    """Boxes that score above `conf` in one of `classes`, each of which is reported as its `labels` entry."""
    if layout is OutputLayout.FINAL:
        return _final_candidates(output, classes, labels, conf, every_class)
    if layout is OutputLayout.OBJECTNESS:
        output = as_raw(output[output[:, 4] > conf], layout)
    if every_class:
        chosen, anchors = np.nonzero(output[4 + classes] > conf)
        return _corners(output, anchors.copy()), output[4 + classes[chosen], anchors], labels[chosen]
    return _best_candidates(output, classes, labels, np.float32(conf))


def require_sound_scores(output: np.ndarray, model: ModelFile) -> None:
    """Refuse scores outside 0 to 1: logits, percentages or keypoints would pass for confident boxes."""
    scores = {
        OutputLayout.RAW: output[4:],
        OutputLayout.OBJECTNESS: output[:, 4:],
        OutputLayout.FINAL: output[:, 4:5],
    }[model.layout]
    if not scores.size:
        return
    if np.isnan(scores).all():
        raise InputError(f"{model.label} gives scores that are not numbers; export it again, in FP32")
    low, high = np.nanmin(scores), np.nanmax(scores)
    # A list of finished boxes may be padded with -1.
    if high > HIGHEST_SCORE or (low < _LOWEST_SCORE and model.layout is not OutputLayout.FINAL):
        raise InputError(
            f"{model.label} gives scores from {low:.3g} to {high:.3g}, not from 0 to 1; it may be a pose or "
            "oriented-box model, or lack its last sigmoid. Boxtrail needs a YOLO detection model"
        )


@kernel
def scale_fractions(xyxy: np.ndarray, height: int, width: int) -> None:
    """Turns boxes that run from 0 to 1 into input pixels, in place.

    Nothing in a file states its unit. But in pixels, these boxes would all lie in one corner, 2 px wide.
    """
    for value in xyxy.flat:
        if value > _LARGEST_FRACTION:
            return
    for row in range(len(xyxy)):
        for side in range(4):
            xyxy[row, side] *= height if side % 2 else width


def as_raw(output: np.ndarray, layout: OutputLayout) -> np.ndarray:
    """An output with an entry per anchor, in the RAW layout."""
    if layout is OutputLayout.RAW:
        return output
    return np.ascontiguousarray(np.hstack([output[:, :4], output[:, 5:] * output[:, 4:5]]).T)


def _final_candidates(
    output: np.ndarray, classes: np.ndarray, labels: np.ndarray, conf: float, every_class: bool
) -> Candidates:
    rows = output[(output[:, 4] > conf) & np.isin(output[:, 5], classes)]
    if not every_class:
        # An NMS-free head lists one box under several classes.
        rows = rows[np.argsort(-rows[:, 4], kind="stable")]
        rows = rows[np.sort(np.unique(rows[:, :4], axis=0, return_index=True)[1])]
    return rows[:, :4].copy(), rows[:, 4].copy(), labels[np.searchsorted(classes, rows[:, 5])]


@kernel
def _best_scores(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The maximum down the chosen rows, taken row by row so that it vectorises."""
    best = np.zeros(scores.shape[1], np.float32)
    for number in classes:
        row = scores[number]
        for anchor in range(len(best)):
            best[anchor] = row[anchor] if row[anchor] > best[anchor] else best[anchor]
    return best


@kernel
def _best_candidates(
    output: np.ndarray, classes: np.ndarray, labels: np.ndarray, conf: np.float32
) -> Candidates:
    best = _best_scores(output[4:], classes)
    anchors = np.empty(len(best), np.int64)
    scores = np.empty(len(best), np.float32)
    found = np.empty(len(best), np.int64)
    count = 0
    for anchor in range(len(best)):
        if best[anchor] > conf:
            choice = 0
            while output[4 + classes[choice], anchor] != best[anchor]:
                choice += 1
            anchors[count], scores[count], found[count] = anchor, best[anchor], labels[choice]
            count += 1
    return _corners(output, anchors[:count]), scores[:count], found[:count]


@kernel
def _corners(output: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    xyxy = np.empty((len(anchors), 4), np.float32)
    for row in range(len(anchors)):
        for axis in range(2):
            centre, half = output[axis, anchors[row]], output[axis + 2, anchors[row]] / 2
            xyxy[row, axis], xyxy[row, axis + 2] = centre - half, centre + half
    return xyxy
