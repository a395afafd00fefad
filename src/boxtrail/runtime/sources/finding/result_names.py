"""Telling results from footage, where they lie in one folder."""

import os
from pathlib import Path

_FOLDER = ".boxtrail"


def record_folder(result: Path) -> Path:
    return result.parent / _FOLDER


def record_path(result: Path) -> Path:
    return record_folder(result) / f"{result.name}.json"


def is_result(path: Path) -> bool:
    return os.path.exists(record_path(path))  # noqa: PTH110 (Path.exists raises on a name that is too long)


def is_partial(path: Path) -> bool:
    return path.stem.endswith(".partial")
