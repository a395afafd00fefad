"""A file played at its own speed, as if it were a camera."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter

from boxtrail.runtime.sources.base import Frame, Source, timed, wall_clock


class PacedSource(Source):
    is_live = True

    def __init__(self, source: Source) -> None:
        self.file, self.stored = source, source.stored
        self.name, self.first, self.length = source.name, source.first, source.length
        self.frame_rate, self.pixel_aspect = source.frame_rate, source.pixel_aspect
        self._stopped = threading.Event()

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        return self.paced(self.file.frames(start))

    def paced(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        """Hold back each frame until its time has come."""
        origin = None
        for frame in timed(frames):
            origin = origin or perf_counter() - frame.time
            due = origin + frame.time
            if self._stopped.wait(max(0, due - perf_counter())):
                return
            self.damage = self.file.damage
            yield replace(frame, clock=wall_clock(due), stale_at=due + 1)
        self.damage = self.file.damage

    def interrupt(self) -> None:
        self._stopped.set()

    def close(self) -> None:
        self.file.close()
