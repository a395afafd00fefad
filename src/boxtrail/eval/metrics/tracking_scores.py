"""Every tracking score of a sequence, or of several combined."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from boxtrail.eval.metrics.clear import clear_counts
from boxtrail.eval.metrics.ground_truth import GroundTruth
from boxtrail.eval.metrics.hota import hota_sums
from boxtrail.eval.metrics.identities import Identities, identified_boxes
from boxtrail.eval.metrics.matching import Overlaps
from boxtrail.eval.metrics.six_case import EMPTY, six_case_iou
from boxtrail.formats.tables import NO_CLASS, BoxTable


@dataclass(frozen=True)
class TrackingScores:
    """Raw counts and sums, so that sequences can be added up. The properties give scores out of 100."""

    truth_boxes: int
    predicted_boxes: int
    case_counts: np.ndarray  # by six-case IoU's case
    case_sums: np.ndarray
    hota_matches: np.ndarray  # by HOTA's IoU threshold, alpha
    association_sums: np.ndarray
    localisation_sums: np.ndarray
    matches: int  # this and the next three are the CLEAR counts
    iou_sum: float
    id_switches: int
    fragmentations: int
    identified_boxes: int

    @property
    def six_case_iou(self) -> float:
        return float(self.case_sums.sum() / max(1, self.case_counts.sum()))

    @property
    def hota(self) -> float:
        return _percent(np.sqrt(self._detection_accuracy * self._association_accuracy))

    @property
    def mota(self) -> float:
        false_positives = self.predicted_boxes - self.matches
        right = self.matches - false_positives - self.id_switches
        return 100 * right / self.truth_boxes if self.truth_boxes else 0.0

    @property
    def idf1(self) -> float:
        return 200 * self.identified_boxes / max(1, self.truth_boxes + self.predicted_boxes)

    @property
    def _detection_accuracy(self) -> np.ndarray:
        return self.hota_matches / np.maximum(1, self.truth_boxes + self.predicted_boxes - self.hota_matches)

    @property
    def _association_accuracy(self) -> np.ndarray:
        return self.association_sums / np.maximum(1, self.hota_matches)

    def summary(self) -> dict[str, Any]:
        """Every score, under the name that it has in JSON and CSV."""
        frames = int(self.case_counts.sum())
        busy_frames = frames - int(self.case_counts[EMPTY])
        localisation = self.localisation_sums / np.maximum(1, self.hota_matches)
        return {
            "six_case_iou": self.six_case_iou,
            "six_case_iou_without_case_1": _mean(np.delete(self.case_sums, EMPTY).sum(), busy_frames),
            "hota": self.hota,
            "deta": _percent(self._detection_accuracy),
            "assa": _percent(self._association_accuracy),
            "loca": _percent(np.where(self.hota_matches > 0, localisation, 1)),  # as TrackEval has it
            "mota": self.mota,
            "motp": 100 * self.iou_sum / max(1, self.matches),
            "idf1": self.idf1,
            "id_switches": self.id_switches,
            "fragmentations": self.fragmentations,
            "false_positives": self.predicted_boxes - self.matches,
            "false_negatives": self.truth_boxes - self.matches,
            "frames": frames,
            "cases": {
                str(case): {"frames": int(count), "mean": _mean(total, count)}
                for case, (count, total) in enumerate(zip(self.case_counts, self.case_sums, strict=True), 1)
            },
        }


def _percent(by_alpha: np.ndarray) -> float:
    return float(100 * by_alpha.mean())


def _mean(total: float, count: int) -> float | None:
    return float(total / count) if count else None


def last_with_a_box(truth: BoxTable, tracks: BoxTable) -> int:
    return max(int(table.frames.max(initial=0)) for table in (truth, tracks))


def score_tracks(
    truth: GroundTruth, tracks: BoxTable, length: int | None = None, *, by_class: bool = False
) -> TrackingScores:
    """Score one sequence. `length` defaults to the last frame with a box.

    With `by_class`, the identity metrics match a box only to one of the same class number, or of none.
    """
    length = length or last_with_a_box(truth.table, tracks)
    labelled, predicted = truth.prepare(tracks)
    per_frame = six_case_iou(labelled, predicted, length)
    overlaps = Overlaps.between(labelled, predicted)
    if by_class:
        ours, theirs = labelled.classes[overlaps.truth], predicted.classes[overlaps.predicted]
        overlaps = overlaps[(ours == theirs) | (ours == NO_CLASS) | (theirs == NO_CLASS)]
    identities = Identities.of(labelled.ids, predicted.ids, overlaps)
    clear = clear_counts(overlaps, identities, labelled.frames, predicted.frames)
    return TrackingScores(
        len(labelled),
        len(predicted),
        per_frame.counts,
        per_frame.sums,
        *hota_sums(overlaps, identities),
        **clear._asdict(),
        identified_boxes=identified_boxes(overlaps, identities),
    )


def combine(sequences: Iterable[TrackingScores]) -> TrackingScores:
    """Pool the sequences' boxes and frames, as TrackEval does, so a longer sequence weighs more."""
    parts = list(sequences)
    sums: list[Any] = [sum(getattr(part, field.name) for part in parts) for field in fields(TrackingScores)]
    return TrackingScores(*sums)
