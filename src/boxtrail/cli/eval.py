"""`boxtrail eval`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from boxtrail.cli import console, options, results
from boxtrail.errors import InputError
from boxtrail.runtime.options import COMPARABLE, DetectorOptions, SourceOptions, TrackingOptions
from boxtrail.validation import fields_of

_MOST_FRAMES = 10**15
_AGAINST_FIRST = (
    "There is no ground truth, so every row is scored against the first row's tracks. "
    "The scores measure agreement, not accuracy."
)


@options.with_options(DetectorOptions, TrackingOptions, repeated=COMPARABLE)
def evaluate(
    gt: Annotated[
        Path | None,
        Option(metavar="PATH", help="Ground truth: a file, a sequence, or a folder of sequences."),
    ] = None,
    gt_first_frame: results.GtFirstFrame = None,
    tracks: Annotated[
        list[Path] | None,
        Option(
            metavar="PATH",
            help="A result file, or a folder with one for each sequence." + " " + options.ONE_ROW_EACH,
        ),
    ] = None,
    source: Annotated[
        Path | None,
        Option(metavar="PATH", help="A video, a folder of images, a sequence, or a folder of sequences."),
    ] = None,
    data: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="Score detections on a YOLO, COCO or Pascal VOC dataset. --conf is then 0.001.",
        ),
    ] = None,
    frames: Annotated[
        int | None,
        Option(metavar="N", help="The length of a sequence: frames 1 to N count."),
    ] = None,
    split: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="With --data: train, val, test or all.",
            show_default="val, else test, else all",
        ),
    ] = None,
    box_order: Annotated[
        str | None,
        Option(
            metavar="ORDER", help="With --data: xyxy, xywh, cxcywh or yxyx, with an n after it if normalised."
        ),
    ] = None,
    out: results.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    *,
    given: options.Given,
) -> None:
    """Score tracks against ground truth, engines against each other, or a detector on a dataset."""

    def destinations(*inputs: Path | str | None) -> results.Destinations:
        paths = [Path(name) for name in (*inputs, *given.get("model", ()), *given.get("tracker", ())) if name]
        return results.Destinations(out, as_json=as_json, overwrite=overwrite, inputs=paths)

    if frames is not None and not 1 <= frames <= _MOST_FRAMES:
        raise InputError(f"--frames must be from 1 to {_MOST_FRAMES:,}, not {frames}")

    from boxtrail.eval.setups import at_one_shape, combinations

    setups = combinations(**given)
    # A script may spell out a default, such as `--device auto`, which asks for nothing.
    usual = {name: field.default for name, field in fields_of(SourceOptions).items()} | {"detect_every": 1}
    asked = {
        name: value
        for name, value in given.items()
        if name in (*COMPARABLE, "conf") or getattr(setups[0], name) != usual[name]
    }
    if data:
        from boxtrail.eval.detection.report import detection_report
        from boxtrail.eval.detection.runs import MAP_OPTIONS
        from boxtrail.formats.coco import is_coco_file

        unused = {"gt": gt, "tracks": tracks, "source": source, "frames": frames}
        unused["gt_first_frame"] = gt_first_frame is not None
        _refuse("--data scores detections in images", **unused, **options.given_of(TrackingOptions, asked))
        # Which files the dataset uses is known only once it is read, so no COCO file is ever replaced.
        existing = [path for path in map(Path, out or []) if path.is_file()]
        outputs = destinations(data, *filter(is_coco_file, existing))
        report = detection_report(
            data, combinations(**MAP_OPTIONS | given), split, box_order, console.progress
        )
        outputs.deliver(report)
        return

    from boxtrail.eval.tracking.report import tracking_report
    from boxtrail.eval.tracking.result_files import find_result_files, known_length, score_result_files
    from boxtrail.eval.tracking.scoring import read_truths
    from boxtrail.formats.sequences import pair_sequences

    _refuse("there is no --data", split=split, box_order=box_order)
    if not (tracks or source):
        raise InputError(
            "say what to score: a result file (--tracks), a clip (--source) or a dataset (--data)"
        )
    sequences = pair_sequences(source, gt)
    labels = [sequence.truth for sequence in sequences]
    if not any(labels):
        _refuse("there is no ground truth", gt_first_frame=gt_first_frame is not None)
    if tracks:
        unused = {name: value for name, value in asked.items() if name not in ("classes", "min_score")}
        _refuse("--tracks scores a finished result", **unused)
        if not any(labels):
            raise InputError("--tracks needs ground truth to be scored against; give it with --gt")
    files = [file for path in tracks or [] for file in find_result_files(path, sequences)]
    outputs = destinations(*labels, *files)
    truths = read_truths(sequences, gt_first_frame) if any(labels) else []
    if tracks:
        lengths = [known_length(sequence, frames, prefer_footage=bool(source)) for sequence in sequences]
        classes, min_score = setups[0].classes, setups[0].min_score
        runs = [score_result_files(path, sequences, truths, lengths, classes, min_score) for path in tracks]
    else:
        from boxtrail.eval.tracking.runs import score_engines

        if not truths and len(setups) == 1:
            raise InputError(
                "there is nothing to score against: give --gt, or repeat --model, --imgsz, --engine, "
                "--precision, --tracker or --focus to compare each row with the first"
            )
        runs = score_engines(at_one_shape(setups), sequences, truths, frames, console.progress)
    outputs.deliver(tracking_report(runs, [] if truths else [_AGAINST_FIRST]))


def _refuse(reason: str, **given: object) -> None:
    """Fail if any of these options was given: to ignore one would give a score that was not asked for."""
    for name, value in given.items():
        if value:
            raise InputError(f"{reason}, so --{name.replace('_', '-')} cannot be used")
