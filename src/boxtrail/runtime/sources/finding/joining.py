"""`--join`: which files make up each recording, and in what order."""

import os
from collections.abc import Mapping
from pathlib import Path

from boxtrail.errors import InputError
from boxtrail.formats.images import IMAGE_SUFFIXES
from boxtrail.runtime.sources.base import JoinedFiles
from boxtrail.runtime.sources.files.ordering import in_natural_order
from boxtrail.runtime.sources.finding.listing import absolute, list_videos, name_and_place
from boxtrail.runtime.sources.finding.naming import Located, Sources, name_sources


def join_sources(given: Sources) -> dict[str, Located]:
    """Group folders, globs and files into recordings. `NAME=` starts one, or adds to the one of that name."""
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
    """The name of the only file, or of the folder that holds all the files."""
    common = Path(os.path.commonpath([absolute(place) for place in places]))
    existing = next(path for path in (common, *common.parents) if os.path.lexists(path))
    return (existing.name if existing.is_dir() else existing.stem) or "frames"


def _joined(places: list[Path]) -> JoinedFiles | Path:
    paths = []
    for place in places:
        if videos := list_videos(place):
            paths += in_natural_order(videos)
        elif len(places) == 1:  # a lone video or folder of images needs no joining
            return place
        elif not os.path.lexists(place):
            raise InputError(f"cannot read {place}: there is no such file")
        elif place.is_dir() or place.suffix.lower() in IMAGE_SUFFIXES:
            raise InputError(f"--join is for videos, and {place} is neither one nor a folder of them")
        else:
            paths.append(place)
    return JoinedFiles(tuple(paths))
