"""`boxtrail.track`: a source's results, one frame at a time."""

import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from boxtrail import defaults
from boxtrail.errors import DamagedSourceError, InputError
from boxtrail.names import ClassChoice, ClassNames
from boxtrail.runtime.detector import Detector, check_fraction
from boxtrail.runtime.finders import Finder, ModelFinder, ReplayFinder
from boxtrail.runtime.letterbox import parse_imgsz
from boxtrail.runtime.model_file import inspect_model
from boxtrail.runtime.models import resolve_model
from boxtrail.runtime.result import Result
from boxtrail.runtime.sources import Source, SourceLike, open_source
from boxtrail.runtime.stream import Bounds, Stream
from boxtrail.runtime.summary import Summary
from boxtrail.trackers.tracker import Tracker

__all__ = ["Result", "Run", "track"]


def track(
    source: SourceLike,
    model: str | Path | None = None,
    *,
    engine: str = "auto",
    device: str = "cpu",
    precision: str = "auto",
    imgsz: int | str | None = None,
    classes: ClassChoice = None,
    conf: float = defaults.CONF,
    nms: str = defaults.NMS,
    nms_iou: float = defaults.NMS_IOU,
    tracker: str | Path = defaults.TRACKER,
    min_score: float = 0.0,
    fill_gaps: bool = False,
    detections: str | Path | None = None,
    start: float = 0.0,
    duration: float | None = None,
    max_frames: int | None = None,
    frame_rate: float | None = None,
) -> "Run":
    """Track a video file, a folder of images or an iterable of BGR arrays.

    The source and the model are opened now, so that a mistake in either is raised here. Frames are read
    as results are asked for, a few ahead.
    """
    bounds = Bounds(start, duration, max_frames)
    check_fraction("--min-score", min_score)
    opened = open_source(source, frame_rate)
    try:
        follower = Tracker(str(tracker), opened.frame_rate)
        finder: Finder
        if detections is None:
            detector = Detector(
                defaults.MODEL if model is None else model,
                engine=engine,
                device=device,
                precision=precision,
                imgsz=imgsz,
                classes=classes,
                conf=conf,
                nms=nms,
                nms_iou=nms_iou,
            )
            finder = ModelFinder(detector, opened)
        else:
            check_fraction("--conf", conf)
            names = inspect_model(resolve_model(model)).names if model else ClassNames()
            size = parse_imgsz(imgsz or defaults.IMGSZ)
            finder = ReplayFinder(Path(detections), opened, size, names, classes, conf)
        return Run(opened, Stream(opened, finder, follower, bounds), bounds, min_score, fill_gaps)
    except BaseException:
        opened.close()
        raise


class Run:
    """An iterator of results. Leaving a loop over it ends its threads; a later loop carries on from there.

    It closes itself at the end, on an error, and when it is dropped. After the last result of a damaged
    source it raises DamagedSourceError.
    """

    def __init__(
        self, source: Source, stream: Stream, bounds: Bounds, min_score: float, fill_gaps: bool
    ) -> None:
        self.source = source
        self.length = bounds.length(source)
        self.tally = stream.tally
        self._stream, self._bounds = stream, bounds
        self._results = stream.results(min_score, fill_gaps)
        self._closer = weakref.finalize(self, stream.close)

    def __iter__(self) -> Iterator[Result]:
        try:
            while (result := next(self, None)) is not None:
                yield result
        finally:
            self._stream.pause()

    def __next__(self) -> Result:
        if not self._closer.alive:
            raise StopIteration
        try:
            result = next(self._results, None)
        except BaseException:
            self.close()
            raise
        if result is not None:
            return result
        self.close()
        if not self.summary().frames:
            raise InputError(
                f"{self.source.name} has no frame to track from --start {self._bounds.start:g} on"
            )
        if self.source.damage:
            raise DamagedSourceError(self.source.damage)
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._closer()

    def summary(self) -> Summary:
        return self.tally.summary()
