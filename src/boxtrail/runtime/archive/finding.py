"""From folders and globs to videos, each under a name that no other has."""

import hashlib
import itertools
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from boxtrail.errors import InputError
from boxtrail.formats.images import IMAGE_SUFFIXES
from boxtrail.runtime.sinks.outputs import as_file_name
from boxtrail.runtime.sources.finding.listing import absolute, list_videos, name_and_place, root_of
from boxtrail.runtime.sources.finding.naming import Located, name_sources

_LONGEST_NAME = 160  # bytes; a disk takes 255, and the output's name adds its own


@dataclass(frozen=True)
class FoundSources:
    places: dict[str, Located]
    is_expanded: bool  # from a folder or a glob


@dataclass(frozen=True)
class _Video:
    path: Path
    name: str
    is_named: bool = False  # by the user


def find_sources(given: Sequence[str | os.PathLike[str]]) -> FoundSources:
    """Expand folders and globs into their videos, and name each. Other sources are kept as they are."""
    videos: list[_Video] = []
    cameras = []
    is_expanded = False
    for source in given:
        name, place = name_and_place(source)
        if not isinstance(place, Path):
            cameras.append(source)
        elif not (paths := list_videos(place)):
            videos.append(_Video(path=place, name=name or absolute(place).stem, is_named=bool(name)))
        else:
            is_expanded = True
            prefix, root = f"{name}_" if name else "", root_of(place)
            videos += [_Video(path, prefix + _joined(path, root)) for path in paths]
    if not is_expanded and (cameras or len(videos) < 2):
        return FoundSources(name_sources(list(given)), False)
    if cameras:
        raise InputError("a folder or glob of videos cannot be tracked with cameras; use two commands")
    if len(videos) > 1 and all(video.path.suffix.lower() in IMAGE_SUFFIXES for video in videos):
        raise InputError("these sources are images; to track them as the frames of a video, pass the folder")
    return FoundSources(_under_unique_names(_without_repeats(videos)), is_expanded)


def _without_repeats(videos: list[_Video]) -> list[_Video]:
    unique: dict[object, _Video] = {}
    for video in videos:
        unique.setdefault(video if video.is_named else os.path.realpath(video.path), video)
    return list(unique.values())


def _under_unique_names(videos: list[_Video]) -> dict[str, Located]:
    """Lengthen names until none clash. They must not depend on the videos' order, or --resume would fail."""
    common = Path(os.path.commonpath([absolute(video.path).parent for video in videos]))
    choices = [_names(video, common) for video in videos]
    names = [next(each) for each in choices]
    while True:
        keys = [unicodedata.normalize("NFC", as_file_name(name)).casefold() for name in names]  # as on a Mac
        counts = Counter(keys)
        clashing = [index for index, key in enumerate(keys) if counts[key] > 1]
        if not clashing:
            return {name: video.path for name, video in zip(names, videos, strict=True)}
        if not (free := [index for index in clashing if not videos[index].is_named]):
            raise InputError(f"two sources are named {names[clashing[-1]]}")
        for index in free:
            names[index] = next(choices[index])


def _names(video: _Video, common: Path) -> Iterator[str]:
    """Names to try in turn: `a`, `day1_a`, `day1_a_mp4`, and then `day1_a_` with a hash."""
    yield _shortened(video.name)
    path = absolute(video.path)
    yield _shortened(with_folders := _joined(path, common))
    yield _shortened(f"{with_folders}_{path.suffix[1:]}")
    for attempt in itertools.count():
        yield _shortened(f"{with_folders}_{_digest(f'{path.relative_to(common)}{attempt}')}")


def _joined(path: Path, root: Path) -> str:
    return "_".join((*path.parent.relative_to(root).parts, path.name if os.path.isdir(path) else path.stem))  # noqa: PTH112


def _shortened(name: str) -> str:
    if len(encoded := os.fsencode(name)) <= _LONGEST_NAME:
        return name
    return f"{encoded[:_LONGEST_NAME].decode(errors='ignore')}_{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]
