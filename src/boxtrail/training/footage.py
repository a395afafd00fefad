"""Finding MOT-layout sequences and their frames."""

from pathlib import Path

from boxtrail.errors import InputError
from boxtrail.formats.images import images_below, walk_files


def find_sequences(source: Path) -> list[Path]:
    """The gt/gt.txt of every sequence in or below a folder."""
    return [path for path in walk_files(source) if (path.parent.name, path.name) == ("gt", "gt.txt")]


def frame_files(sequence: Path, scratch: Path) -> list[Path]:
    if not (files := images_below(sequence)):
        raise InputError(f"{sequence} has no frames")
    return files
