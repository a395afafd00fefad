"""`boxtrail.track`: the results of one source or several, one frame at a time."""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Self

from boxtrail import defaults
from boxtrail.boxes import Detections, Tracks
from boxtrail.counting.regions import CountingRules, Regions
from boxtrail.errors import BoxtrailError, DamagedSourceError, InputError
from boxtrail.names import ClassChoice
from boxtrail.runtime.detection.detector import Detector, check_fraction
from boxtrail.runtime.detection.finders import Finders, ModelFinders
from boxtrail.runtime.detection.replay import ReplayFinders
from boxtrail.runtime.frames.crop import Crop
from boxtrail.runtime.pipeline.result import Notice, Result, Update
from boxtrail.runtime.pipeline.schedule import Schedule
from boxtrail.runtime.pipeline.series import Series
from boxtrail.runtime.pipeline.status import Status
from boxtrail.runtime.pipeline.stream import Bounds, Stream, Tracking
from boxtrail.runtime.pipeline.summary import Summary, summarise
from boxtrail.runtime.sources import Source, open_source
from boxtrail.runtime.sources.address import Address
from boxtrail.runtime.sources.camera import Camera
from boxtrail.runtime.sources.joined import join_sources
from boxtrail.runtime.sources.naming import Located, Sources, from_home, name_sources
from boxtrail.runtime.sources.paced import PacedSource
from boxtrail.trackers.settings import Settings, load_settings
from boxtrail.trackers.tracker import Tracker

__all__ = ["Result", "Run", "track"]

_SPARSEST = 30  # a file's skipped frames are held in memory until the next detected one


def track(
    source: Sources,
    model: str | Path | None = None,
    *,
    engine: str = "auto",
    device: str = "auto",
    precision: str = "auto",
    imgsz: int | str | None = None,
    classes: ClassChoice = None,
    conf: float = defaults.CONF,
    nms: str = defaults.NMS,
    nms_iou: float = defaults.NMS_IOU,
    max_detections: int = defaults.MAX_DETECTIONS,
    tracker: str | Path | Settings = defaults.TRACKER,
    min_score: float = 0.0,
    fill_gaps: bool = False,
    detect_every: int = 1,
    crop: str | Sequence[float] | None = None,
    detections: str | Path | None = None,
    start: float = 0.0,
    duration: float | None = None,
    max_frames: int | None = None,
    frame_rate: float | None = None,
    join: bool = False,
    realtime: bool = False,
    webcam_size: str | None = None,
    lines: Regions = (),
    zones: Regions = (),
    ignore: Regions = (),
    anchor: str = defaults.ANCHOR,
    margin: float = defaults.MARGIN,
    min_duration: float = 0.0,
    series: Series | None = None,
) -> "Run":
    """Track a video, a folder of images, a camera or an iterable of BGR arrays; or a list or dict of them.

    Files, a lone camera and the model are opened now, so that a mistake in any is raised here. Frames are
    read as results are asked for, a few ahead.
    """
    bounds = Bounds(start, duration, max_frames)
    check_fraction("--min-score", min_score)
    if not (isinstance(detect_every, Integral) and 1 <= detect_every <= _SPARSEST):
        raise InputError(f"--detect-every must be a whole number from 1 to {_SPARSEST}, not {detect_every!r}")
    window = None if crop is None else Crop.read(crop)
    settings = load_settings(tracker)
    located = join_sources(source) if join else name_sources(source)
    plan = CountingRules.read(lines, zones, ignore, anchor, margin, min_duration)
    series = series or Series(list(located))
    plans = {name: plan.for_source(name, series.names) for name in located}
    has_camera = any(isinstance(place, Address) for place in located.values())
    kinds = {
        isinstance(place, Address) and ("webcam" if place.is_webcam else "network")
        for place in located.values()
    }
    if has_camera and start:
        raise InputError("--start is for files, not cameras")
    if frame_rate and kinds == {"network"}:
        raise InputError("--frame-rate is for files and webcams; a network camera sets its own")
    if webcam_size and "webcam" not in kinds:
        raise InputError("--webcam-size is for webcams, and there is none among the sources")
    if detections is not None and (has_camera or len(located) > 1):
        raise InputError("--detections replays one file, not a camera or several sources")

    with ExitStack() as on_failure:
        sources: dict[str, Source] = {}
        for name, place in located.items():
            sources[name] = _open(name, place, len(located) == 1, frame_rate, realtime, webcam_size)
            on_failure.callback(sources[name].close)
        finders: Finders
        if series.finders:
            finders = series.finders
        elif detections is None:
            series.detector = series.detector or Detector(
                defaults.MODEL if model is None else model,
                engine=engine,
                device=device,
                precision=precision,
                imgsz=imgsz,
                classes=classes,
                conf=conf,
                nms=nms,
                nms_iou=nms_iou,
                max_detections=max_detections,
            )
            finders = series.finders = ModelFinders(series.detector, classes, list(sources.values()), window)
        else:
            finders = ReplayFinders(from_home(detections), model, imgsz, classes, conf, window)
        tracking = Tracking(finders, settings, bounds, min_score, fill_gaps, int(detect_every))
        streams = [Stream(name, opened, tracking, plans[name]) for name, opened in sources.items()]
        # The engine compiles without the GIL, so the kernels load meanwhile, and before any camera answers.
        # Ctrl-C does not wait for that: their first compilation is long.
        loader = threading.Thread(target=Tracker, args=[settings], name="boxtrail")
        loader.start()
        for stream in streams:
            if stream.source.state == "live":
                stream.prepare()
        loader.join()
        run = Run(streams, tracking)
        on_failure.pop_all()
    return run


def _open(
    name: str,
    place: Located,
    is_alone: bool,
    frame_rate: float | None,
    realtime: bool,
    webcam_size: str | None,
) -> Source:
    if isinstance(place, Address):
        camera = Camera(name, place, is_alone, webcam_size, frame_rate)
        if is_alone:
            camera.connect()
        return camera
    source = open_source(place, frame_rate)
    return PacedSource(source) if realtime else source


class Run:
    """An iterator of results. Leaving a loop over it ends its workers; a later loop carries on from there.

    It closes itself at the end, on an error, and when it is dropped. After the last result it raises
    DamagedSourceError if a source was damaged.
    """

    def __init__(self, streams: list[Stream], tracking: Tracking) -> None:
        self.streams = {stream.name: stream for stream in streams}
        lengths = [tracking.bounds.length(stream.source) for stream in streams]
        self.length = sum(filter(None, lengths)) if all(lengths) else None
        self._tracking = tracking
        self._schedule = Schedule(streams, tracking)
        self._updates = self._schedule.updates()
        self._latest: dict[str, Result] = {}  # by source
        self._closer = weakref.finalize(self, self._schedule.close)

    def __iter__(self) -> Iterator[Result]:
        try:
            while (result := next(self, None)) is not None:
                yield result
        finally:
            self._schedule.pause()

    def __next__(self) -> Result:
        for update in self.updates():
            if isinstance(update, Result):
                if self.streams[update.source].plan.regions:
                    self._latest[update.source] = update
                return update
            if update.counted and update.counted.events:
                # The end of an iterable, or a camera's outage, is known only after the last frame's result.
                latest, counted = self._latest[update.source], update.counted
                return replace(
                    latest,
                    tracks=Tracks.empty(),
                    detections=Detections.empty(),
                    counted=counted,
                    skipped=True,
                )
        raise StopIteration

    def updates(self) -> Iterator[Update]:
        """The results, and the notices between them, as outputs need them."""
        while self._closer.alive:
            try:
                update = next(self._updates, None)
            except BaseException:
                self.close()
                raise
            if update is None:
                self.close()
                self._raise_any_fault()
            else:
                yield update

    def interrupt(self) -> None:
        """For a signal handler: raise KeyboardInterrupt between two frames, once the counts are settled."""
        self._schedule.interrupt()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._closer()

    def cut_short(self) -> list[Notice]:
        """Close it, and give the notices that `updates` will no longer reach."""
        return self._closer() or []

    def status(self, source: str) -> Status:
        """Any thread may ask."""
        return self.streams[source].status()

    def summary(self, source: str | None = None) -> Summary:
        """Of that source, or of all."""
        streams = list(self.streams.values()) if source is None else [self.streams[source]]
        counter = streams[0].counting.counter if len(streams) == 1 and streams[0].counting else None
        reconnects = sum(stream.source.reconnects for stream in streams)
        return summarise([stream.tally for stream in streams], reconnects, counter)

    def _raise_any_fault(self) -> None:
        streams, bounds = self.streams.values(), self._tracking.bounds
        for stream in streams:
            if stream.refusal:
                raise stream.refusal
            if not (stream.tally.frames or isinstance(stream.source, Camera)):
                raise InputError(
                    f"{stream.source.name} has no frame to track from --start {bounds.start:g} on"
                )
        if not any(stream.tally.frames for stream in streams):
            raise BoxtrailError("no camera sent a frame")
        if damage := [stream.source.damage for stream in streams if stream.source.damage]:
            raise DamagedSourceError("; ".join(damage))
        if bounds.duration is None and bounds.max_frames is None and self._tracking.detection_step == 1:
            self._tracking.finders.note_end()
