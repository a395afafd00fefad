"""A recorder's consecutive files as one source."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path

from boxtrail.errors import InputError
from boxtrail.formats.images import IMAGE_SUFFIXES
from boxtrail.runtime.sources.base import Frame, Parts, Source, evenly
from boxtrail.runtime.sources.listing import absolute, list_videos, name_and_place
from boxtrail.runtime.sources.naming import Located, Sources, name_sources
from boxtrail.runtime.sources.ordering import in_natural_order
from boxtrail.runtime.sources.video import VideoSource, warn_of_guessed_rate

_DAMAGED_PARTS_NAMED = 5


def join_sources(given: Sources) -> dict[str, Located]:
    """Folders, globs and files as `Parts`. `NAME=` begins another source, or adds to the one of that name."""
    places: dict[str | None, list[Path]] = {}
    if isinstance(given, Mapping):
        for key, sources in given.items():
            places[str(key)] = [_on_disk(name_and_place(source)[1]) for source in _as_list(sources)]
    else:
        name = None
        for own_name, place in map(name_and_place, _as_list(given)):
            name = own_name or name
            places.setdefault(name, []).append(_on_disk(place))
    if not all(places.values()):
        raise InputError("there is no source")
    return name_sources({name or _default_name(own): _joined(own) for name, own in places.items()})


def _as_list(given: object) -> list[object]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _on_disk(place: Located) -> Path:
    if not isinstance(place, Path):
        raise InputError("--join is for video files, not cameras or arrays")
    return place


def _default_name(places: list[Path]) -> str:
    """That of the one file, or of the folder that holds them all."""
    common = Path(os.path.commonpath([absolute(place) for place in places]))
    existing = next(path for path in (common, *common.parents) if os.path.lexists(path))
    return (existing.name if existing.is_dir() else existing.stem) or "frames"


def _joined(places: list[Path]) -> Parts | Path:
    paths = []
    for place in places:
        if listed := list_videos(place):
            paths += in_natural_order(listed.paths)
        elif len(places) == 1:  # a lone video or folder of images has no cuts
            return place
        elif not os.path.lexists(place):
            raise InputError(f"cannot read {place}: there is no such file")
        elif place.is_dir() or place.suffix.lower() in IMAGE_SUFFIXES:
            raise InputError(f"--join is for videos, and {place} is neither one nor a folder of them")
        else:
            paths.append(place)
    return Parts(tuple(paths))


class JoinedSource(Source):
    """Each part begins one frame after the one before it ends. One that cannot be opened takes no time."""

    def __init__(self, parts: Parts, frame_rate: float | None) -> None:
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
    """A month has thousands of parts, so a few stand for the rest, by their size."""
    sizes = {path: path.stat().st_size for path in paths if os.path.isfile(path)}  # noqa: PTH113 (never raises)
    files = [path for path in paths if path in sizes]
    frames = measured = 0
    for path in evenly(files):
        with suppress(InputError), closing(VideoSource(path)) as part:
            if part.length:
                frames, measured = frames + part.length, measured + sizes[path]
    return round(frames * sum(sizes[path] for path in files) / measured) if measured else None
