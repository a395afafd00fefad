"""Scoring tracks, for `boxtrail eval`. These names are the Python API in docs/reference/evaluation.md."""

from boxtrail.eval.metrics.ground_truth import GroundTruth
from boxtrail.eval.metrics.tracking_scores import TrackingScores, combine, score_tracks

__all__ = ["GroundTruth", "TrackingScores", "combine", "score_tracks"]
