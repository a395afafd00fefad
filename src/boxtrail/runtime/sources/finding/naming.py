"""The sources of a run, each under a name of its own."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from boxtrail.errors import InputError
from boxtrail.files import from_home
from boxtrail.runtime.sources.address import CameraAddress, may_be_url, parse_address
from boxtrail.runtime.sources.base import JoinedFiles, Source

Located = Path | JoinedFiles | CameraAddress | Iterable[np.ndarray] | Source
_One = str | int | os.PathLike[str] | Located
Sources = _One | Sequence[_One] | Mapping[str, _One | Sequence[_One]]

_NAMED = re.compile(r"([^=/\\:@?]+)=(.+)", re.DOTALL)


def name_sources(given: Sources) -> dict[str, Located]:
    """Read one source, a list of them, or a mapping from names. Text may be `NAME=SOURCE`."""
    pairs: list[tuple[str | None, _One]]
    if isinstance(given, Mapping):
        pairs = [(str(name), source) for name, source in given.items()]  # type: ignore[misc]
    elif isinstance(given, list | tuple) and given and isinstance(given[0], str | int | os.PathLike):
        pairs = [split_name(source) for source in given]
    else:
        pairs = [split_name(given)]  # type: ignore[arg-type]
    if not pairs:
        raise InputError("there is no source")
    taken: set[str] = set()  # without case, as on some disks
    for name in (name for name, _ in pairs if name is not None):
        if name.casefold() in taken:
            raise InputError(f"two sources are named {name}")
        taken.add(name.casefold())
    sources = {}
    for given_name, source in pairs:
        located = locate(source)
        stem = _default_name(located)
        spare_names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        name = given_name or next(name for name in spare_names if name.casefold() not in taken)
        taken.add(name.casefold())
        sources[name] = located
    return sources


def split_name(source: _One) -> tuple[str | None, _One]:
    if isinstance(source, str) and (named := _NAMED.fullmatch(source)) and not os.path.lexists(source):
        return named[1].strip() or None, named[2]
    return None, source


def locate(source: _One) -> Located:
    if isinstance(source, int):
        return CameraAddress(str(source), f"webcam {source}", f"webcam{source}")
    if not isinstance(source, str | os.PathLike):
        return source
    if not (text := os.fspath(source)):
        raise InputError("the source's name is empty")
    if address := parse_address(text):
        return address
    path = from_home(text)
    if may_be_url(text) and not os.path.lexists(path):
        raise InputError("a source is neither a file nor a URL such as rtsp://USER:PASSWORD@HOST/PATH")
    return path


def _default_name(source: Located) -> str:
    if isinstance(source, CameraAddress):
        return source.name
    if isinstance(source, JoinedFiles):
        return source.paths[0].stem
    return (Path(os.path.realpath(source)).stem if isinstance(source, Path) else "") or "frames"
