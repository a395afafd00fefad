"""Running engines and trackers over sequences, and scoring them against ground truth or against the first."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from boxtrail.boxes import Tracks
from boxtrail.errors import InputError
from boxtrail.eval.metrics.ground_truth import GroundTruth
from boxtrail.eval.report.columns import input_text
from boxtrail.eval.setups import ProgressBar, no_progress
from boxtrail.eval.tracking.scoring import (
    FRAMES_OPTION,
    ScoredRun,
    SequenceLength,
    check_scorable,
    score_sequence,
)
from boxtrail.formats.sequences import MotSequence
from boxtrail.formats.tables import BoxTable
from boxtrail.names import select_classes
from boxtrail.runtime.detection.detector import Detector
from boxtrail.runtime.options import DetectorOptions, SourceOptions
from boxtrail.runtime.pipeline.run import Run
from boxtrail.runtime.pipeline.starting import start_run
from boxtrail.runtime.pipeline.summary import Summary
from boxtrail.runtime.sources import open_source
from boxtrail.trackers.tracker import Tracker
from boxtrail.validation import values_of
from boxtrail.words import plural


def score_engines(
    setups: list[SourceOptions],
    sequences: list[MotSequence],
    truths: list[GroundTruth],
    frames: int | None = None,
    progress: ProgressBar = no_progress,
) -> list[ScoredRun]:
    """With no `truths`, the first set-up's tracks are the ground truth."""
    classes = setups[0].classes
    models = []
    for setup in setups:  # a mistake in the last row should not wait for the first
        Tracker(setup.tracker_settings)
        detector = Detector(**values_of(setup, DetectorOptions))
        models.append((detector.model.names, detector.engine.device))
        for truth in truths:
            check_scorable(truth, classes, detector.model.names)

    runs = []
    references = list(truths)
    for row, (setup, (names, device_used)) in enumerate(zip(setups, models, strict=True), 1):
        scored, summaries = [], []
        for index, sequence in enumerate(sequences):
            with (
                track_sequence(sequence, replace(setup, max_frames=frames)) as run,
                progress(f"row {row} of {len(setups)}, {sequence.name}", run.length) as advance,
            ):
                tracks = BoxTable.stack(_tracks_by_frame(run, advance), select_classes(classes, names).names)
            summaries.append(run.summary())
            if index == len(references):
                every_row = np.ones(len(tracks), bool)
                references.append(GroundTruth(tracks, counted=every_row, distractors=~every_row))
            length = _length(sequence, summaries[-1].frames, frames)
            scored.append(score_sequence(sequence, references[index], tracks, length, classes, names))
        description = describe_run(str(setup.model_name), str(setup.tracker), summaries) | {
            "device": device_used
        }
        runs.append(ScoredRun(description, scored))
    return runs


def track_sequence(sequence: MotSequence, options: SourceOptions) -> Run:
    # Opened here, as a file: `track` would take a missing one named 0 for a webcam.
    source = open_source(sequence.footage, options.frame_rate or sequence.frame_rate)
    return start_run({sequence.name: source}, {sequence.name: options})


def _tracks_by_frame(run: Run, advance: Callable[[], None]) -> Iterator[tuple[int, Tracks]]:
    for result in run:
        yield result.frame, result.tracks
        advance()


def _length(sequence: MotSequence, tracked: int, asked: int | None) -> SequenceLength:
    if asked and tracked < asked:
        raise InputError(f"--frames is {asked}, but {sequence.source} has only {plural(tracked, 'frame')}")
    return SequenceLength(tracked, FRAMES_OPTION if asked else "video")


def describe_run(model: str, tracker: str, summaries: list[Summary]) -> dict[str, Any]:
    shapes = dict.fromkeys(summary.input_shape for summary in summaries if summary.input_shape)
    return {
        "model": model,
        # Clips of different aspects run at different shapes, though each at the same one in every row.
        "input_shape": next(iter(shapes)) if len(shapes) == 1 else None,
        "input": input_text(*shapes),
        "engine": summaries[0].engine,
        "precision": summaries[0].precision,
        "tracker": tracker,
        "focus": summaries[0].focus,
        "fps": sum(summary.frames for summary in summaries) / sum(summary.seconds for summary in summaries),
    }
