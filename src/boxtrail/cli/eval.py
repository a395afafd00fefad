"""`boxtrail eval`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from boxtrail import defaults
from boxtrail.cli import console, options, results, rows
from boxtrail.errors import InputError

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
        Option(
            help="The lowest confidence kept.",
            show_default=f"{defaults.CONF}, or 0.001 with --data",
        ),
    ] = None,
    min_score: options.MinScore = 0.0,
    nms: options.Nms = defaults.NMS,
    nms_iou: options.NmsIou = defaults.NMS_IOU,
    fill_gaps: Annotated[bool, Option("--fill-gaps", help="Interpolate gaps, as in `track`.")] = False,
    detect_every: options.DetectEvery = 1,
    crop: options.Crop = None,
    frame_rate: Annotated[float | None, Option(help="For images with no seqinfo.ini.")] = None,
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

    def destinations(*inputs: Path | str | None) -> results.Destinations:
        paths = [Path(name) for name in (*inputs, *(model or []), *(tracker or [])) if name]
        return results.Destinations(out, as_json=as_json, overwrite=overwrite, inputs=paths)

    if frames is not None and not 1 <= frames <= _MOST_FRAMES:
        raise InputError(f"--frames must be from 1 to {_MOST_FRAMES:,}, not {frames}")
    if not 0 <= min_score <= 1:
        raise InputError(f"--min-score must be from 0 to 1, not {min_score:g}")
    choices = (model, imgsz, engine, precision, tracker)
    detector: dict[str, Any] = {"device": device, "nms": nms, "nms_iou": nms_iou, "classes": classes}
    tracking = {
        "tracker": tracker,
        "fill_gaps": fill_gaps,
        "frame_rate": frame_rate,
        "crop": crop,
        "detect_every": detect_every != 1,
    }

    if data:
        from boxtrail.eval.detection.report import detection_report
        from boxtrail.eval.setups import SetupGrid
        from boxtrail.formats.coco import is_coco_file

        unused = {"gt": gt, "tracks": tracks, "source": source, "frames": frames, "min_score": min_score}
        unused["gt_first_frame"] = gt_first_frame is not None
        _refuse("--data scores detections in images", **unused, **tracking)
        # Which files the dataset uses is known only once it is read, so no COCO file is ever replaced.
        existing = [path for path in map(Path, out or []) if path.is_file()]
        outputs = destinations(data, *filter(is_coco_file, existing))
        report = detection_report(
            data, SetupGrid(*choices), split, box_order, conf=conf, progress=console.progress, **detector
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
            **tracking,
        )
        if not any(labels):
            raise InputError("--tracks needs ground truth to be scored against; give it with --gt")
    files = [file for path in tracks or [] for file in find_result_files(path, sequences)]
    outputs = destinations(*labels, *files)
    truths = read_truths(sequences, gt_first_frame) if any(labels) else []
    if tracks:
        lengths = [known_length(sequence, frames, prefer_footage=bool(source)) for sequence in sequences]
        runs = [score_result_files(path, sequences, truths, lengths, classes, min_score) for path in tracks]
    else:
        from boxtrail.eval.setups import SetupGrid
        from boxtrail.eval.tracking.runs import score_engines

        if not truths and len(SetupGrid(*choices).combinations()) == 1:
            raise InputError(
                "there is nothing to score against: give --gt, or repeat --model, --imgsz, --engine, "
                "--precision or --tracker to compare each row with the first"
            )
        runs = score_engines(
            SetupGrid(*choices).setups(),
            sequences,
            truths,
            progress=console.progress,
            frames=frames,
            conf=defaults.CONF if conf is None else conf,
            min_score=min_score,
            fill_gaps=fill_gaps,
            detect_every=detect_every,
            crop=crop,
            frame_rate=frame_rate,
            **detector,
        )
    outputs.deliver(tracking_report(runs, [] if truths else [_AGAINST_FIRST]))


def _refuse(reason: str, **given: object) -> None:
    """Fail if any of these options was given: to ignore one would give a score that was not asked for."""
    for name, value in given.items():
        if value:
            raise InputError(f"{reason}, so --{name.replace('_', '-')} cannot be used")
