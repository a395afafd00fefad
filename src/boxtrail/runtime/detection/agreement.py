"""Whether two ways of running one model agree. docs/reference/engines.md explains the tolerances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from boxtrail import defaults
from boxtrail.boxes import Detections, iou_matrix
from boxtrail.runtime.detection.decoding import as_raw
from boxtrail.runtime.models.model_file import OutputLayout
from boxtrail.words import plural

CONFIDENT = 0.25  # only boxes above this score are compared; a tracker starts no track below it

Verdict = Literal["agrees", "disagrees", "unverified"]


@dataclass(frozen=True)
class Tolerance:
    # Means, since one anchor beside an object's edge can swing by far more than the rest.
    raw_score: float
    raw_box: float  # as a share of the box's size
    match_iou: float
    match_score: float
    matched: float  # the share of detections that need a match; a near tie in NMS can go either way


TOLERANCES = {
    "fp32": Tolerance(raw_score=0.001, raw_box=0.001, match_iou=0.95, match_score=0.005, matched=0.9),
    "fp16": Tolerance(raw_score=0.02, raw_box=0.005, match_iou=0.7, match_score=0.05, matched=0.8),
    "bf16": Tolerance(raw_score=0.08, raw_box=0.03, match_iou=0.5, match_score=0.2, matched=0.6),
    "int8": Tolerance(raw_score=0.15, raw_box=0.1, match_iou=0.5, match_score=0.3, matched=0.6),
}


@dataclass(frozen=True)
class Prediction:
    """One frame's raw model output, and the detections decoded from it."""

    raw: np.ndarray
    detections: Detections


@dataclass(frozen=True)
class Agreement:
    verdict: Verdict
    frames: int
    score_difference: float
    box_shift: float
    detections: int  # found by the two sides together
    matched: int

    def __str__(self) -> str:
        return (
            f"scores differ by {self.score_difference:.4f} and boxes by {self.box_shift:.2%} on average, "
            f"and {self.matched} of {plural(self.detections, 'detection')} matched"
        )


def compare(
    reference: Sequence[Prediction], other: Sequence[Prediction], layout: OutputLayout, precision: str
) -> Agreement:
    tolerance = TOLERANCES[precision]
    differences, shifts, matches = [], [], []
    for expected, actual in zip(reference, other, strict=True):
        # A model that picks its own boxes lists near ties in any order, so its rows cannot be paired.
        if layout is not OutputLayout.FINAL:
            scores, boxes = _raw_differences(as_raw(expected.raw, layout), as_raw(actual.raw, layout))
            differences += scores
            shifts += boxes
        matches += _have_match(expected.detections, actual.detections, tolerance)
        matches += _have_match(actual.detections, expected.detections, tolerance)
    score, shift = float(np.mean(differences or 0.0)), float(np.mean(shifts or 0.0))
    # Written so that NaN fails.
    is_close = score <= tolerance.raw_score and shift <= tolerance.raw_box
    verdict: Verdict = "agrees" if matches else "unverified"
    if not is_close or sum(matches) < tolerance.matched * len(matches):
        verdict = "disagrees"
    return Agreement(verdict, len(reference), score, shift, len(matches), sum(matches))


def _raw_differences(expected: np.ndarray, actual: np.ndarray) -> tuple[list[float], list[float]]:
    """Score differences and box shifts, without background anchors, which would swamp the means."""
    if expected.shape != actual.shape:
        return [np.inf], []
    found = expected[4:].max(axis=0) > CONFIDENT
    sizes = np.maximum(expected[2:4, found].max(axis=0), 1.0)
    shifts = np.abs(expected[:4, found] - actual[:4, found]).max(axis=0) / sizes
    is_background = np.maximum(expected[4:], actual[4:]) <= defaults.CONF
    return np.abs(expected[4:] - actual[4:])[~is_background].tolist(), shifts.tolist()


def _have_match(these: Detections, those: Detections, tolerance: Tolerance) -> list[bool]:
    found = these[these.scores > CONFIDENT]
    is_match = (
        (iou_matrix(found.xyxy, those.xyxy) >= tolerance.match_iou)
        & (found.classes[:, None] == those.classes)
        & (np.abs(found.scores[:, None] - those.scores) <= tolerance.match_score)
    )
    return is_match.any(axis=1).tolist()
