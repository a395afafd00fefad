"""Which true identities overlap which tracks, and IDF1 (Ristani and others, 2016)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from boxtrail.eval.metrics.matching import MATCH_IOU, Overlaps, best_matching


@dataclass(frozen=True)
class Identities:
    """Ids renumbered from 0. A pair is a true identity and a track that overlap at least once."""

    truth_of_row: np.ndarray
    track_of_row: np.ndarray
    pair_of_overlap: np.ndarray
    truth_of_pair: np.ndarray
    track_of_pair: np.ndarray
    boxes_of_pair: np.ndarray  # the identity's box count plus the track's

    @classmethod
    def of(cls, truth_ids: np.ndarray, track_ids: np.ndarray, overlaps: Overlaps) -> Self:
        _, truth_of_row, truth_boxes = renumber(truth_ids)
        _, track_of_row, track_boxes = renumber(track_ids)
        tracks = max(1, len(track_boxes))
        pairs, pair_of_overlap, _ = renumber(
            truth_of_row[overlaps.truth] * tracks + track_of_row[overlaps.predicted]
        )
        truth, track = np.divmod(pairs, tracks)
        return cls(
            truth_of_row, track_of_row, pair_of_overlap, truth, track, truth_boxes[truth] + track_boxes[track]
        )

    def sum_by_pair(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.pair_of_overlap, weights, len(self.boxes_of_pair))


def renumber(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values, each value's place among them, and their counts."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct, np.searchsorted(distinct, values), counts  # return_inverse needs a far slower sort


def identified_boxes(overlaps: Overlaps, identities: Identities) -> int:
    """IDTP: the boxes that are right when each identity keeps one track for the whole sequence."""
    shared = identities.sum_by_pair(overlaps.iou >= MATCH_IOU)
    met = shared > 0
    chosen = best_matching(
        identities.truth_of_pair[met], identities.track_of_pair[met], shared[met].astype(float)
    )
    return int(shared[met][chosen].sum())
