"""A recorder's consecutive files as one source."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from boxtrail.errors import InputError
from boxtrail.runtime.sources.base import Frame, JoinedFiles, Source, evenly
from boxtrail.runtime.sources.files.video import VideoSource, warn_of_guessed_rate

_DAMAGED_PARTS_NAMED = 5


class JoinedSource(Source):
    """Each part begins one frame after the one before it ends. An unreadable part takes no time."""

    def __init__(self, parts: JoinedFiles, frame_rate: float | None) -> None:
        self.name, self.stored = str(parts), parts
        self.length = _length(parts.paths)
        self._given_rate = frame_rate
        self._unread = iter(parts.paths)
        self._faults: dict[str, str] = {}  # by part
        self._has_warned = False
        self._part = self._open_next()
        if self._part is None:
            raise InputError(f"no part can be read: {self.damage}")
        self.first, self.frame_rate = self._part.first, self._part.frame_rate
        self.pixel_aspect = self._part.pixel_aspect

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        frames_before, seconds_before = 0, 0.0
        while part := self._part:
            for frame in part.frames(start - seconds_before):
                self._note_fault(part.name, part.damage)
                yield Frame(frames_before + frame.number, seconds_before + frame.time, frame.picture)
            self._note_fault(part.name, part.damage)
            count, seconds = part.extent()
            frames_before, seconds_before = frames_before + count, seconds_before + seconds
            self.close()
            self._part = self._open_next()

    def close(self) -> None:
        if self._part:
            self._part.close()
            self._part = None

    def _open_next(self) -> VideoSource | None:
        for path in self._unread:
            try:
                part = VideoSource(path, self._given_rate)
            except InputError as error:
                self._note_fault(str(path), str(error))
                continue
            if part.is_rate_guessed and not self._has_warned:
                warn_of_guessed_rate(part.name, part.frame_rate)
                self._has_warned = True
            return part
        return None

    def _note_fault(self, part: str, fault: str | None) -> None:
        if fault and part not in self._faults:
            self._faults[part] = fault
            faults = list(self._faults.values())
            more = len(faults) - _DAMAGED_PARTS_NAMED
            self.damage = "; ".join(faults[:_DAMAGED_PARTS_NAMED]) + (f"; and {more} more" * (more > 0))


def _length(paths: tuple[Path, ...]) -> int | None:
    """Estimate the number of frames from a few parts and the files' sizes. A month has thousands of parts."""
    sizes = {path: path.stat().st_size for path in paths if os.path.isfile(path)}  # noqa: PTH113 (never raises)
    files = [path for path in paths if path in sizes]
    frames = measured = 0
    for path in evenly(files):
        with suppress(InputError), closing(VideoSource(path)) as part:
            if part.length:
                frames, measured = frames + part.length, measured + sizes[path]
    return round(frames * sum(sizes[path] for path in files) / measured) if measured else None
