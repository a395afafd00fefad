"""Reading a text file, with a one-line error if that fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from boxtrail.errors import InputError
from boxtrail.limits import MAX_LABEL_FILE_BYTES


@contextmanager
def reporting_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_bytes(path: Path, most_bytes: int) -> bytes:
    with reporting_read_errors(path), path.open("rb") as file:
        if path.stat().st_size <= most_bytes:
            data = file.read(-1 if path.is_file() else most_bytes + 1)  # a pipe has no size until it is read
            if len(data) <= most_bytes:
                return data
    units = ((30, "GiB"), (20, "MiB"), (10, "KiB"), (0, "bytes"))
    size = next(f"{most_bytes >> bits} {unit}" for bits, unit in units if most_bytes >> bits)
    raise InputError(f"{path} is larger than {size}, the limit for such a file")


def read_text(path: Path, most_bytes: int = MAX_LABEL_FILE_BYTES) -> str:
    with reporting_read_errors(path):
        return read_bytes(path, most_bytes).decode("utf-8-sig")
