"""`boxtrail eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from boxtrail import defaults
from boxtrail.cli import console, options, results, rows
from boxtrail.errors import InputError

if TYPE_CHECKING:
    from boxtrail.eval.report.content import Report
    from boxtrail.formats.sequences import Sequence

_MOST_FRAMES = 10**15
_AGAINST_FIRST = (
    "There is no ground truth, so every row is scored against the first row's tracks. "
    "The scores measure agreement, not accuracy."
)


def evaluate(
    gt: Annotated[
        Path | None, Option(help="Ground truth: a file, a sequence, or a folder of sequences.")
    ] = None,
    gt_first_frame: results.GtFirstFrame = None,
    tracks: Annotated[
        list[Path] | None,
        Option(
            metavar="<path>", help="A result file, or a folder with one for each sequence." + rows.REPEATS
        ),
    ] = None,
    source: Annotated[
        Path | None, Option(help="A video, a folder of images, a sequence, or a folder of sequences.")
    ] = None,
    data: Annotated[
        Path | None, Option(help="Score detections on a YOLO, COCO or Pascal VOC dataset.")
    ] = None,
    frames: Annotated[
        int | None,
        Option(metavar="N", help="The length of a sequence: frames 1 to N count."),
    ] = None,
    classes: options.Classes = None,
    model: rows.Models = None,
    imgsz: rows.Sizes = None,
    engine: rows.Engines = None,
    precision: rows.Precisions = None,
    tracker: rows.Trackers = None,
    device: options.Device = "auto",
    conf: Annotated[
        float | None,
        Option(help="The detector's floor.", show_default=f"{defaults.CONF}, or 0.001 with --data"),
    ] = None,
    min_score: options.MinScore = 0.0,
    nms: options.Nms = defaults.NMS,
    nms_iou: options.NmsIou = defaults.NMS_IOU,
    fill_gaps: Annotated[bool, Option("--fill-gaps", help="Interpolate gaps, as in `track`.")] = False,
    detect_every: options.DetectEvery = 1,
    crop: options.Crop = None,
    frame_rate: Annotated[float | None, Option(help="Of a folder of images with no seqinfo.ini.")] = None,
    split: Annotated[
        str | None,
        Option(help="With --data: train, val, test or all.", show_default="val, else test, else all"),
    ] = None,
    box_order: Annotated[
        str | None, Option(help="With --data: xyxy, xywh, cxcywh or yxyx, with an n after it if normalised.")
    ] = None,
    out: results.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score tracks against ground truth, engines against each other, or a detector on a dataset."""
    from boxtrail.formats.sequences import pair_sequences

    def destinations(*inputs: Path | str | None) -> results.Destinations:
        paths = [Path(name) for name in (*inputs, *(model or []), *(tracker or [])) if name]
        return results.Destinations(out, as_json=as_json, overwrite=overwrite, inputs=paths)

    if frames is not None and not 1 <= frames <= _MOST_FRAMES:
        raise InputError(f"--frames must be from 1 to {_MOST_FRAMES:.0e}, not {frames}")
    if not 0 <= min_score <= 1:
        raise InputError(f"--min-score must be from 0 to 1, not {min_score}")
    choices = (model, imgsz, engine, precision, tracker)
    detector = {"device": device, "nms": nms, "nms_iou": nms_iou, "classes": classes}
    following = {
        "tracker": tracker,
        "fill_gaps": fill_gaps,
        "frame_rate": frame_rate,
        "crop": crop,
        "detect_every": detect_every != 1,
    }

    if data:
        from boxtrail.eval.detection.report import detection_report
        from boxtrail.eval.setups import Grid
        from boxtrail.formats.coco import is_coco_file

        unused = {"gt": gt, "tracks": tracks, "source": source, "frames": frames, "min_score": min_score}
        _refuse(
            "--data scores detections in images",
            gt_first_frame=gt_first_frame is not None,
            **unused,
            **following,
        )
        # Which files the dataset uses is known only once it is read, so no COCO file is ever replaced.
        existing = [path for path in map(Path, out or []) if path.is_file()]
        destinations(data, *filter(is_coco_file, existing)).deliver(
            detection_report(
                data,
                Grid(*choices),
                split=split,
                box_order=box_order,
                conf=conf,
                progress=console.progress,
                **detector,
            )
        )
        return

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
        from boxtrail.eval.tracking.result_files import find_result_files

        _refuse(
            "--tracks scores a finished result",
            model=model,
            imgsz=imgsz,
            precision=precision,
            conf=conf is not None,
            engine=engine,
            device=device != "auto",
            nms=nms != defaults.NMS,
            nms_iou=nms_iou != defaults.NMS_IOU,
            **following,
        )
        if not any(labels):
            raise InputError("--tracks needs ground truth to be scored against; give it with --gt")
        files = [file for path in tracks for file in find_result_files(path, sequences)]
        destinations(*labels, *files).deliver(
            _score_files(
                tracks,
                sequences,
                gt_first_frame,
                frames,
                classes,
                min_score,
                prefer_footage=source is not None,
            )
        )
        return

    destinations(*labels).deliver(
        _score_engines(
            choices,
            sequences,
            gt_first_frame,
            frames=frames,
            conf=defaults.CONF if conf is None else conf,
            min_score=min_score,
            fill_gaps=fill_gaps,
            detect_every=detect_every,
            crop=crop,
            frame_rate=frame_rate,
            **detector,
        )
    )


def _refuse(reason: str, **given: object) -> None:
    """Ignoring an option would give a score that is not the one asked for."""
    for name, value in given.items():
        if value:
            raise InputError(f"{reason}, so --{name.replace('_', '-')} cannot be used")


def _score_files(
    tracks: list[Path],
    sequences: list["Sequence"],
    gt_first_frame: int | None,
    frames: int | None,
    classes: list[str] | None,
    min_score: float,
    *,
    prefer_footage: bool,
) -> "Report":
    from boxtrail.eval.tracking.report import tracking_report
    from boxtrail.eval.tracking.result_files import known_length, score_result_files
    from boxtrail.eval.tracking.scoring import read_truths

    truths = read_truths(sequences, gt_first_frame)
    lengths = [known_length(sequence, frames, prefer_footage=prefer_footage) for sequence in sequences]
    return tracking_report(
        [
            score_result_files(path, sequences, truths, lengths, classes=classes, min_score=min_score)
            for path in tracks
        ]
    )


def _score_engines(
    choices: tuple[list[str] | None, ...],
    sequences: list["Sequence"],
    gt_first_frame: int | None,
    **settings: Any,
) -> "Report":
    from boxtrail.eval.setups import Grid
    from boxtrail.eval.tracking.report import tracking_report
    from boxtrail.eval.tracking.runs import score_engines
    from boxtrail.eval.tracking.scoring import read_truths

    truths = read_truths(sequences, gt_first_frame) if any(sequence.truth for sequence in sequences) else None
    grid = Grid(*choices)
    if truths is None and len(grid.combinations()) == 1:
        raise InputError(
            "there is nothing to score against: give --gt, or repeat --model, --imgsz, --engine, "
            "--precision or --tracker to compare each row with the first"
        )
    runs = score_engines(grid.setups(), sequences, truths, progress=console.progress, **settings)
    return tracking_report(runs, [] if truths else [_AGAINST_FIRST])
