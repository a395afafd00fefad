"""The sources of a run, joined to one pool of workers."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from boxtrail.runtime.feeds import Feeds
from boxtrail.runtime.pipeline import Pipeline
from boxtrail.runtime.result import Result
from boxtrail.runtime.stream import Job, Stream, Tracking

_FRAMES_AHEAD = 6
_MOST_SKIPPED_AHEAD = 32  # frames; each holds a full-size picture

_Item = Job | Stream | None


class Schedule:
    def __init__(self, streams: Sequence[Stream], tracking: Tracking) -> None:
        worker_count = tracking.finders.count
        self._streams = streams
        self.on_end: list[
            Callable[[Stream], None]
        ] = []  # called after a source's last result was handed over
        first, depth = streams[0], worker_count + _FRAMES_AHEAD
        depth += min(worker_count * (tracking.detect_every - 1), _MOST_SKIPPED_AHEAD)
        if any(stream.source.is_live for stream in streams):
            # A live frame is chosen as late as possible, when a worker is about to be free.
            depth = 1 if len(streams) == 1 else 2 * worker_count
        # A lone file needs no thread but the pipeline's reader.
        self._feeds = Feeds(streams, tracking) if len(streams) > 1 or first.source.is_live else None
        items: Iterator[_Item] = (
            self._feeds.items() if self._feeds else itertools.chain(map(first.job, first.frames()), [first])
        )
        self._pipeline = Pipeline(items, [partial(_work, worker) for worker in range(worker_count)], depth)

    def results(self) -> Iterator[Result]:
        for stream in self._streams:
            stream.tally.start_clock()
        if self._feeds:
            self._feeds.start()
        try:
            for item in self._pipeline:
                if isinstance(item, Job):
                    yield from item.stream.track(item)
                elif item:
                    yield from item.flush()
                    item.end()
                    for listener in self.on_end:
                        listener(item)
        except (Exception, KeyboardInterrupt):
            for stream in self._streams:
                yield from stream.flush()
            raise

    def pause(self) -> None:
        self._pipeline.pause()

    def close(self) -> None:
        if self._feeds:
            self._feeds.close()
        if self._pipeline.pause() and not self._feeds:
            self._streams[0].source.close()
        for stream in self._streams:
            stream.end()
        self.on_end = []  # they refer to the run, which would then wait for the garbage collector


def _work(worker: int, item: _Item) -> _Item:
    if isinstance(item, Job):
        item.stream.work(item, worker)
    return item
