"""Reading a text file, with a one-line error if that fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from boxtrail.errors import InputError


@contextmanager
def reporting_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_text(path: Path, most_characters: int | None = None) -> str:
    with reporting_read_errors(path), path.open(encoding="utf-8-sig") as file:
        text = file.read(most_characters)
        if file.read(1):
            raise InputError(
                f"{path} is longer than {most_characters:,} characters, the limit for such a file"
            )
    return text
