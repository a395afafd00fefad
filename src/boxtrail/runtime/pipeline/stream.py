"""The stages of one source: read, find, estimate the camera's motion, track, count."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Real
from queue import SimpleQueue
from time import perf_counter
from typing import Any

import numpy as np

from boxtrail.boxes import Detections, Tracks
from boxtrail.counting.crossings import LOST_AFTER
from boxtrail.counting.regions import CountingRules
from boxtrail.counting.saved import Counting
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.runtime.detection.finders import Finders, Found, Worker
from boxtrail.runtime.pipeline.result import Notice, Result
from boxtrail.runtime.pipeline.status import Status
from boxtrail.runtime.pipeline.summary import Tally
from boxtrail.runtime.sources import Frame, Source
from boxtrail.runtime.sources.base import TIME_SLACK, timed
from boxtrail.runtime.sources.paced import PacedSource
from boxtrail.trackers import camera_motion
from boxtrail.trackers.carrying import Carrier
from boxtrail.trackers.gaps import GapFiller
from boxtrail.trackers.settings import Settings
from boxtrail.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

_Views = SimpleQueue[camera_motion.GreyFrame | None]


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
        if isinstance(source, PacedSource):
            return source.paced(_marking_last(self._timely(source.file)))
        if source.is_live:  # its frames may yet be dropped, so they are counted where they take their turn
            return self._timely(source)
        frames = itertools.islice(self._timely(source), self.max_frames)
        # An iterable's next frame may depend on this one's result, so it cannot be waited for.
        return frames if source.stored is None else _marking_last(frames)

    def _timely(self, source: Source) -> Iterator[Frame]:
        end = self.start + (self.duration or math.inf) - TIME_SLACK
        return itertools.takewhile(lambda frame: frame.time < end, source.frames(self.start))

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


def _marking_last(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Reads one ahead, so that the last result can bring the events that the end settles."""
    frame = next(frames, None)
    while frame:
        try:
            following = next(frames, None)
        except Exception:
            yield frame
            raise
        frame.is_last = following is None
        yield frame
        frame = following


@dataclass(frozen=True)
class Tracking:
    """What the sources of a run have in common."""

    finders: Finders
    settings: Settings
    bounds: Bounds
    min_score: float
    fill_gaps: bool
    detect_every: int

    @property
    def detection_step(self) -> int:
        """The frames from one detection to the next, which a recording may know better than the option."""
        return max(self.detect_every, self.finders.detect_every)


@dataclass(slots=True)
class Job:
    stream: "Stream"
    frame: Frame
    # The views of the detected frame before, which its worker fills, and of this one. None if it is skipped.
    views: tuple[_Views, _Views] | None
    found: Found | None = None
    motion: np.ndarray | None = None


@dataclass(frozen=True)
class Outage:
    """Comes in place of jobs while a camera is down."""

    stream: "Stream"


class Stream:
    def __init__(self, name: str, source: Source, tracking: Tracking, plan: CountingRules) -> None:
        self.name, self.source = name, source
        self.tally = Tally()
        self.counting: Counting | None = None
        self.refusal: Exception | None = None
        self._tracking, self.plan = tracking, plan
        self._workers: list[Worker] = []
        skips = tracking.detect_every > 1 or tracking.finders.skipped
        self._fillers: list[Any] = [Carrier(waits=not source.is_live)] if skips else []
        self._fillers += [GapFiller()] if tracking.fill_gaps else []
        self._skips_left, self._detected_at = 0, 0.0
        self._view: _Views = SimpleQueue()
        self._view.put(None)
        self._has_ended = False
        self._read_at = 0.0
        self._last: tuple[int, float, float | None] | None = None  # the newest result's frame, time and clock
        self.is_held_up: Callable[[], bool] = bool  # by a slow output; asked only of files beside cameras

    def prepare(self) -> None:
        """Call it once the source has a first frame."""
        if self._workers:
            return
        source, settings, every = self.source, self._tracking.settings, self._tracking.detection_step
        rate = source.frame_rate / every
        # Each detection stands for that many frames, or a weak object would wait as much longer for its id.
        settings = replace(settings, evidence_needed=settings.evidence_needed / every)
        if source.is_live and settings.counts_updates:  # drops and outages make a count of frames untrue
            settings = replace(settings, counts_updates=False, lifetime=settings.lifetime / rate)
        finder, workers = self._tracking.finders.open(source, settings.compensates_motion)
        self._tracker = Tracker(settings, rate)
        self._ids_expire_after = max(LOST_AFTER, settings.lifetime)
        self.counting = Counting(
            self.plan, self.name, source.shape, finder.names, finder.left_out, source.is_live
        )
        self._finder = self.tally.finder = finder
        self._workers = workers

    def frames(self) -> Iterator[Frame]:
        try:
            if not self.source.connect():
                return
            self.prepare()
        except BoxtrailError as error:
            self.give_up(error)
            return
        yield from timed(self._tracking.bounds.frames(self.source))

    def give_up(self, error: Exception) -> None:
        """One camera's fault is raised at the end of the run, and the others carry on until then."""
        is_ours = isinstance(error, BoxtrailError)
        logger.error("%s", error if is_ours else f"{self.source.name} was given up: {type(error).__name__}")
        self.refusal = error

    def job(self, frame: Frame) -> Job:
        every, source = self._tracking.detect_every, self.source
        is_after_outage = source.is_live and frame.time - self._detected_at > 2 * every / source.frame_rate
        if (self._skips_left > 0 and not is_after_outage) or frame.number in self._tracking.finders.skipped:
            self._skips_left -= 1
            return Job(self, frame, None)
        self._skips_left, self._detected_at = every - 1, frame.time
        previous_view, self._view = self._view, SimpleQueue()
        return Job(self, frame, (previous_view, self._view))

    def work(self, job: Job, worker: int) -> None:
        """What needs no tracker, on that worker's thread."""
        if job.views is None:
            return
        view, (previous_view, own_view) = None, job.views
        try:
            found = job.found = self._workers[worker](job.frame)
            view = found.view
        finally:
            own_view.put(view)
        # Jobs are taken in order, so the frame before is done or under way.
        if view is not None and (previous := previous_view.get()) is not None:
            started = perf_counter()
            motion, crop = camera_motion.estimate(previous, view), self._finder.letterbox.crop
            job.motion = crop.motion_in_frame(motion) if crop and motion is not None else motion
            found.seconds["motion"] = perf_counter() - started

    def track(self, job: Job) -> Iterator[Result]:
        """The results that this frame completes."""
        frame, found, tally, started = job.frame, job.found, self.tally, perf_counter()
        assert self.counting
        detections = self.counting.screen(found.detections) if found else Detections.empty()
        tracks = self._tracker.update(detections, frame.time, motion=job.motion) if found else Tracks.empty()
        ended = perf_counter()
        for stage, seconds in {"decoding": frame.read_seconds, **(found.seconds if found else {})}.items():
            tally.add_time(stage, seconds)
        tally.add_time("tracking", ended - started)
        tally.dropped += frame.dropped
        self._read_at = frame.read_at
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
            skipped=not found,
            dropped=frame.dropped,
        )
        return self._completed([(result, tracks if found else None)], frame.is_last, frame.is_last)

    def flush(self) -> Iterator[Result]:
        """The results that were held back to fill their gaps."""
        return self._completed([], is_flush=True, is_end=False)

    def wait(self) -> Notice:
        """Let time pass for the counts of a camera that is down, so that its zones empty."""
        assert self.counting and self._last
        frame, last_time, last_clock = self._last
        silence = perf_counter() - self._read_at
        now, clock = last_time + silence, last_clock and last_clock + silence
        counted = self.counting.update(Tracks.empty(), frame, now, clock, silence > self._ids_expire_after)
        return Notice(self.name, now, clock, counted, is_down=True)

    def end(self, is_whole: bool) -> Notice:
        """Settle what is still open. `is_whole` is false if the run was cut short."""
        self._has_ended = True
        _, last_time, clock = self._last or (0, 0.0, None)
        counted = self.counting.finish(last_time, clock) if self.counting and self._last else None
        return Notice(self.name, last_time, clock, counted, is_whole, is_damaged=bool(self.source.damage))

    @property
    def has_ended(self) -> bool:
        return self._has_ended

    def status(self) -> Status:
        state = "ended" if self._has_ended else self.source.state
        return Status(state, self.tally.frames, self.tally.dropped, self.source.reconnects)

    def _completed(self, frames: list[tuple[Result, Any]], is_flush: bool, is_end: bool) -> Iterator[Result]:
        for filler in self._fillers:
            frames = [done for result, tracks in frames for done in filler.push(result, result.time, tracks)]
            frames += filler.flush() if is_flush else []
        for number, (result, tracks) in enumerate(frames, 1):
            min_score = self._tracking.min_score
            result.tracks = tracks[tracks.scores >= min_score] if min_score else tracks
            assert self.counting
            self.counting.add(result, is_end and number == len(frames))
            self.tally.add(result)
            self._last = result.frame, result.time, result.clock
            yield result
