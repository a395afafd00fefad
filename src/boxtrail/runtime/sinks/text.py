"""Tracks or detections as lines of text."""

import os
from contextlib import suppress
from typing import BinaryIO

from boxtrail.formats.writers import TextFormat
from boxtrail.runtime.result import Result


class LineFile:
    """Each text goes out in one unbuffered write, so a killed process leaves whole lines."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._length = 0

    def write(self, text: str) -> None:
        data = text.encode(errors="backslashreplace")  # a source may be named after any file
        written = 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError:
            if isinstance(self._file.name, str):  # a file of our own, not standard output
                with suppress(OSError):  # a full disk takes part of a line
                    os.ftruncate(self._file.fileno(), self._length)
            raise
        self._length += written

    def close(self) -> None:
        self._file.close()


class TextSink:
    def __init__(self, file: BinaryIO, text_format: TextFormat, of_detections: bool, is_shared: bool) -> None:
        self._file, self._format = LineFile(file), text_format
        self._of_detections, self._is_shared = of_detections, is_shared
        self._has_begun = False

    def write(self, result: Result) -> None:
        boxes = result.detections if self._of_detections else result.tracks
        is_live = result.clock is not None
        header = "" if self._has_begun else self._format.live_header if is_live else self._format.header
        source = result.source if is_live or self._is_shared else None
        lines = self._format.lines(result.frame, result.time, boxes, result.names, source, result.clock)
        self._file.write(header + lines)
        self._has_begun = True

    def close(self) -> None:
        self._file.close()
