"""Writing files so that none is lost or mistaken for a whole one."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from boxtrail.errors import BoxtrailError, InputError


def from_home(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on a name like "~a.mp4")


def file_version(path: Path) -> tuple[str, int, int, int]:
    """It changes whenever the file does, since nothing can set a ctime back."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def check_outputs(outputs: Iterable[Path], *, inputs: Iterable[Path] = (), overwrite: bool) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would destroy something."""
    sources = {_identity(path) for path in filter(os.path.exists, inputs)}
    seen = set()
    for path in outputs:
        if path.resolve() in seen:
            raise InputError(f"{path} is named as an output twice")
        seen.add(path.resolve())
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if path.exists():
            if _identity(path) in sources:
                raise InputError(f"cannot write {path}: it is an input of this command")
            if not overwrite:
                raise InputError(f"{path} already exists; pass --overwrite to replace it")
            if not path.is_file():
                raise InputError(f"cannot write {path}: it is not a regular file")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir():
            raise InputError(f"cannot write {path}: {folder} is not a folder")
        if not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {path}: {folder} is not writable")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def reporting_write_errors(path: Path | str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BoxtrailError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A temporary name to write to, which becomes `path` only if the block ends without an error."""
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    with reporting_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
