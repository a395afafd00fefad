"""Tracks or detections as lines of text."""

import errno
import os
import sys
from contextlib import closing, suppress
from pathlib import Path

from boxtrail.formats.writers import TEXT_FORMATS, csv_with_end
from boxtrail.runtime.options import STANDARD_OUTPUT
from boxtrail.runtime.pipeline.result import Result, Update
from boxtrail.runtime.sinks.base import Destination


class LineFile:
    """Each text goes out in one unbuffered write, so a killed process leaves whole lines."""

    def __init__(self, path: Path) -> None:
        self._is_ours = path != STANDARD_OUTPUT
        if self._is_ours:
            self._file = path.open("r+b", buffering=0)
        else:
            self._file = open(_standard_output(), "wb", buffering=0, closefd=False)  # noqa: SIM115
        self.length = self._last_start = self._file.seek(0, os.SEEK_END) if self._is_ours else 0

    def write(self, text: str) -> None:
        data = _encoded(text)
        written = 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError:
            if self._is_ours:
                with suppress(OSError):  # a full disk takes part of a line
                    os.ftruncate(self._file.fileno(), self.length)
            raise
        self._last_start, self.length = self.length, self.length + written

    def rewrite(self, text: str) -> None:
        """Put a longer text in place of the last one."""
        start = self._last_start
        self.write(" " * (start + len(_encoded(text)) - self.length))  # on a full disk, this fails harmlessly
        self.length = self._file.seek(start)
        self.write(text)

    def close(self) -> None:
        self._file.close()


def _standard_output() -> int:
    if sys.stdout is None:  # its descriptor may be another file's by now
        raise OSError(errno.EBADF, "it is closed")
    return sys.stdout.fileno()


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a source may be named after any file


class TextSink:
    def __init__(self, destination: Destination, of_detections: bool = False) -> None:
        self._file, self._format = LineFile(destination.path), TEXT_FORMATS[destination.suffix]
        self._destination, self._of_detections = destination, of_detections
        self._last_rows = ""
        self._empty_until: tuple[int, float] | None = None  # the frame and time, if no row has them
        self._has_begun = False

    def write(self, update: Update) -> None:
        if not isinstance(update, Result):
            return
        frame, time, clock, form = update.frame, update.time, update.clock, self._format
        if is_first := not self._has_begun:
            self._file.write(form.header if clock is None else form.live_header)
            self._has_begun = True
        source = update.source if self._destination.names_source else None
        boxes = update.detections if self._of_detections else update.tracks
        if self._of_detections and update.skipped:
            rows = form.skipped(frame, time, source, clock)
        else:
            rows = form.lines(frame, time, boxes, update.names, source, clock)
        if self._of_detections and update.dropped:
            rows = (
                "".join(form.skipped(frame - n, time, source, clock) for n in range(update.dropped, 0, -1))
                + rows
            )
        if self._of_detections and is_first and update.focus:
            rows = form.with_focus(rows, frame, time, clock, update.focus)
        if rows:
            self._file.write(rows)
            self._last_rows = rows
        self._empty_until = None if rows else (frame, time)

    def close(self) -> None:
        with closing(self._file):
            if self._destination.suffix == ".csv" and self._last_rows and self._empty_until:
                self._file.rewrite(csv_with_end(self._last_rows, *self._empty_until))
