"""The sources of a run, joined to one pool of workers."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from boxtrail.runtime.pipeline.detecting import FrameJob, Job
from boxtrail.runtime.pipeline.ordered_pool import OrderedPool
from boxtrail.runtime.pipeline.result import Notice, Update
from boxtrail.runtime.pipeline.running_source import RunningSource
from boxtrail.runtime.pipeline.turns import Pause, Turns

_FRAMES_AHEAD = 6
_MOST_SKIPPED_AHEAD = 32  # frames; each holds a full-size picture
_FOCUS_AHEAD = 24  # jobs: two looks, with their inputs and the frames between them
_END = object()


class Schedule:
    """A file for which `is_held_up` is true waits, and lets the cameras take its turns."""

    def __init__(
        self, sources: Mapping[str, RunningSource], workers: int, is_held_up: Callable[[str], bool]
    ) -> None:
        self._sources = sources
        self._is_waiting = self._is_interrupted = False
        first, *others = every = list(sources.values())
        focused = sum(each.options.is_focused and not each.options.detections for each in every)
        if any(each.source.is_live for each in every):
            # A live frame is chosen as late as possible, when a worker is about to be free.
            # Under focus most frames need none, and only keep their place in the order.
            depth = 2 * workers + min(focused, 6 * workers) if others else 1
        elif focused:
            depth = workers + _FOCUS_AHEAD
        else:
            step = max(max(each.options.detect_every or 1, each.detector.detect_every) for each in every)
            depth = workers + _FRAMES_AHEAD + min(workers * (step - 1), _MOST_SKIPPED_AHEAD)
        # A lone file needs no thread but the pool's reader.
        self._turns = Turns(every, is_held_up) if others or first.source.is_live else None
        items = self._turns.items() if self._turns else _items_of(first)
        work = [partial(_work, worker) for worker in range(workers)]
        self._pool = OrderedPool(items, work, depth, _has_work, partial(_wake, every))

    def updates(self) -> Iterator[Update]:
        for each in self._sources.values():
            each.statistics.start_clock()
        if self._turns:
            self._turns.start()
        try:
            while (item := self._next()) is not _END:
                if isinstance(item, FrameJob):
                    tracker = self._sources[item.source].tracker
                    assert tracker
                    yield from tracker.track(item)
                elif isinstance(item, Pause):
                    yield from _settle(self._sources[item.source], item.is_end, is_whole=True)
        except (Exception, KeyboardInterrupt):
            for each in self._sources.values():
                if not each.has_ended:
                    yield from _settle(each, is_end=True, is_whole=False)
            raise

    def interrupt(self) -> None:
        """For a signal handler. The interrupt waits for the frame in hand, which would be half counted."""
        self._is_interrupted = True
        if self._is_waiting:
            raise KeyboardInterrupt

    def pause(self) -> None:
        self._pool.pause()

    def close(self) -> list[Notice]:
        """Returns the last notice of each source that this cuts short."""
        if self._turns:
            self._turns.close()
        if self._pool.pause() and not self._turns:
            next(iter(self._sources.values())).source.close()
        return [each.end(is_whole=False) for each in self._sources.values() if not each.has_ended]

    def _next(self) -> Any:
        try:
            self._is_waiting = True
            if self._is_interrupted:
                raise KeyboardInterrupt
            return next(self._pool, _END)
        finally:
            self._is_waiting = False


def _items_of(lone: RunningSource) -> Iterator[Job | Pause | None]:
    for frame in lone.frames():
        yield from lone.jobs.jobs(frame)
    yield Pause(lone.name, is_end=True)


def _settle(source: RunningSource, is_end: bool, is_whole: bool) -> Iterator[Update]:
    if source.tracker:
        yield from source.tracker.flush()
    yield source.tracker.wait() if source.tracker and not is_end else source.end(is_whole)


def _has_work(item: Job | Pause | None) -> bool:
    return isinstance(item, Job) and item.has_work


def _work(worker: int, job: Any) -> Job:
    job.run(worker)
    return job


def _wake(sources: list[RunningSource]) -> None:
    for each in sources:
        if each.tracker:
            each.jobs.wake()
