"""Timing a grid of set-ups, each in a fresh process."""

import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from boxtrail.errors import BoxtrailError, InputError
from boxtrail.eval.metrics.ground_truth import GroundTruth
from boxtrail.eval.report.content import Row
from boxtrail.eval.setups import at_one_shape
from boxtrail.eval.speed.timing import ParentProcess, TimedClip, TimingBudget, measure
from boxtrail.eval.tracking.runs import score_engines
from boxtrail.eval.tracking.scoring import check_scorable, read_truths
from boxtrail.export.isolation import run_isolated
from boxtrail.formats.sequences import MotSequence, pair_sequences
from boxtrail.names import parse_classes
from boxtrail.runtime.detection.detector import Detector
from boxtrail.runtime.engines import check_choice
from boxtrail.runtime.frames.letterbox import Shape, parse_imgsz
from boxtrail.runtime.models.download import OFFICIAL_MODELS
from boxtrail.runtime.models.loading import untrained_model
from boxtrail.runtime.options import COMPARABLE, DetectorOptions, SourceOptions
from boxtrail.runtime.pipeline.starting import start_run
from boxtrail.runtime.sources import open_source
from boxtrail.scenes.clips import write_clip
from boxtrail.trackers.tracker import Tracker
from boxtrail.validation import values_of

log = logging.getLogger(__name__)

_GENERATED_SEED = 1_000_002
_GENERATED_FRAMES = 120
_UNTRAINED_CLASSES = 80
_ACCURACY = ("six_case_iou", "six_case_iou_without_case_1", "hota", "mota", "idf1", "id_switches")


@dataclass(frozen=True)
class BenchResult:
    rows: list[Row]
    clip: Row
    notes: list[str]
    failures: list[str]


@dataclass(frozen=True)
class _BenchRow:
    name: str  # the model, as the user gave it
    untrained: bool
    setup: SourceOptions


def official_models(sizes: list[str]) -> list[str]:
    """`--sizes n,s` as model names: yolov8n and yolov8s."""
    terms = [term.strip().lower().removeprefix("yolov8") for item in sizes for term in item.split(",")]
    for term in terms:
        if f"yolov8{term}" not in OFFICIAL_MODELS:
            hint = "; the input size is --imgsz" if term.isdecimal() else ""
            raise InputError(f"--sizes takes the model sizes n, s, m, l and x, not {term!r}{hint}")
    return [f"yolov8{term}" for term in terms]


def run_bench(
    setups: list[SourceOptions],
    source: Path | None,
    gt: Path | None,
    max_frames: int | None,
    budget: TimingBudget,
    *,
    untrained: bool = False,
    gt_first_frame: int | None = None,
) -> BenchResult:
    """`untrained` gives yolov8n to yolov8x random weights."""
    with _sequence(source, gt) as sequence:
        clip, shape = _inspect_clip(sequence.footage, max_frames)
        described = {"name": str(source or "a generated clip"), "width": shape[1], "height": shape[0]}
        truths = read_truths([sequence], gt_first_frame) if gt else []
        runnable, notes = _runnable_rows(setups, untrained, truths)
        rows, failures = [], []
        for number, entry in enumerate(runnable, 1):
            label = f"row {number} of {len(runnable)}, {entry.name}"
            row: Row = {"model": entry.name, "untrained": entry.untrained, "tracker": entry.setup.tracker}
            try:
                if truths and not entry.untrained:
                    (run,) = score_engines([entry.setup], [sequence], truths, clip.max_frames)
                    row |= {key: run.row[key] for key in _ACCURACY}
                    notes += run.sequences[0].notes
                rows.append(row | _time(entry, clip, budget, label))
            except BoxtrailError as error:
                if type(error) is not BoxtrailError:  # bad input or damage, which every row would meet
                    raise
                failures.append(str(error))  # a large model that runs out of memory must not cost the rest
                continue
            log.info("%s: %.1f FPS", label, rows[-1]["fps"])
    if not rows:
        raise BoxtrailError(failures[0])
    return BenchResult(rows, described, list(dict.fromkeys(notes)), failures)


@contextmanager
def _sequence(source: Path | None, gt: Path | None) -> Iterator[MotSequence]:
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
    yield sequences[0]


def _inspect_clip(path: Path, max_frames: int | None) -> tuple[TimedClip, Shape]:
    """`max_frames` is dropped if the clip is shorter, since scoring would take it for the clip's length."""
    with closing(open_source(path)) as source:
        if max_frames and sum(1 for _ in islice(source.frames(), max_frames)) < max_frames:
            max_frames = None
        return TimedClip(path, max_frames), source.shape


def _runnable_rows(
    requested: list[SourceOptions], untrained: bool, truths: list[GroundTruth]
) -> tuple[list[_BenchRow], list[str]]:
    """The combinations that can run, and notes on the rest. A value that no row can use is an error."""
    for setup in requested:  # before any download or export
        check_choice(setup.engine, setup.device, setup.precision)
        Tracker(setup.tracker_settings)
        if setup.imgsz:
            parse_imgsz(setup.imgsz)
    models = dict.fromkeys(setup.model_name for setup in requested)
    built = {name: untrained_model(str(name)) for name in models if untrained and name in OFFICIAL_MODELS}
    if untrained and not built:
        raise InputError("--untrained builds the official architectures; choose them with --sizes")

    setups = at_one_shape(
        [
            _untrained(setup, built[setup.model_name]) if setup.model_name in built else setup
            for setup in requested
        ]
    )
    runnable, refusals = [], []
    usable_choices: set[tuple[str, Any]] = set()
    for choice, setup in zip(requested, setups, strict=True):
        entry = _BenchRow(str(choice.model_name), choice.model_name in built, setup)
        choices = {(name, getattr(choice, name)) for name in COMPARABLE}
        try:
            detector = Detector(**values_of(setup, DetectorOptions))
        except InputError as error:
            refusals.append((choices, error))
            continue
        if truths and not entry.untrained:
            check_scorable(truths[0], setup.classes, detector.model.names)
        runnable.append(entry)
        usable_choices |= choices
    for choices, refusal in refusals:
        if choices - usable_choices:
            raise refusal
    return runnable, [f"Left out: {refusal}." for _, refusal in refusals]


def _untrained(setup: SourceOptions, model: Path) -> SourceOptions:
    """An untrained model has no names, and only the number of classes matters to its speed."""
    count = sum(len(members) for _, members in parse_classes(setup.classes)) or _UNTRAINED_CLASSES
    return replace(setup, model=model, classes=range(min(count, _UNTRAINED_CLASSES)))


def _time(entry: _BenchRow, clip: TimedClip, budget: TimingBudget, label: str) -> Row:
    setup = entry.setup
    # Fill the caches first (kernels, the engine check, a TensorRT plan), to keep them out of start-up time.
    with start_run({"clip": clip.path}, {"clip": replace(setup, max_frames=3)}) as run:
        list(run)
    parent = ParentProcess(Path.cwd(), run.workers, time.time())
    return run_isolated(partial(measure, clip, budget, setup, parent), label)
