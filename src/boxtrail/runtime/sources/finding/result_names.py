"""Tells Boxtrail's results from videos in the same folder: a result has a record in .boxtrail/."""

import os
from pathlib import Path


def record_folder(result: Path) -> Path:
    return result.parent / ".boxtrail"


def record_path(result: Path) -> Path:
    return record_folder(result) / f"{result.name}.json"


def is_result(path: Path) -> bool:
    return os.path.exists(record_path(path))  # noqa: PTH110 (Path.exists raises on a name that is too long)


def is_partial(path: Path) -> bool:
    return path.stem.endswith(".partial")
