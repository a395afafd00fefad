"""Sinks for events and objects, and one that keeps short tracks from another sink."""

from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from boxtrail.counting.state import LOST_AFTER
from boxtrail.runtime.frames.pictures import Picture
from boxtrail.runtime.pipeline.result import Result, Sink, Update
from boxtrail.runtime.sinks import records
from boxtrail.runtime.sinks.base import NO_PICTURE, Destination
from boxtrail.runtime.sinks.text import LineFile


class RecordSink:
    """Events or objects."""

    def __init__(self, destination: Destination, of_events: bool) -> None:
        self._file, self._suffix = LineFile(destination.path), destination.suffix
        self._of_events, self._names_source = of_events, destination.names_source
        self._fields: tuple[str, ...] = ()

    def write(self, update: Update) -> None:
        counted, header = update.counted, ""
        if not self._fields:
            self._fields = records.EVENT_FIELDS if self._of_events else records.object_fields(counted)
            self._fields += ("source", "clock") * self._names_source
            header = "" if self._file.length else records.header(self._suffix, self._fields)
        if self._of_events:
            timed_rows = [(records.event_row(event, counted), event.clock) for event in counted.events]
        else:
            epoch = update.clock and update.clock - update.time
            timed_rows = [
                (records.object_row(seen, counted), epoch and round(epoch + seen.first_time, 3))
                for seen in counted.objects
            ]
        if header or timed_rows:
            rows = ((*row, update.source, clock) if self._names_source else row for row, clock in timed_rows)
            self._file.write(header + records.lines(self._suffix, self._fields, rows))

    def close(self) -> None:
        self._file.close()


@dataclass
class _HeldResults:
    results: deque[Result] = field(default_factory=deque)
    picture: Picture = NO_PICTURE  # the newest; it serves only as the paths' background
    detected_at: float | None = None
    longest_skip: float = 0.0  # seconds; carried boxes put off the loss of a track by as much


class LastingTracks:
    """Holds each frame's rows back until it is known which of its tracks last for `--min-duration`."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._held: dict[str, _HeldResults] = {}  # by source

    def write(self, update: Update) -> None:
        if not (min_duration := update.counted.rules.min_duration):
            self._sink.write(update)
            return
        held = self._held.setdefault(update.source, _HeldResults())
        results = held.results
        if isinstance(update, Result):
            results.append(replace(update, picture=NO_PICTURE))
            held.picture = update.picture
            if update.skipped and held.detected_at is not None:
                held.longest_skip = max(held.longest_skip, update.time - held.detected_at)
            else:
                held.detected_at = update.time
        if update.counted.dropped:
            results = held.results = deque(_without(update.counted.dropped, result) for result in results)
        is_over = not (isinstance(update, Result) or update.is_down)
        wait = min_duration + LOST_AFTER + held.longest_skip + 1e-3
        while results and (is_over or abs(update.time - results[0].time) > wait):
            self._sink.write(replace(results.popleft(), picture=held.picture))
        if not isinstance(update, Result):
            self._sink.write(update)

    def close(self) -> None:
        self._sink.close()


def _without(ids: list[int], result: Result) -> Result:
    if set(ids).isdisjoint(result.tracks.ids.tolist()):
        return result
    return replace(result, tracks=result.tracks[~np.isin(result.tracks.ids, ids)])
