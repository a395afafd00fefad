"""The state that the tracking threads write, and the server's thread reads.

Writing costs the same whether or not anyone is watching. The server polls when a viewer is ready.
"""

import threading
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import NamedTuple

from boxtrail.counting.counter import Counts
from boxtrail.formats.writers import TEXT_FORMATS
from boxtrail.runtime.pipeline.result import Result, Status, Update

LOOK_EVERY = 0.01  # seconds, while a viewer waits for a frame
RECORDS_KEPT = 2048
LATENCY_BOUNDS = (0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, float("inf"))
_MARK_EVERY, _MARKS_KEPT = 0.5, 10  # so FPS and latency are means over about five seconds
_OVERDUE = 1.0  # seconds with no frame, after which FPS starts to fall


LoggedFrame = tuple[str, Callable[[], str]]  # a source's name, and a function that formats its JSON line


class FrameLog:
    """A ring of the newest frames' tracks, from all sources. Each reader keeps only its position in it."""

    def __init__(self) -> None:
        self.length = 0
        self._ring: dict[int, LoggedFrame] = {}
        self._lock = threading.Lock()

    def add(self, record: LoggedFrame) -> None:
        with self._lock:
            self._ring[self.length % RECORDS_KEPT] = record
            self.length += 1

    def read(self, start: int, most: int) -> tuple[int, list[LoggedFrame]]:
        """How many records from `start` on were overwritten, and the records after them."""
        with self._lock:
            first = max(start, self.length - RECORDS_KEPT)
            numbers = range(first, min(first + most, self.length))
            return first - start, [self._ring[number % RECORDS_KEPT] for number in numbers]


class FrameTotals(NamedTuple):
    at: float  # when the last frame came
    frames: int
    latency: float  # seconds, summed over the frames


class SourceMonitor:
    """A sink that keeps one source's latest frame and figures, for the page and the metrics."""

    def __init__(self, name: str, status: Callable[[], Status], frame_log: FrameLog) -> None:
        self.name, self.status = name, status
        self.latest: Result | None = None
        self.counts: Counts = {}
        self.tracks_in_view = 0
        self.totals = FrameTotals(0.0, 0, 0.0)
        self.latency_counts = [0] * len(LATENCY_BOUNDS)
        self._marks: deque[FrameTotals] = deque(maxlen=_MARKS_KEPT)
        self._frame_log = frame_log

    def write(self, update: Update) -> None:
        if update.source != self.name:
            return
        self.counts = update.counted.counts
        if isinstance(update, Result):
            self._show(update)
        elif update.is_down:
            self.tracks_in_view = 0

    def _show(self, result: Result) -> None:
        self.tracks_in_view = len(result.tracks)
        self.latest = result  # before the totals, by which a reader knows that it is new
        self.totals = totals = FrameTotals(
            monotonic(), self.totals.frames + 1, self.totals.latency + result.latency
        )
        self.latency_counts[bisect_left(LATENCY_BOUNDS, result.latency)] += 1
        if not self._marks or totals.at - self._marks[-1].at >= _MARK_EVERY:
            self._marks.append(totals)
        fields = result.frame, result.time, result.tracks, result.names, self.name, result.clock
        self._frame_log.add((self.name, partial(TEXT_FORMATS[".jsonl"].lines, *fields)))

    def close(self) -> None:
        """The last frame stays on the page."""

    def pace(self) -> tuple[float, float | None]:
        """Recent frames a second, and their mean latency in seconds."""
        if not self._marks or self.status().state != "live":
            return 0.0, None
        old, new = self._marks[0], self.totals
        frames, seconds = new.frames - old.frames, max(new.at, monotonic() - _OVERDUE) - old.at
        if not (frames and seconds):
            return 0.0, None
        return frames / seconds, (new.latency - old.latency) / frames
