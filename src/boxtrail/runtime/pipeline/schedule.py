"""The sources of a run, joined to one pool of workers."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from boxtrail.runtime.pipeline.feeds import Feeds
from boxtrail.runtime.pipeline.ordered_pool import Pipeline
from boxtrail.runtime.pipeline.result import Notice, Update
from boxtrail.runtime.pipeline.stream import Job, Outage, Stream, Tracking

_FRAMES_AHEAD = 6
_MOST_SKIPPED_AHEAD = 32  # frames; each holds a full-size picture
_END = object()

_Item = Job | Outage | Stream | None


class Schedule:
    def __init__(self, streams: Sequence[Stream], tracking: Tracking) -> None:
        worker_count = tracking.finders.count
        self._streams = streams
        self._is_waiting = self._is_interrupted = False
        first, depth = streams[0], worker_count + _FRAMES_AHEAD
        depth += min(worker_count * (tracking.detection_step - 1), _MOST_SKIPPED_AHEAD)
        if any(stream.source.is_live for stream in streams):
            # A live frame is chosen as late as possible, when a worker is about to be free.
            depth = 1 if len(streams) == 1 else 2 * worker_count
        # A lone file needs no thread but the pipeline's reader.
        self._feeds = Feeds(streams, tracking) if len(streams) > 1 or first.source.is_live else None
        items: Iterator[_Item] = (
            self._feeds.items() if self._feeds else itertools.chain(map(first.job, first.frames()), [first])
        )
        self._pipeline = Pipeline(items, [partial(_work, worker) for worker in range(worker_count)], depth)

    def updates(self) -> Iterator[Update]:
        for stream in self._streams:
            stream.tally.start_clock()
        if self._feeds:
            self._feeds.start()
        try:
            while (item := self._next()) is not _END:
                if isinstance(item, Job):
                    yield from item.stream.track(item)
                elif isinstance(item, Outage):
                    yield from item.stream.flush()
                    yield item.stream.wait()
                elif item:
                    yield from item.flush()
                    yield item.end(is_whole=True)
        except (Exception, KeyboardInterrupt):
            for stream in self._streams:
                if not stream.has_ended:
                    yield from stream.flush()
                    yield stream.end(is_whole=False)
            raise

    def interrupt(self) -> None:
        """For a signal handler. The interrupt waits for the frame in hand, which would be half counted."""
        self._is_interrupted = True
        if self._is_waiting:
            raise KeyboardInterrupt

    def _next(self) -> Any:
        try:
            self._is_waiting = True
            if self._is_interrupted:
                raise KeyboardInterrupt
            return next(self._pipeline, _END)
        finally:
            self._is_waiting = False

    def pause(self) -> None:
        self._pipeline.pause()

    def close(self) -> list[Notice]:
        """Returns the last notice of each source that this cuts short."""
        if self._feeds:
            self._feeds.close()
        if self._pipeline.pause() and not self._feeds:
            self._streams[0].source.close()
        return [stream.end(is_whole=False) for stream in self._streams if not stream.has_ended]


def _work(worker: int, item: _Item) -> _Item:
    if isinstance(item, Job):
        item.stream.work(item, worker)
    return item
