"""From folders and globs to videos, each under a name that no other has."""

import glob
import hashlib
import itertools
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from boxtrail.errors import InputError
from boxtrail.formats.images import IMAGE_SUFFIXES, walk_files
from boxtrail.formats.sequences import VIDEO_SUFFIXES
from boxtrail.runtime.archive.records import is_partial, is_result
from boxtrail.runtime.sinks.outputs import as_file_name
from boxtrail.runtime.sources.naming import Located, from_home, locate, name_sources, split_name

logger = logging.getLogger(__name__)

_WILDCARD = re.compile(r"[*?]|\[.+\]")
_THUMBNAILS_EACH = 2  # more images than this for each video are frames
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
    """Sources that are neither folders of videos nor globs pass through."""
    videos: list[_Video] = []
    cameras = []
    is_expanded = False
    for source in given:
        # A folder such as day=12 is not a name.
        name, rest = (None, source) if next(_matches(source), None) else split_name(source)
        place = from_home(rest) if next(_matches(rest), None) else locate(rest)  # type: ignore[arg-type]
        if not isinstance(place, Path):
            cameras.append(source)
        elif (found := _expand(place)) is None:
            videos.append(_Video(path=place, name=name or _absolute(place).stem, is_named=bool(name)))
        else:
            is_expanded = True
            prefix = f"{name}_" if name else ""
            videos += [_Video(video.path, prefix + video.name) for video in found]
    if not is_expanded and (cameras or len(videos) < 2):
        return FoundSources(name_sources(list(given)), False)
    if cameras:
        raise InputError("a folder or glob of videos cannot be tracked with cameras; use two commands")
    if len(videos) > 1 and all(video.path.suffix.lower() in IMAGE_SUFFIXES for video in videos):
        raise InputError("these sources are images; to track them as the frames of a video, pass the folder")
    return FoundSources(_under_unique_names(_without_repeats(videos)), is_expanded)


def _is_glob(path: Path) -> bool:
    return bool(_WILDCARD.search(str(path))) and not os.path.lexists(path)


def _matches(source: object) -> Iterator[Path]:
    if not (isinstance(source, str | os.PathLike) and _is_glob(pattern := from_home(source))):
        return
    root = _root(pattern)
    below = glob.iglob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    yield from (root / match for match in below)  # Path.glob would match hidden files


def _root(pattern: Path) -> Path:
    """The folder above the first wildcard. One that exists, such as `Trip [2024]`, is taken as written."""
    return next(folder for folder in pattern.parents if not _is_glob(folder))


def _expand(place: Path) -> list[_Video] | None:
    """None for what is a source by itself."""
    if _is_glob(place):
        root, paths = _root(place), []
        for match in sorted(_matches(place)):
            if match.is_dir():
                below = _videos_below(match)
                paths += below or ([match] if _image_count(match) else [])
            elif _is_footage(match, {place.suffix.lower(), *VIDEO_SUFFIXES} - {""}):
                paths.append(match)
        if not paths:
            raise InputError(f"no video matches {place}")
    elif os.path.isdir(place):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        root, paths = place, _videos_below(place)
        if not paths:
            return None
    else:
        return None
    return [_Video(path, _joined(path, root)) for path in paths]


def _videos_below(folder: Path) -> list[Path]:
    """None in a folder of images. A folder that cannot be read is listed, so that it is reported."""
    unreadable: list[OSError] = []
    videos = [path for path in walk_files(folder, unreadable.append) if _is_footage(path, VIDEO_SUFFIXES)]
    if videos and _image_count(folder) > _THUMBNAILS_EACH * len(videos):
        logger.info("%s is read as a folder of images; for its videos, pass a glob such as *.mp4", folder)
        return []
    return videos and videos + [Path(error.filename) for error in unreadable]


def _is_footage(path: Path, suffixes: set[str]) -> bool:
    """Results may lie among the videos that they were made from."""
    return path.suffix.lower() in suffixes and not is_partial(path) and not is_result(path)


def _image_count(folder: Path) -> int:
    return sum(path.suffix.lower() in IMAGE_SUFFIXES for path in folder.glob("[!.]*"))


def _without_repeats(videos: list[_Video]) -> list[_Video]:
    unique: dict[object, _Video] = {}
    for video in videos:
        unique.setdefault(video if video.is_named else os.path.realpath(video.path), video)
    return list(unique.values())


def _under_unique_names(videos: list[_Video]) -> dict[str, Located]:
    """Names that clash grow until they do not. The order of the videos has no say, as --resume needs."""
    common = Path(os.path.commonpath([_absolute(video.path).parent for video in videos]))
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
    """Ever more particular ones."""
    yield _shortened(video.name)
    path = _absolute(video.path)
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


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
