"""Files that are slow to make and safe to delete: exports, TensorRT plans, INT8 graphs, check results."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from boxtrail.errors import BoxtrailError, InputError
from boxtrail.files import atomic_path, reporting_write_errors
from boxtrail.host import cache_folder

Loaded = TypeVar("Loaded")
_HASH_LENGTH = 24


def digest(key: object) -> str:
    """A short hash for a file name: of bytes, or of plain values such as tuples, strings and numbers."""
    content = key if isinstance(key, bytes) else ascii(key).encode()
    return hashlib.sha256(content).hexdigest()[:_HASH_LENGTH]


def file_digest(path: Path) -> str:
    """As `digest` of the file's content, without holding it all in memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_HASH_LENGTH]


def entry(folder: str, key: object, suffix: str = "") -> Path:
    """The path of a cached file. `key` must hold everything that the file's content depends on."""
    return cache_folder() / folder / f"{digest(key)}{suffix}"


def read(path: Path) -> bytes:
    """The file's content, or no bytes if it is missing or unreadable."""
    with suppress(OSError):
        return path.read_bytes()
    return b""


def write(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def try_write(path: Path, content: bytes) -> None:
    """For content that the caller already has in memory, so that a read-only cache costs only time."""
    with suppress(BoxtrailError):
        write(path, content)


def load_or_build(path: Path, load: Callable[[Path], Loaded], build: Callable[[], bytes]) -> Loaded:
    """Build the file if it is missing or `load` refuses it. Other processes wait, so it is built once."""
    with suppress(InputError, OSError):
        return load(path)
    from filelock import FileLock  # slow to import, and a warm start does not need it

    with reporting_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            with suppress(InputError, OSError):  # another process may have built it meanwhile
                return load(path)
            write(path, build())
    return load(path)
