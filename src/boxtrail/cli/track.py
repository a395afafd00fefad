"""`boxtrail track`."""

import json
import re
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from boxtrail import defaults
from boxtrail.cli import console, options
from boxtrail.errors import BoxtrailError, DamagedSourceError, InputError

if TYPE_CHECKING:
    from boxtrail.runtime.summary import Summary

_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600}


def track(
    source: Annotated[str, Argument(help="A video file, or a folder of images.")],
    out: Annotated[
        list[Path] | None,
        Option(
            help=".txt (MOTChallenge), .csv, .jsonl or .mp4; - is JSON Lines on standard output. May repeat."
        ),
    ] = None,
    model: options.Model = None,
    classes: options.Classes = None,
    imgsz: options.Imgsz = None,
    tracker: options.Tracker = defaults.TRACKER,
    engine: options.Engine = "auto",
    device: options.Device = "cpu",
    precision: options.Precision = "auto",
    conf: options.Conf = defaults.CONF,
    min_score: options.MinScore = 0.0,
    nms: options.Nms = defaults.NMS,
    nms_iou: options.NmsIou = defaults.NMS_IOU,
    fill_gaps: Annotated[
        bool, Option("--fill-gaps", help="Interpolate tracks across gaps of up to 1 s.")
    ] = False,
    start: Annotated[str, Option(help="Where to begin: 90, 1.5m or 1:30.")] = "0",
    duration: Annotated[str | None, Option(help="How much to track: 90, 1.5m or 1:30.")] = None,
    max_frames: Annotated[int | None, Option(help="Stop after this many frames.")] = None,
    frame_rate: Annotated[float | None, Option(help="Of a folder of images.", show_default="30")] = None,
    save_detections: Annotated[Path | None, Option(help="Record the detector's output.")] = None,
    detections: Annotated[Path | None, Option(help="Replay recorded detections, with no detector.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Track the objects in a video."""
    from boxtrail.runtime import run as runtime
    from boxtrail.runtime.sinks.outputs import STANDARD_OUTPUT, Outputs, numbered

    if not out:
        names = numbered(Path(f"{Path(source).resolve().stem}-tracks"), ".csv")
        out = [next(name for name in names if not name.exists())]
    if as_json and STANDARD_OUTPUT in (*out, save_detections):
        raise InputError("--json and - both need standard output; give only one")
    inputs = [Path(name).expanduser() for name in (source, model, tracker, detections) if name]
    outputs = Outputs(out, save_detections, inputs=inputs, overwrite=overwrite)
    run = runtime.track(
        source,
        model,
        engine=engine,
        device=device,
        precision=precision,
        imgsz=imgsz,
        classes=classes,
        conf=conf,
        nms=nms,
        nms_iou=nms_iou,
        tracker=tracker,
        min_score=min_score,
        fill_gaps=fill_gaps,
        detections=detections,
        start=parse_seconds("--start", start),
        duration=None if duration is None else parse_seconds("--duration", duration),
        max_frames=max_frames,
        frame_rate=frame_rate,
    )
    try:
        with (
            run,
            closing(outputs.record(run)) as results,
            console.progress("Tracking", run.length) as advance,
        ):
            for _ in results:
                advance()
    except (DamagedSourceError, KeyboardInterrupt):
        _report(run.summary(), outputs.written, as_json, is_whole=False)
        raise
    except BoxtrailError as error:
        if not outputs.written:
            raise
        raise BoxtrailError(f"{error}; the results so far are in {_listed(outputs.written)}") from error
    _report(run.summary(), outputs.written, as_json, is_whole=True)


def parse_seconds(option: str, text: str) -> float:
    number = r"\d+\.?\d*|\.\d+"
    if match := re.fullmatch(rf"\s*({number})\s*(ms|s|m|h|)\s*", text.lower()):
        return float(match[1]) * _UNITS[match[2]]
    if re.fullmatch(rf"\s*(\d+:){{1,2}}({number})\s*", text):
        return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))
    raise InputError(f"{option} takes a time of zero or more, such as 90, 1.5m or 1:30, not {text!r}")


def _report(summary: "Summary", written: list[Path], as_json: bool, is_whole: bool) -> None:
    from boxtrail.runtime.summary import TINY_HEIGHT

    detector = "replayed detections"
    if summary.input_shape:
        height, width = summary.input_shape
        detector = f"{summary.engine}, {summary.precision}, {width}x{height}"
    console.say(f"{summary.frames} frames in {summary.seconds:.2f} s: {summary.fps:.0f} FPS ({detector})")
    stages = ", ".join(f"{stage} {ms:.2f}" for stage, ms in summary.stage_ms.items())
    console.say(f"ms a frame, side by side: {stages}")
    if summary.tracks:
        by_class = ", ".join(f"{name} {count}" for name, count in summary.tracks_by_class.items())
        console.say(f"{summary.tracks} tracks: {by_class}")
        console.say("Tracks are not a head count: an object that is lost and found again gets a new one.")
    else:
        console.say("No tracks. For small objects, try a larger --imgsz.")
    if summary.input_shape and summary.tiny_share > 0.5:
        console.say(f"Most objects were under {TINY_HEIGHT} px tall for the detector; try a larger --imgsz.")
    if written:
        console.say(f"{'Wrote' if is_whole else 'The results so far are in'} {_listed(written)}")
    if as_json:
        print(json.dumps({**asdict(summary), "complete": is_whole, "outputs": list(map(str, written))}))


def _listed(paths: list[Path]) -> str:
    return ", ".join(map(str, paths))
