"""The stages of one source: read, find, estimate the camera's motion, track, count."""

import itertools
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from queue import SimpleQueue
from time import perf_counter

import numpy as np

from boxtrail.errors import InputError
from boxtrail.runtime.counting import Counting
from boxtrail.runtime.finders import Finders, Found, Worker
from boxtrail.runtime.result import Result
from boxtrail.runtime.sources import Frame, Source
from boxtrail.runtime.sources.base import TIME_SLACK, timed
from boxtrail.runtime.status import Status
from boxtrail.runtime.summary import Tally
from boxtrail.trackers import camera_motion
from boxtrail.trackers.gaps import GapFiller
from boxtrail.trackers.regions import Plan
from boxtrail.trackers.settings import Settings
from boxtrail.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

_Views = SimpleQueue[camera_motion.View | None]


@dataclass(frozen=True)
class Bounds:
    start: float = 0.0
    duration: float | None = None
    max_frames: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.start, Real) and 0 <= self.start < math.inf):
            raise InputError(f"--start must be zero or more seconds, not {self.start!r}")
        if self.duration is not None and not (
            isinstance(self.duration, Real) and 0 < self.duration < math.inf
        ):
            raise InputError(f"--duration must be above zero seconds, not {self.duration!r}")
        if self.max_frames is not None and self.max_frames < 1:
            raise InputError(f"--max-frames must be at least 1, not {self.max_frames}")

    def frames(self, source: Source) -> Iterator[Frame]:
        end = self.start + (self.duration or math.inf) - TIME_SLACK
        timely = itertools.takewhile(lambda frame: frame.time < end, source.frames(self.start))
        # Live frames may yet be dropped, so they are counted where they take their turn.
        return timely if source.is_live else itertools.islice(timely, self.max_frames)

    def length(self, source: Source) -> int | None:
        """An estimate, for a progress bar."""
        if source.is_live and not source.length:
            return None
        limits = [
            source.length and source.length - self.start * source.frame_rate,
            self.duration and self.duration * source.frame_rate,
            self.max_frames,
        ]
        return min((max(1, round(limit)) for limit in limits if limit), default=None)


@dataclass(frozen=True)
class Tracking:
    """What the sources of a run have in common."""

    finders: Finders
    settings: Settings
    bounds: Bounds
    min_score: float
    fill_gaps: bool


@dataclass(slots=True)
class Job:
    stream: "Stream"
    frame: Frame
    previous_view: _Views  # filled by the worker of the frame before
    view: _Views
    found: Found | None = None
    motion: np.ndarray | None = None


class Stream:
    def __init__(self, name: str, source: Source, tracking: Tracking, plan: Plan) -> None:
        self.name, self.source = name, source
        self.tally = Tally()
        self.counting: Counting | None = None
        self.refusal: InputError | None = None
        self._tracking, self.plan = tracking, plan
        self._workers: list[Worker] = []
        self._filler: GapFiller[Result] | None = GapFiller() if tracking.fill_gaps else None
        self._view: _Views = SimpleQueue()
        self._view.put(None)
        self._has_ended = False

    def prepare(self) -> None:
        """Call it once the source has a first frame."""
        if self._workers:
            return
        source, settings = self.source, self._tracking.settings
        if source.is_live and settings.counts_updates:  # drops and outages make a count of frames untrue
            settings = replace(settings, counts_updates=False, lifetime=settings.lifetime / source.frame_rate)
        self._tracker = Tracker(settings, source.frame_rate)
        finder, workers = self._tracking.finders.open(source, settings.compensates_motion)
        self.counting = Counting(self.plan, self.name, source.shape, finder.names, finder.left_out)
        self._finder = self.tally.finder = finder
        self._workers = workers

    def frames(self) -> Iterator[Frame]:
        try:
            if not self.source.connect():
                return
        except InputError as error:  # one of several cameras, and the others carry on
            logger.error("%s", error)
            self.refusal = error
            return
        self.prepare()
        yield from timed(self._tracking.bounds.frames(self.source))

    def job(self, frame: Frame) -> Job:
        previous_view, self._view = self._view, SimpleQueue()
        return Job(self, frame, previous_view, self._view)

    def work(self, job: Job, worker: int) -> None:
        """What needs no tracker, on that worker's thread."""
        view = None
        try:
            found = job.found = self._workers[worker](job.frame)
            view = found.view
        finally:
            job.view.put(view)
        # Jobs are taken in order, so the frame before is done or under way.
        if view is not None and (previous := job.previous_view.get()) is not None:
            started = perf_counter()
            job.motion = camera_motion.estimate(previous, view)
            found.seconds["motion"] = perf_counter() - started

    def track(self, job: Job) -> Iterator[Result]:
        """The results that this frame completes."""
        frame, found, tally, started = job.frame, job.found, self.tally, perf_counter()
        assert found and self.counting
        detections = self.counting.screen(found.detections)
        tracks = self._tracker.update(detections, frame.time, motion=job.motion)
        ended = perf_counter()
        for stage, seconds in {"decoding": frame.read_seconds, **found.seconds}.items():
            tally.add_time(stage, seconds)
        tally.add_time("tracking", ended - started)
        tally.dropped += frame.dropped
        result = Result(
            frame.number,
            frame.time,
            tracks,
            detections,
            self._finder.names,
            ended - frame.read_at,
            self.source.shape,
            frame.picture,
            self.name,
            frame.clock,
        )
        if self._filler is None:
            yield self._reported(result)
        else:
            for held, filled in self._filler.push(result, frame.time, tracks):
                yield self._reported(replace(held, tracks=filled))

    def flush(self) -> Iterator[Result]:
        for held, tracks in self._filler.flush() if self._filler else ():
            yield self._reported(replace(held, tracks=tracks))

    def end(self) -> None:
        self._has_ended = True
        if self.counting:
            self.counting.finish()

    def status(self) -> Status:
        state = "ended" if self._has_ended else self.source.state
        return Status(state, self.tally.frames, self.tally.dropped, self.source.reconnects)

    def _reported(self, result: Result) -> Result:
        if min_score := self._tracking.min_score:
            result.tracks = result.tracks[result.tracks.scores >= min_score]
        assert self.counting
        self.counting.add(result)
        self.tally.add(result)
        return result
