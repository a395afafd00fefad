"""Sinks for events and objects, and one that keeps short tracks from another sink."""

import heapq
import itertools
import math
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from boxtrail.runtime.pictures import ArrayPicture, Picture
from boxtrail.runtime.result import Result
from boxtrail.runtime.sinks import records
from boxtrail.runtime.sinks.base import Sink
from boxtrail.runtime.sinks.records import RECORD_SUFFIXES, Row
from boxtrail.runtime.sinks.text import LineFile
from boxtrail.trackers.counter import Counted, Counter, Event
from boxtrail.trackers.crossings import LOST_AFTER

__all__ = ["RECORD_SUFFIXES", "EventSink", "LastingTracks", "ObjectSink"]

# A file's events wait this many of its seconds, for their class to settle. Live ones go out at once.
_SETTLING = 300.0
_NO_PICTURE = ArrayPicture(np.zeros((1, 1, 3), np.uint8))


class _RecordSink(ABC):
    """Rows end in `source` and `clock` if the source is live, or if several share the sink."""

    def __init__(self, file: BinaryIO, suffix: str, is_shared: bool = False) -> None:
        self._file, self._suffix, self._names_source = LineFile(file), suffix, is_shared
        self._fields: tuple[str, ...] = ()
        self._sources: dict[str, tuple[Counter, float | None]] = {}  # and the wall clock at its time 0

    def write(self, result: Result) -> None:
        counted, is_live = result.counted, result.clock is not None
        assert counted
        if not self._fields:
            self._names_source |= is_live
            self._fields = self._fields_of(counted.counter) + ("source", "clock") * self._names_source
            self._file.write(records.header(self._suffix, self._fields))
        self._sources[result.source] = counted.counter, result.clock and result.clock - result.time
        self._emit(result.source, counted, math.inf if is_live else result.time - _SETTLING)

    def move_to(self, file: BinaryIO) -> None:
        """Carry on in another file. The tracks go on too."""
        self._file.close()
        self._file = LineFile(file)
        if self._fields:
            self._file.write(records.header(self._suffix, self._fields))

    def close(self) -> None:
        try:
            for source, (counter, _) in self._sources.items():
                self._emit(source, counter.finish(), math.inf)
        finally:
            self._file.close()

    def _emit(self, source: str, counted: Counted, until: float) -> None:
        if timed_rows := self._rows(source, counted, until):
            epoch = self._sources[source][1]
            rows = (
                (*row, source, epoch and round(epoch + time, 3)) if self._names_source else row
                for time, row in timed_rows
            )
            self._file.write(records.lines(self._suffix, self._fields, rows))

    @abstractmethod
    def _fields_of(self, counter: Counter) -> tuple[str, ...]: ...

    @abstractmethod
    def _rows(self, source: str, counted: Counted, until: float) -> list[tuple[float, Row]]:
        """Those to write now, each with its time."""


class EventSink(_RecordSink):
    def __init__(self, file: BinaryIO, suffix: str, is_shared: bool = False) -> None:
        super().__init__(file, suffix, is_shared)
        self._waiting: dict[str, list[tuple[tuple, int, Event]]] = {}  # a heap for each source
        self._serials = itertools.count()

    def _fields_of(self, counter: Counter) -> tuple[str, ...]:
        return records.EVENT_FIELDS

    def _rows(self, source: str, counted: Counted, until: float) -> list[tuple[float, Row]]:
        waiting, rows = self._waiting.setdefault(source, []), []
        for event in counted.events:
            heapq.heappush(waiting, (event.order, next(self._serials), event))
        while waiting and waiting[0][2].time <= until:
            event = heapq.heappop(waiting)[2]
            rows.append((event.time, records.event_row(event, counted.counter)))
        return rows


class ObjectSink(_RecordSink):
    def _fields_of(self, counter: Counter) -> tuple[str, ...]:
        return records.object_fields(counter)

    def _rows(self, source: str, counted: Counted, until: float) -> list[tuple[float, Row]]:
        return [(seen.first_time, records.object_row(seen, counted.counter)) for seen in counted.objects]


class LastingTracks:
    """Holds each frame's rows back until it is known which of its tracks last for `--min-duration`."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._held: dict[str, deque[Result]] = {}  # by source
        self._latest: dict[str, tuple[Counter, Picture]] = {}

    def write(self, result: Result) -> None:
        assert result.counted
        counter = result.counted.counter
        held = self._held.setdefault(result.source, deque())
        _drop(held, result.counted.dropped)
        # Pictures are too large to hold. They serve only as the paths' background, and any will do for that.
        held.append(replace(result, picture=_NO_PICTURE))
        self._latest[result.source] = counter, result.picture
        while abs(result.time - held[0].time) > counter.plan.min_duration + LOST_AFTER + 1e-3:
            self._sink.write(replace(held.popleft(), picture=result.picture))

    def close(self) -> None:
        try:
            for source, (counter, picture) in self._latest.items():
                held = self._held[source]
                _drop(held, counter.finish().dropped)
                while held:
                    self._sink.write(replace(held.popleft(), picture=picture))
        finally:
            self._sink.close()


def _drop(held: deque[Result], ids: list[int]) -> None:
    short = set(ids)
    for result in held if ids else ():
        if not short.isdisjoint(result.tracks.ids.tolist()):
            result.tracks = result.tracks[~np.isin(result.tracks.ids, ids)]
