"""The videos that a folder or a glob stands for."""

import glob
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from boxtrail.errors import InputError
from boxtrail.files import from_home
from boxtrail.formats.images import IMAGE_SUFFIXES, walk_files
from boxtrail.formats.sequences import VIDEO_SUFFIXES
from boxtrail.runtime.sources.finding.naming import Located, locate, split_name
from boxtrail.runtime.sources.finding.result_names import is_partial, is_result

logger = logging.getLogger(__name__)

_WILDCARD = re.compile(r"[*?]|\[.+\]")
_THUMBNAILS_EACH = 2  # a folder with more images than this for each video is an image sequence


def name_and_place(source: Any) -> tuple[str | None, Located]:
    """A glob that matches is taken as written, so that a folder such as day=12 is not a name."""
    name, rest = (None, source) if next(_matches(source), None) else split_name(source)
    return name, from_home(rest) if next(_matches(rest), None) else locate(rest)  # type: ignore[arg-type]


def list_videos(place: Path) -> list[Path]:
    """The videos of a folder or a glob. Empty for a single source, such as a file or a folder of images."""
    if not _is_glob(place):
        return _videos_below(place) if os.path.isdir(place) else []  # noqa: PTH112 (never raises)
    paths = []
    for match in sorted(_matches(place)):
        if match.is_dir():
            paths += _videos_below(match) or ([match] if _image_count(match) else [])
        elif _is_footage(match, {place.suffix.lower(), *VIDEO_SUFFIXES} - {""}):
            paths.append(match)
    if not paths:
        raise InputError(f"no video matches {place}")
    return paths


def root_of(place: Path) -> Path:
    """A folder itself, or the one above a glob's first wildcard. `Trip [2024]` is no glob if it exists."""
    return next(folder for folder in (place, *place.parents) if not _is_glob(folder))


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)


def _is_glob(path: Path) -> bool:
    return bool(_WILDCARD.search(str(path))) and not os.path.lexists(path)


def _matches(source: object) -> Iterator[Path]:
    if not (isinstance(source, str | os.PathLike) and _is_glob(pattern := from_home(source))):
        return
    root = root_of(pattern)
    below = glob.iglob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    yield from (root / match for match in below)  # Path.glob would match hidden files


def _videos_below(folder: Path) -> list[Path]:
    """Empty for an image sequence. An unreadable subfolder is listed too, so that the run reports it."""
    unreadable: list[OSError] = []
    videos = [path for path in walk_files(folder, unreadable.append) if _is_footage(path, VIDEO_SUFFIXES)]
    if videos and _image_count(folder) > _THUMBNAILS_EACH * len(videos):
        logger.info("%s is read as a folder of images; for its videos, pass a glob such as *.mp4", folder)
        return []
    return videos and videos + [Path(error.filename) for error in unreadable]


def _is_footage(path: Path, suffixes: set[str]) -> bool:
    """False for Boxtrail's own results, which may lie among the videos that they were made from."""
    return path.suffix.lower() in suffixes and not is_partial(path) and not is_result(path)


def _image_count(folder: Path) -> int:
    return sum(path.suffix.lower() in IMAGE_SUFFIXES for path in folder.glob("[!.]*"))
