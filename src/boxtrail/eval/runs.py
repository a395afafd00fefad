"""Running engines and trackers over sequences, and scoring them against ground truth or against the first."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from boxtrail import defaults
from boxtrail.boxes import Tracks
from boxtrail.errors import InputError
from boxtrail.eval.ground_truth import GroundTruth
from boxtrail.eval.scoring import FRAMES_OPTION, Length, ScoredRun, check_scorable, score_sequence
from boxtrail.formats.sequences import Sequence
from boxtrail.formats.tables import BoxTable
from boxtrail.names import ClassChoice, ClassNames, select_classes
from boxtrail.runtime.detector import Detector
from boxtrail.runtime.letterbox import parse_imgsz
from boxtrail.runtime.model_file import ModelFile, inspect_model
from boxtrail.runtime.models import resolve_model
from boxtrail.runtime.run import Run, track
from boxtrail.runtime.summary import Summary
from boxtrail.trackers.tracker import Tracker

Progress = Callable[[str, int | None], AbstractContextManager[Callable[[], None]]]  # label, frames


@dataclass(frozen=True)
class Setup:
    """What may differ between rows."""

    model: str = defaults.MODEL
    imgsz: str | None = None
    precision: str = "auto"
    tracker: str = defaults.TRACKER

    @cached_property
    def model_file(self) -> ModelFile:
        return inspect_model(resolve_model(self.model))


def plan_setups(
    models: Iterable[str], sizes: Iterable[str | None], precisions: Iterable[str], trackers: Iterable[str]
) -> list[Setup]:
    """Every combination. Beside a static model, the others take its shape, so that only the models differ."""
    setups = [Setup(*choice) for choice in product(models, sizes, precisions, trackers)]
    shapes = {shape for setup in setups if (shape := setup.model_file.shape)}
    if len(shapes) != 1:
        return setups
    ((height, width),) = shapes
    return [
        replace(setup, imgsz=f"{width}x{height}")
        if setup.imgsz is None or parse_imgsz(setup.imgsz) == max(height, width)
        else setup
        for setup in setups
    ]


def score_engines(
    setups: list[Setup],
    sequences: list[Sequence],
    truths: list[GroundTruth] | None,
    *,
    classes: ClassChoice = None,
    frames: int | None = None,
    progress: Progress = lambda label, total: nullcontext(lambda: None),
    **options: Any,
) -> list[ScoredRun]:
    """With no `truths`, the first set-up's tracks stand in for them. `options` go to `track`."""
    engine_options = {key: options[key] for key in ("engine", "device") if key in options}
    for setup in setups:  # a mistake in the last row should not wait for the first
        Tracker(setup.tracker)
        detector = Detector(
            setup.model, imgsz=setup.imgsz, precision=setup.precision, classes=classes, **engine_options
        )
        for truth in truths or []:
            check_scorable(truth, classes, detector.model.names)

    runs = []
    references = dict(enumerate(truths or []))
    for row, setup in enumerate(setups, 1):
        names = ClassNames(setup.model_file.names)
        scored, summaries = [], []
        for index, sequence in enumerate(sequences):
            with (
                _open(sequence, setup, classes=classes, max_frames=frames, **options) as run,
                progress(f"row {row} of {len(setups)}, {sequence.name}", run.length) as advance,
            ):
                tracks = BoxTable.stack(_tracks_by_frame(run, advance), select_classes(classes, names).names)
            summaries.append(run.summary())
            if index not in references:
                references[index] = GroundTruth(
                    tracks, np.ones(len(tracks), bool), np.zeros(len(tracks), bool)
                )
            length = _length(sequence, run.summary().frames, frames)
            scored.append(score_sequence(sequence, references[index], tracks, length, classes, names))
        runs.append(ScoredRun(_describe(setup, summaries), scored))
    return runs


def _open(sequence: Sequence, setup: Setup, frame_rate: float | None = None, **options: Any) -> Run:
    if sequence.source is None:
        raise InputError(f"the sequence {sequence.name} has no frames: it needs an img1 folder, or one video")
    if sequence.source.is_dir():
        frame_rate = frame_rate or sequence.info.frame_rate
    return track(
        sequence.source,
        setup.model,
        imgsz=setup.imgsz,
        precision=setup.precision,
        tracker=setup.tracker,
        frame_rate=frame_rate,
        **options,
    )


def _tracks_by_frame(run: Run, advance: Callable[[], None]) -> Iterator[tuple[int, Tracks]]:
    for result in run:
        yield result.frame, result.tracks
        advance()


def _length(sequence: Sequence, tracked: int, asked: int | None) -> Length:
    if asked and tracked < asked:
        raise InputError(f"--frames is {asked}, but {sequence.source} has only {tracked} frames")
    return Length(tracked, FRAMES_OPTION if asked else "video")


def _describe(setup: Setup, summaries: list[Summary]) -> dict[str, Any]:
    shapes = dict.fromkeys(summary.input_shape for summary in summaries if summary.input_shape)
    return {
        "model": setup.model,
        # Clips of different aspects run at different shapes, though each at the same one in every row.
        "input_shape": next(iter(shapes)) if len(shapes) == 1 else None,
        "input": "+".join(f"{width}x{height}" for height, width in shapes),
        "engine": summaries[0].engine,
        "precision": summaries[0].precision,
        "tracker": setup.tracker,
        "fps": sum(summary.frames for summary in summaries) / sum(summary.seconds for summary in summaries),
    }
