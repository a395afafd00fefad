"""Timing a grid of set-ups, each in a fresh process."""

import logging
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from boxtrail.errors import BoxtrailError, InputError
from boxtrail.eval.ground_truth import GroundTruth
from boxtrail.eval.report import Row
from boxtrail.eval.runs import Setup, plan_setups, score_engines
from boxtrail.eval.scoring import check_scorable, read_truths
from boxtrail.eval.speed import Clip, Effort, LoopedSource, checked_detector, measure
from boxtrail.export.isolation import run_isolated
from boxtrail.formats.sequences import Sequence, pair_sequences
from boxtrail.runtime.detector import Detector
from boxtrail.runtime.download import OFFICIAL_MODELS
from boxtrail.runtime.engines import check_choice
from boxtrail.runtime.letterbox import parse_imgsz
from boxtrail.runtime.models import resolve_model, untrained_model
from boxtrail.runtime.run import track
from boxtrail.scenes.clips import write_clip
from boxtrail.trackers.tracker import Tracker

log = logging.getLogger(__name__)

_GENERATED_SEED = 1_000_002
_GENERATED_FRAMES = 120
_UNTRAINED_CLASSES = 80
_ACCURACY = ("six_case_iou", "six_case_iou_without_case_1", "hota", "mota", "idf1", "id_switches")


@dataclass(frozen=True)
class Grid:
    models: list[str]
    sizes: list[str | None]
    engines: list[str]
    precisions: list[str]
    trackers: list[str]
    untrained: bool  # for the official names among the models


@dataclass(frozen=True)
class Outcome:
    rows: list[Row]
    clip: Row
    notes: list[str]
    failures: list[str]


@dataclass(frozen=True)
class _Case:
    name: str  # the model, as the user gave it
    untrained: bool
    engine: str
    setup: Setup  # with the model's ONNX file

    def detector_options(self, options: dict[str, Any]) -> dict[str, Any]:
        setup = self.setup
        if self.untrained and options["classes"]:
            # An untrained model has no names, and only the number of classes matters to its speed.
            count = len(re.split("[,+]", ",".join(options["classes"])))
            options = options | {"classes": range(min(count, _UNTRAINED_CLASSES))}
        return {
            "model": setup.model,
            "imgsz": setup.imgsz,
            "precision": setup.precision,
            "engine": self.engine,
            **options,
        }


def official_models(sizes: list[str]) -> list[str]:
    """From `--sizes n,s`."""
    terms = [term.strip().lower().removeprefix("yolov8") for item in sizes for term in item.split(",")]
    for term in terms:
        if f"yolov8{term}" not in OFFICIAL_MODELS:
            hint = "; the input size is --imgsz" if term.isdecimal() else ""
            raise InputError(f"--sizes takes the model sizes n, s, m, l and x, not {term!r}{hint}")
    return [f"yolov8{term}" for term in terms]


def run_bench(
    grid: Grid, source: Path | None, gt: Path | None, max_frames: int | None, effort: Effort, **options: Any
) -> Outcome:
    """`options` are the other ones of `Detector`."""
    with _sequence(source, gt) as sequence:
        assert sequence.source
        clip = Clip(sequence.source.absolute(), max_frames)
        described = _describe(clip, str(source or "a generated clip"))
        truths = read_truths([sequence]) if gt else []
        cases, notes = _plan(grid, truths, options)
        for case in {(case.engine, case.setup.tracker): case for case in reversed(cases)}.values():
            # Compiles the kernels, which would otherwise count as the first row's start-up time.
            list(track(clip.path, tracker=case.setup.tracker, max_frames=3, **case.detector_options(options)))

        rows, failures = [], []
        for number, case in enumerate(cases, 1):
            label = f"row {number} of {len(cases)}, {case.name}"
            row: Row = {"model": case.name, "untrained": case.untrained, "tracker": case.setup.tracker}
            try:
                if truths and not case.untrained:
                    (run,) = score_engines(
                        [case.setup], [sequence], truths, frames=max_frames, engine=case.engine, **options
                    )
                    row |= {key: run.row[key] for key in _ACCURACY}
                    notes += run.sequences[0].notes
                rows.append(row | _time(case, clip, effort, options, label))
            except BoxtrailError as error:
                if type(error) is not BoxtrailError:  # bad input or damage, which every row would meet
                    raise
                failures.append(str(error))  # a large model that runs out of memory must not cost the rest
                continue
            log.info("%s: %.1f FPS", label, rows[-1]["fps"])
    if not rows:
        raise BoxtrailError(failures[0])
    return Outcome(rows, described, list(dict.fromkeys(notes)), failures)


@contextmanager
def _sequence(source: Path | None, gt: Path | None) -> Iterator[Sequence]:
    if source is None:
        if gt:
            raise InputError("--gt needs the clip that it labels; give it with --source")
        with tempfile.TemporaryDirectory(prefix="boxtrail-") as folder:
            write_clip(Path(folder, "clip"), _GENERATED_SEED, _GENERATED_FRAMES)
            yield pair_sequences(Path(folder, "clip"), None)[0]
        return
    sequences = pair_sequences(source, gt)
    if len(sequences) > 1:
        raise InputError(f"{source} holds {len(sequences)} sequences, and bench times one clip; name one")
    if sequences[0].source is None:
        raise InputError(f"the sequence {source} has no frames: it needs an img1 folder, or one video")
    yield sequences[0]


def _describe(clip: Clip, name: str) -> Row:
    with closing(LoopedSource(clip)) as source:
        height, width = source.shape
    return {"name": name, "width": width, "height": height}


def _plan(grid: Grid, truths: list[GroundTruth], options: dict[str, Any]) -> tuple[list[_Case], list[str]]:
    """Every combination that can run, and notes on the others. A choice that fits none is an error."""
    for engine, precision in product(grid.engines, grid.precisions):
        check_choice(engine, options["device"], precision)
    for tracker in grid.trackers:
        Tracker(tracker)
    for size in filter(None, grid.sizes):
        parse_imgsz(size)
    untrained = {name: grid.untrained and name in OFFICIAL_MODELS for name in grid.models}
    if grid.untrained and not any(untrained.values()):
        raise InputError("--untrained builds the official architectures; choose them with --sizes")

    files = [
        str((untrained_model if untrained[name] else resolve_model)(name).absolute()) for name in grid.models
    ]
    setups = plan_setups(files, grid.sizes, grid.precisions, grid.trackers)
    choices = product(grid.models, grid.sizes, grid.precisions, grid.trackers)
    cases, refusals = [], []
    served: set[tuple[int, str | None]] = set()
    for (setup, choice), engine in product(zip(setups, choices, strict=True), grid.engines):
        case, parts = _Case(choice[0], untrained[choice[0]], engine, setup), set(enumerate((*choice, engine)))
        try:
            detector = Detector(**case.detector_options(options))
        except InputError as error:
            refusals.append((parts, error))
            continue
        if truths and not case.untrained:
            check_scorable(truths[0], options["classes"], detector.model.names)
        cases.append(case)
        served |= parts
    for parts, refusal in refusals:
        if parts - served:
            raise refusal
    return cases, [f"Left out: {refusal}." for _, refusal in refusals]


def _time(case: _Case, clip: Clip, effort: Effort, options: dict[str, Any], label: str) -> Row:
    options, tracker = case.detector_options(options), case.setup.tracker
    with closing(LoopedSource(clip)) as source:
        checked_detector(source, options)  # here, or the check would count as start-up time and memory
    if Path(tracker).is_file():
        tracker = str(Path(tracker).absolute())  # the process works in a scratch folder
    return run_isolated(partial(measure, clip, effort, tracker, options, time.time()), label)
