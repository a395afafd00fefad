"""HOTA, in the terms of Luiten and others (2021)."""

import numpy as np

from boxtrail.eval.metrics.identities import Identities, renumber
from boxtrail.eval.metrics.matching import ROUNDING, Overlaps, best_matching

ALPHAS = np.arange(0.05, 0.99, 0.05)


def hota_sums(overlaps: Overlaps, identities: Identities) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each alpha: the true positives, and the sums over them of association score and of IoU."""
    weights = _global_alignment(overlaps, identities)[identities.pair_of_overlap] * overlaps.iou
    matched = best_matching(overlaps.truth, overlaps.predicted, weights)
    ious = overlaps.iou[matched]
    alphas_passed = np.searchsorted(ALPHAS - ROUNDING, ious, side="right")

    pairs, places, _ = renumber(identities.pair_of_overlap[matched])  # most never match
    levels = len(ALPHAS) + 1
    by_level = np.bincount(places * levels + alphas_passed, minlength=len(pairs) * levels).reshape(-1, levels)
    matches = _passing(by_level)  # (pair, alpha)
    association = matches / (identities.boxes_of_pair[pairs, None] - matches)
    return matches.sum(0), (matches * association).sum(0), _passing(np.bincount(alphas_passed, ious, levels))


def _global_alignment(overlaps: Overlaps, identities: Identities) -> np.ndarray:
    """The paper's global alignment score: how well an identity and a track overlap over the sequence."""
    shares = np.bincount(overlaps.truth, overlaps.iou).astype(float)[overlaps.truth]
    shares += np.bincount(overlaps.predicted, overlaps.iou)[overlaps.predicted]
    shares -= overlaps.iou
    shared = identities.sum_by_pair(np.divide(overlaps.iou, shares, out=shares))
    return shared / (identities.boxes_of_pair - shared)


def _passing(by_alphas_passed: np.ndarray) -> np.ndarray:
    """Turn totals by the number of alpha thresholds passed into the total that passes each threshold."""
    return np.cumsum(by_alphas_passed[..., :0:-1], axis=-1)[..., ::-1]
