"""Tracks or detections as lines of text."""

import os
from contextlib import suppress
from typing import BinaryIO

from boxtrail.formats.writers import TextFormat
from boxtrail.runtime.result import Result


class TextSink:
    """Each frame goes out in one unbuffered write, so a killed process leaves whole lines."""

    def __init__(self, file: BinaryIO, text_format: TextFormat, of_detections: bool = False) -> None:
        self._file, self._format, self._of_detections = file, text_format, of_detections
        self._header = text_format.header
        self._length = 0

    def write(self, result: Result) -> None:
        boxes = result.detections if self._of_detections else result.tracks
        text = self._header + self._format.lines(result.frame, result.time, boxes, result.names)
        data = text.encode()
        written = 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError:
            if isinstance(self._file.name, str):  # a file of our own, not standard output
                with suppress(OSError):  # a full disk takes part of a line
                    os.ftruncate(self._file.fileno(), self._length)
            raise
        self._header = ""
        self._length += written

    def close(self) -> None:
        self._file.close()
