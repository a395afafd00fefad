"""`boxtrail track`."""

import json
import os
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from boxtrail import defaults
from boxtrail.cli import archive, console, count, options, signals
from boxtrail.cli.times import parse_seconds
from boxtrail.errors import BoxtrailError, DamagedSourceError, InputError, OutputError

if TYPE_CHECKING:
    from boxtrail.runtime.pipeline.run import Run

_SOURCE_HELP = (
    "Videos, folders or globs of videos, folders of images, webcam numbers, or RTSP, RTMP and HTTP URLs. "
    "NAME=SOURCE names one. ${VARIABLE} in a URL is read from the environment."
)
_OUT_HELP = (
    ".txt (MOTChallenge), .csv, .jsonl, .mp4 or .png (all paths); - is JSON Lines on standard output. "
    "{source} stands for a source's name. May repeat."
)
_LISTEN_HELP = "HOST:PORT or PORT for --show. Beyond loopback it needs BOXTRAIL_TOKEN."
_LIVE = "Live"
_FILES_LISTED = 12


def track(
    sources: Annotated[list[str], Argument(help=_SOURCE_HELP, metavar="SOURCE...")],
    out: Annotated[list[Path] | None, Option(help=_OUT_HELP)] = None,
    model: options.Model = None,
    classes: options.Classes = None,
    imgsz: options.Imgsz = None,
    tracker: options.Tracker = defaults.TRACKER,
    engine: options.Engine = "auto",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    conf: options.Conf = defaults.CONF,
    min_score: options.MinScore = 0.0,
    nms: options.Nms = defaults.NMS,
    nms_iou: options.NmsIou = defaults.NMS_IOU,
    max_detections: options.MaxDetections = defaults.MAX_DETECTIONS,
    fill_gaps: Annotated[
        bool, Option("--fill-gaps", help="Interpolate tracks across gaps of up to 1 s.")
    ] = False,
    detect_every: options.DetectEvery = 1,
    crop: options.Crop = None,
    start: Annotated[str, Option(help="Where to begin: 90, 1.5m or 1:30.")] = "0",
    duration: Annotated[str | None, Option(help="How much to track: 90, 1.5m or 1:30.")] = None,
    max_frames: Annotated[int | None, Option(help="Stop after this many frames of each source.")] = None,
    frame_rate: Annotated[
        float | None, Option(help="Time the frames by this rate, not by the file's own.")
    ] = None,
    join: Annotated[
        bool, Option("--join", help="Track a recorder's consecutive files as one video.")
    ] = False,
    save_detections: Annotated[Path | None, Option(help="Record the detector's output.")] = None,
    detections: Annotated[Path | None, Option(help="Replay recorded detections, with no detector.")] = None,
    realtime: Annotated[
        bool, Option("--realtime", help="Play files as if they were cameras.", rich_help_panel=_LIVE)
    ] = False,
    webcam_size: Annotated[
        str | None, Option(help="WIDTHxHEIGHT to ask a webcam for.", rich_help_panel=_LIVE)
    ] = None,
    segment: Annotated[
        str | None, Option(help="Start new output files this often: 10m or 1h.", rich_help_panel=_LIVE)
    ] = None,
    show: Annotated[
        bool, Option("--show", help="Serve a page to watch in a browser.", rich_help_panel=_LIVE)
    ] = False,
    listen: Annotated[
        str | None, Option(help=_LISTEN_HELP, show_default="127.0.0.1:8470", rich_help_panel=_LIVE)
    ] = None,
    resume: archive.Resume = False,
    cluster: archive.Cluster = None,
    line: count.Lines = None,
    zone: count.Zones = None,
    ignore: count.Ignore = None,
    anchor: count.Anchor = defaults.ANCHOR,
    margin: count.Margin = defaults.MARGIN,
    min_duration: count.MinDuration = "0",
    events: count.Events = None,
    objects: count.Objects = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Track the objects in videos or from cameras."""
    from boxtrail.runtime.archive import Archive, Files, find_sources
    from boxtrail.runtime.archive.finding import FoundSources
    from boxtrail.runtime.archive.records import Record, write_record
    from boxtrail.runtime.pipeline import run as runtime
    from boxtrail.runtime.sinks.outputs import STANDARD_OUTPUT, Outputs
    from boxtrail.runtime.sources import heap
    from boxtrail.runtime.sources.address import Address
    from boxtrail.runtime.sources.base import Parts
    from boxtrail.runtime.sources.joined import join_sources
    from boxtrail.runtime.sources.naming import from_home

    if as_json and STANDARD_OUTPUT in (*(out or []), save_detections, events, objects):
        raise InputError("--json and - both need standard output; give only one")
    count.check_events(events, line, zone)
    start_run = partial(
        runtime.track,
        model=model,
        engine=engine,
        device=device,
        precision=precision,
        imgsz=imgsz,
        classes=classes,
        conf=conf,
        nms=nms,
        nms_iou=nms_iou,
        max_detections=max_detections,
        tracker=tracker,
        min_score=min_score,
        fill_gaps=fill_gaps,
        detect_every=detect_every,
        crop=crop,
        detections=detections,
        start=parse_seconds("--start", start),
        duration=None if duration is None else parse_seconds("--duration", duration),
        max_frames=max_frames,
        frame_rate=frame_rate,
        realtime=realtime,
        webcam_size=webcam_size,
        lines=line or (),
        zones=zone or (),
        ignore=ignore or (),
        anchor=anchor,
        margin=margin,
        min_duration=parse_seconds("--min-duration", min_duration),
    )
    if join and (resume or cluster):
        raise InputError("--join tracks one long video, which --resume and --cluster cannot split")
    found = FoundSources(join_sources(sources), False) if join else find_sources(sources)
    files = Files(out or [], save_detections, events, objects)
    together = {"--realtime": realtime, "--segment": segment, "--show": show or listen}
    if not join and archive.is_wanted(found, files, together, resume, cluster):
        archive.track_all(Archive(found, files, start_run.keywords, overwrite, resume, cluster), as_json)
        return
    located = found.places
    liveness = {name: realtime or isinstance(place, Address) for name, place in located.items()}
    if any(liveness.values()):
        heap.limit_arenas()
    inputs = [place for place in located.values() if isinstance(place, Path)]
    inputs += [path for place in located.values() if isinstance(place, Parts) for path in place.paths]
    outputs = Outputs(
        out or [],
        save_detections,
        events=events,
        objects=objects,
        sources=liveness,
        segment=None if segment is None else parse_seconds("--segment", segment),
        inputs=inputs + [from_home(name) for name in (model, tracker, detections) if name],
        overwrite=overwrite,
    )
    with ExitStack() as stack:
        viewer = None
        if show or listen:
            from boxtrail.runtime.web import DEFAULT_ADDRESS, Viewer

            viewer = stack.enter_context(Viewer(listen or DEFAULT_ADDRESS, os.environ.get("BOXTRAIL_TOKEN")))
            console.say(viewer.invitation)
            if not any(liveness.values()):
                console.say("A file is tracked at full speed; add --realtime to watch it at its own.")
        run = start_run(located)

        @stack.callback
        def mark_videos() -> None:
            """So that the next run does not take them for parts."""
            for path in outputs.written:
                if join and path.suffix.lower() == ".mp4":
                    write_record(path, Record())

        pages = {name: viewer.add_source(name, partial(run.status, name)) for name in located if viewer}
        try:
            with (
                run,
                signals.first_sent_to(run.interrupt),
                closing(outputs.record(run, pages)) as results,
                console.progress("Tracking", run.length) as advance,
            ):
                for _ in results:
                    advance()
        except (DamagedSourceError, KeyboardInterrupt):
            _report(run, outputs.written, as_json, is_whole=False)
            outputs.raise_any_fault()
            raise
        except BoxtrailError as error:
            is_of_one_output = isinstance(error, OutputError) and not outputs.have_all_failed
            # The other outputs, or the other sources, ran to their end.
            if is_of_one_output or any(error is stream.refusal for stream in run.streams.values()):
                _report(run, outputs.written, as_json, is_whole=False)
                raise
            if not outputs.written:
                raise
            raise BoxtrailError(f"{error}; the results so far are in {_listed(outputs.written)}") from error
        _report(run, outputs.written, as_json, is_whole=True)


def _report(run: "Run", written: list[Path], as_json: bool, is_whole: bool) -> None:
    summary = run.summary()
    if summary.frames:
        _describe(run, is_whole)
    if written:
        console.say(f"{'Wrote' if is_whole else 'The results so far are in'} {_listed(written)}")
    if as_json:
        sources = {name: asdict(run.summary(name)) for name in run.streams}
        outputs = list(map(str, written))
        print(json.dumps({**asdict(summary), "complete": is_whole, "outputs": outputs, "sources": sources}))


def _describe(run: "Run", is_whole: bool) -> None:
    from boxtrail.counting.saved import describe
    from boxtrail.runtime.pipeline.summary import TINY_HEIGHT

    summary, detector = run.summary(), "replayed detections"
    if summary.input_shape:
        shapes = dict.fromkeys(run.summary(name).input_shape for name in run.streams)
        sizes = " and ".join(f"{shape[1]}x{shape[0]}" for shape in shapes if shape)
        place = "" if summary.device == "cpu" else f" on {summary.device}"
        detector = f"{summary.engine}{place}, {summary.precision}, {sizes}"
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
    for name, stream in run.streams.items():
        own = run.summary(name)
        if stream.source.is_live:
            console.say(f"{name}: {own.frames} frames, {own.dropped} dropped, {own.reconnects} reconnects")
        elif len(run.streams) > 1:
            console.say(f"{name}: {own.frames} frames, {own.tracks} tracks")
        if counting := stream.counting:
            # The full description runs the detector again, which would hold up a Ctrl-C.
            for line in counting.describe() if is_whole else describe(counting.counter):
                console.say(line)


def _listed(paths: list[Path]) -> str:
    more = f" and {len(paths) - _FILES_LISTED} more" if len(paths) > _FILES_LISTED else ""
    return ", ".join(map(str, paths[:_FILES_LISTED])) + more
