"""A run: the results of one source or several, one frame at a time."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Self

from boxtrail.boxes import Detections, Tracks
from boxtrail.errors import BoxtrailError, DamagedSourceError, InputError
from boxtrail.runtime.pipeline.reading import expected_length
from boxtrail.runtime.pipeline.result import Result, Sink, Status, Update
from boxtrail.runtime.pipeline.running_source import RunningSource
from boxtrail.runtime.pipeline.schedule import Schedule
from boxtrail.runtime.pipeline.summary import Summary, summarise
from boxtrail.runtime.sources.cameras.camera import Camera


@dataclass
class _Delivery:
    """The sinks of a run. It does not refer to the run, so that dropping the run closes it."""

    sources: Mapping[str, RunningSource]
    sinks: list[Sink] = field(default_factory=list)
    backlogs: list[Callable[[str], bool]] = field(default_factory=list)

    def is_behind(self, source: str) -> bool:
        return any(is_behind(source) for is_behind in self.backlogs)

    def send(self, update: Update) -> None:
        if self.sinks:
            started = perf_counter()
            for sink in self.sinks:
                sink.write(update)
            self.sources[update.source].statistics.add_times({"writing": perf_counter() - started})

    def close(self, schedule: Schedule) -> None:
        notices, started = schedule.close(), perf_counter()
        with ExitStack() as stack:
            for sink in self.sinks:
                stack.callback(sink.close)
            for notice in notices:
                self.send(notice)
        if self.sinks:
            next(iter(self.sources.values())).statistics.add_times({"writing": perf_counter() - started})


class Run:
    """An iterator of results. Leaving a loop over it ends its workers; a later loop carries on from there.

    It closes itself at the end, on an error, and when it is dropped. After the last result it raises
    DamagedSourceError if a source was damaged.
    """

    def __init__(self, sources: Mapping[str, RunningSource], workers: int) -> None:
        self.sources, self.workers = sources, workers
        lengths = [expected_length(each.source, each.options) for each in sources.values()]
        self.length = sum(filter(None, lengths)) if all(lengths) else None
        self._delivery = _Delivery(sources)
        self._schedule = Schedule(sources, workers, self._delivery.is_behind)
        self._updates = self._schedule.updates()
        self._latest: dict[str, Result] = {}  # by source
        self._closer = weakref.finalize(self, self._delivery.close, self._schedule)

    def send_to(self, sink: Sink, is_behind: Callable[[str], bool] | None = None) -> None:
        """The sink gets each update before the loop does, and is closed with the run.

        Beside cameras, a file is not read while `is_behind` is true for its name.
        """
        self._delivery.sinks.append(sink)
        self._delivery.backlogs += [is_behind] if is_behind else []

    def __iter__(self) -> Iterator[Result]:
        try:
            while (result := next(self, None)) is not None:
                yield result
        finally:
            self._schedule.pause()

    def __next__(self) -> Result:
        while self._closer.alive:
            try:
                if update := next(self._updates, None):
                    self._delivery.send(update)
            except BaseException:
                with suppress(BoxtrailError, BrokenPipeError):  # a sink's fault must not hide this one
                    self.close()
                raise
            if update is None:
                self.close()
                self._raise_any_fault()
            elif isinstance(update, Result):
                if update.counts:
                    self._latest[update.source] = update
                return update
            elif update.counted.events:
                # The end of an iterable, or a camera's outage, is known only after the last frame's result.
                latest = replace(self._latest[update.source], skipped=True, dropped=0, counted=update.counted)
                return replace(latest, tracks=Tracks.empty(), detections=Detections.empty())
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._closer()

    def interrupt(self) -> None:
        """For a signal handler: raise KeyboardInterrupt between two frames, once the counts are settled."""
        self._schedule.interrupt()

    def status(self, source: str) -> Status:
        """Any thread may ask."""
        return self.sources[source].status()

    def summary(self, source: str | None = None) -> Summary:
        """Of that source, or of all."""
        chosen = list(self.sources.values()) if source is None else [self.sources[source]]
        reconnects = sum(each.source.reconnects for each in chosen)
        return summarise([each.statistics for each in chosen], reconnects)

    def _raise_any_fault(self) -> None:
        sources = self.sources.values()
        for each in sources:
            if each.error:
                raise each.error
            if not (each.statistics.frames or isinstance(each.source, Camera)):
                raise InputError(
                    f"{each.source.name} has no frame to track from --start {each.options.start:g} on"
                )
        if not any(each.statistics.frames for each in sources):
            raise BoxtrailError("no camera sent a frame")
        if damage := [each.source.damage for each in sources if each.source.damage]:
            raise DamagedSourceError("; ".join(damage))
        for each in sources:
            if each.tracker and not (each.options.duration or each.options.max_frames):
                each.detector.check_length(each.tracker.last_frame.number)
