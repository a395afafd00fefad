"""HOTA, in the terms of Luiten and others (2021)."""

import numpy as np

from boxtrail.eval.identities import Identities
from boxtrail.eval.matching import ROUNDING, Overlaps, best_matching

ALPHAS = np.arange(0.05, 0.99, 0.05)


def hota_sums(overlaps: Overlaps, identities: Identities) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each alpha: the true positives, and the sums over them of association score and of IoU."""
    alignment = _global_alignment(overlaps, identities)[identities.pair_of_overlap]
    matched = best_matching(overlaps.truth, overlaps.predicted, alignment * overlaps.iou)
    ious = overlaps.iou[matched]
    alphas_passed = np.searchsorted(ALPHAS - ROUNDING, ious, side="right")

    pairs, levels = len(identities.boxes_of_pair), len(ALPHAS) + 1
    cells = identities.pair_of_overlap[matched] * levels + alphas_passed
    matches = _passing(np.bincount(cells, minlength=pairs * levels).reshape(pairs, levels))  # (pair, alpha)
    association = matches / (identities.boxes_of_pair[:, None] - matches)
    return matches.sum(0), (matches * association).sum(0), _passing(np.bincount(alphas_passed, ious, levels))


def _global_alignment(overlaps: Overlaps, identities: Identities) -> np.ndarray:
    """How well each pair's two paths coincide, with every box shared out among the boxes that it overlaps."""
    truth_totals = np.bincount(overlaps.truth, overlaps.iou)[overlaps.truth]
    predicted_totals = np.bincount(overlaps.predicted, overlaps.iou)[overlaps.predicted]
    shared = identities.sum_by_pair(overlaps.iou / (truth_totals + predicted_totals - overlaps.iou))
    return shared / (identities.boxes_of_pair - shared)


def _passing(by_alphas_passed: np.ndarray) -> np.ndarray:
    """From totals for those that pass exactly n alphas, the total that passes each alpha."""
    return np.cumsum(by_alphas_passed[..., :0:-1], axis=-1)[..., ::-1]
