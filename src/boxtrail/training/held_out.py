"""Scoring a model and a tracker on videos that its training never saw."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxtrail.eval.detection.runs import evaluate_detector
from boxtrail.eval.tracking import combine, score_tracks
from boxtrail.eval.tracking.classes import choose_truth_classes
from boxtrail.eval.tracking.runs import describe_run, track_sequence
from boxtrail.formats.labels import Dataset
from boxtrail.formats.tables import BoxTable
from boxtrail.names import ClassNames
from boxtrail.runtime.options import SourceOptions
from boxtrail.training.dataset import without_crowds
from boxtrail.training.videos import LabelledVideo


@dataclass(frozen=True)
class HeldOutSet:
    videos: list[LabelledVideo]
    numbers: dict[int, int]  # from the videos' classes to the model's
    names: list[str]  # of the model's classes

    def score_detector(self, model: Path) -> dict[str, float]:
        images = [
            without_crowds(image, self.numbers) for video in self.videos for image in video.frames.values()
        ]
        dataset = Dataset(images, ClassNames(enumerate(self.names)), "MOT", "test")
        scores = evaluate_detector(dataset, model).scores
        return {"map50": scores.map50, "map50_95": scores.map50_95}

    def score_tracker(self, model: Path, tracker: str, min_score: float) -> dict[str, Any]:
        """Only six-case IoU leaves out the tracks below `min_score`; the identity metrics count them all."""
        all_tracks, confident, summaries = [], [], []
        for video in self.videos:
            assert video.sequence and video.truth
            # A study compares models, so each sees the same whole frames.
            with track_sequence(video.sequence, SourceOptions(model, tracker=tracker, focus="off")) as run:
                tracks = BoxTable.stack((result.frame, result.tracks) for result in run)
            summaries.append(summary := run.summary())
            truth = choose_truth_classes(video.truth, self.numbers)
            all_tracks.append(score_tracks(truth, tracks, summary.frames, by_class=True))
            confident.append(score_tracks(truth, tracks[tracks.scores >= min_score], summary.frames))
        identity, six_case = combine(all_tracks).summary(), combine(confident).summary()
        return {
            **describe_run(str(model), tracker, summaries),
            **{key: six_case[key] for key in ("six_case_iou", "six_case_iou_without_case_1")},
            **{key: identity[key] for key in ("hota", "mota", "idf1")},
        }
