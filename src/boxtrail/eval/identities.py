"""Overlaps seen as meetings of a true identity and a track, and IDF1 (Ristani and others, 2016)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from boxtrail.eval.matching import MATCH_IOU, Overlaps, best_matching


@dataclass(frozen=True)
class Identities:
    """Ids renumbered from 0. A pair is a true identity and a track that overlap at least once."""

    truth_of_row: np.ndarray
    track_of_row: np.ndarray
    pair_of_overlap: np.ndarray
    truth_of_pair: np.ndarray
    track_of_pair: np.ndarray
    boxes_of_pair: np.ndarray  # the identity's and the track's, added up

    @classmethod
    def of(cls, truth_ids: np.ndarray, track_ids: np.ndarray, overlaps: Overlaps) -> Self:
        _, truth_of_row, truth_boxes = _renumber(truth_ids)
        _, track_of_row, track_boxes = _renumber(track_ids)
        tracks = max(1, len(track_boxes))
        pairs, pair_of_overlap, _ = _renumber(
            truth_of_row[overlaps.truth] * tracks + track_of_row[overlaps.predicted]
        )
        truth, track = np.divmod(pairs, tracks)
        return cls(
            truth_of_row, track_of_row, pair_of_overlap, truth, track, truth_boxes[truth] + track_boxes[track]
        )

    def sum_by_pair(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.pair_of_overlap, weights, len(self.boxes_of_pair))


def _renumber(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values, each value's place among them, and their counts."""
    if len(values) and values.min() >= 0 and values.max() < 4 * len(values):  # a table is faster than a sort
        counts = np.bincount(values)
        distinct = np.flatnonzero(counts)
        return distinct, (np.cumsum(counts > 0) - 1)[values], counts[distinct]
    return np.unique(values, return_inverse=True, return_counts=True)


def identified_boxes(overlaps: Overlaps, identities: Identities) -> int:
    """IDTP: the boxes that are right when each identity keeps one track for the whole sequence."""
    shared = identities.sum_by_pair(overlaps.iou >= MATCH_IOU)
    met = shared > 0
    chosen = best_matching(
        identities.truth_of_pair[met], identities.track_of_pair[met], shared[met].astype(float)
    )
    return int(shared[met][chosen].sum())
