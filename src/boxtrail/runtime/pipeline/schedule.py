"""The sources of a run, joined to one pool of workers."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from boxtrail.runtime.pipeline.detecting import FrameJob
from boxtrail.runtime.pipeline.ordered_pool import OrderedPool
from boxtrail.runtime.pipeline.result import Notice, Update
from boxtrail.runtime.pipeline.running_source import RunningSource
from boxtrail.runtime.pipeline.turns import Pause, Turns

_FRAMES_AHEAD = 6
_MOST_SKIPPED_AHEAD = 32  # frames; each holds a full-size picture
_END = object()


class Schedule:
    """A file for which `is_held_up` is true waits, and lets the cameras take its turns."""

    def __init__(
        self, sources: Mapping[str, RunningSource], workers: int, is_held_up: Callable[[str], bool]
    ) -> None:
        self._sources = sources
        self._is_waiting = self._is_interrupted = False
        first, *others = every = list(sources.values())
        if any(each.source.is_live for each in every):
            # A live frame is chosen as late as possible, when a worker is about to be free.
            depth = 2 * workers if others else 1
        else:
            step = max(max(each.options.detect_every, each.detector.detect_every) for each in every)
            depth = workers + _FRAMES_AHEAD + min(workers * (step - 1), _MOST_SKIPPED_AHEAD)
        # A lone file needs no thread but the pool's reader.
        self._turns = Turns(every, is_held_up) if others or first.source.is_live else None
        items = self._turns.items() if self._turns else _items_of(first)
        self._pool = OrderedPool(items, [partial(_work, worker) for worker in range(workers)], depth)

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
                elif item:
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


def _items_of(lone: RunningSource) -> Iterator[FrameJob | Pause | None]:
    yield from map(lone.jobs.job, lone.frames())
    yield Pause(lone.name, is_end=True)


def _settle(source: RunningSource, is_end: bool, is_whole: bool) -> Iterator[Update]:
    if source.tracker:
        yield from source.tracker.flush()
    yield source.tracker.wait() if source.tracker and not is_end else source.end(is_whole)


def _work(worker: int, item: FrameJob | Pause | None) -> FrameJob | Pause | None:
    if isinstance(item, FrameJob):
        item.run(worker)
    return item
