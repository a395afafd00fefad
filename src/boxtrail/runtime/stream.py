"""The stages of one source, joined: read, find, estimate the camera's motion, track."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from time import perf_counter

import numpy as np

from boxtrail.errors import InputError
from boxtrail.host import usable_cores
from boxtrail.runtime.finders import Finder, Found, Worker
from boxtrail.runtime.pipeline import Pipeline
from boxtrail.runtime.result import Result
from boxtrail.runtime.sources import Frame, Source
from boxtrail.runtime.sources.base import TIME_SLACK
from boxtrail.runtime.summary import Tally
from boxtrail.trackers import camera_motion
from boxtrail.trackers.gaps import GapFiller
from boxtrail.trackers.tracker import Tracker

_MAX_WORKERS = 8  # beyond this, more threads for each serve as well and hold less memory
_FRAMES_AHEAD = 6


def worker_count() -> int:
    """How many frames are inferred at once."""
    return min(usable_cores(), _MAX_WORKERS)


@dataclass(frozen=True)
class Bounds:
    start: float = 0.0
    duration: float | None = None
    max_frames: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start < math.inf:
            raise InputError(f"--start must be zero or more seconds, not {self.start}")
        if self.duration is not None and not 0 < self.duration < math.inf:
            raise InputError(f"--duration must be above zero, not {self.duration}")
        if self.max_frames is not None and self.max_frames < 1:
            raise InputError(f"--max-frames must be at least 1, not {self.max_frames}")

    def frames(self, source: Source) -> Iterator[Frame]:
        end = self.start + (self.duration or math.inf) - TIME_SLACK
        timely = itertools.takewhile(lambda frame: frame.time < end, source.frames(self.start))
        return itertools.islice(timely, self.max_frames)

    def length(self, source: Source) -> int | None:
        """An estimate, for a progress bar."""
        limits = [
            source.length and source.length - self.start * source.frame_rate,
            self.duration and self.duration * source.frame_rate,
            self.max_frames,
        ]
        return min((max(1, round(limit)) for limit in limits if limit), default=None)


@dataclass(slots=True)
class _Job:
    frame: Frame
    read_at: float
    read_seconds: float
    previous_view: SimpleQueue[camera_motion.View | None]  # filled by the worker of the frame before
    view: SimpleQueue[camera_motion.View | None]


class Stream:
    def __init__(self, source: Source, finder: Finder, tracker: Tracker, bounds: Bounds) -> None:
        self._source, self._finder, self._tracker = source, finder, tracker
        self.tally = Tally(finder)
        count = worker_count()
        workers = finder.workers(count, tracker.compensates_motion)
        for worker in workers:  # the first call loads kernels and sizes buffers
            view = worker(Frame(1, 0.0, source.first)).view
        if view is not None:
            camera_motion.estimate(view, view)
        stages = [partial(_work, worker) for worker in workers]
        self._pipeline = Pipeline(_jobs(bounds.frames(source)), stages, count + _FRAMES_AHEAD)

    def results(self, min_score: float, fill_gaps: bool) -> Iterator[Result]:
        self.tally.start_clock()
        tracked = self._tracked()
        for result in _without_gaps(tracked) if fill_gaps else tracked:
            if min_score:
                result.tracks = result.tracks[result.tracks.scores >= min_score]
            self.tally.add(result)
            yield result

    def pause(self) -> None:
        self._pipeline.pause()

    def close(self) -> None:
        if self._pipeline.pause():
            self._source.close()

    def _tracked(self) -> Iterator[Result]:
        tally, names, shape = self.tally, self._finder.names, self._source.shape
        for job, found, motion in self._pipeline:
            frame, started = job.frame, perf_counter()
            tracks = self._tracker.update(found.detections, frame.time, motion=motion)
            ended = perf_counter()
            for stage, seconds in {"decoding": job.read_seconds, **found.seconds}.items():
                tally.add_time(stage, seconds)
            tally.add_time("tracking", ended - started)
            latency = ended - job.read_at
            yield Result(
                frame.number, frame.time, tracks, found.detections, names, latency, shape, frame.picture
            )


def _jobs(frames: Iterator[Frame]) -> Iterator[_Job]:
    view: SimpleQueue[camera_motion.View | None] = SimpleQueue()
    view.put(None)
    started = perf_counter()
    for frame in frames:
        ended = perf_counter()
        previous_view, view = view, SimpleQueue()
        yield _Job(frame, ended, ended - started, previous_view, view)
        started = perf_counter()


def _work(worker: Worker, job: _Job) -> tuple[_Job, Found, np.ndarray | None]:
    view = motion = None
    try:
        found = worker(job.frame)
        view = found.view
    finally:
        job.view.put(view)
    # Jobs are taken in order, so the frame before is done or under way.
    if view is not None and (previous := job.previous_view.get()) is not None:
        started = perf_counter()
        motion = camera_motion.estimate(previous, view)
        found.seconds["motion"] = perf_counter() - started
    return job, found, motion


def _without_gaps(results: Iterator[Result]) -> Iterator[Result]:
    filler: GapFiller[Result] = GapFiller()
    for result in results:
        yield from (
            replace(held, tracks=tracks) for held, tracks in filler.push(result, result.time, result.tracks)
        )
    yield from (replace(held, tracks=tracks) for held, tracks in filler.flush())
