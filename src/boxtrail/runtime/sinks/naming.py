"""Names for output files, such that no run writes into another's."""

import glob
import itertools
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


def numbered(stem: Path, ending: str) -> Iterator[Path]:
    """NAME.EXT, NAME-2.EXT, NAME-3.EXT and so on."""
    yield Path(f"{stem}{ending}")
    yield from (Path(f"{stem}-{number}{ending}") for number in itertools.count(2))


def segment_name(target: Path, number: int) -> Path:
    return target.with_stem(f"{target.stem}-{number:04}")


def existing_segments(target: Path) -> list[Path]:
    """Some may have been taken away. Numbers from 1000 must follow on, or a name could end in a year."""
    found = sorted(
        target.parent.glob(f"{glob.escape(target.stem)}-0[0-9][0-9][0-9]{glob.escape(target.suffix)}")
    )
    later = (segment_name(target, number) for number in itertools.count(1000))
    return found + list(itertools.takewhile(Path.exists, later))


def claim(names: Iterator[Path]) -> Path:
    """Create the first that is free."""
    while True:
        (path := next(names)).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path


def hold(path: Path) -> BinaryIO:
    """Mark the file as being written until the handle is closed. BlockingIOError if another run has."""
    handle = path.open("rb")
    if sys.platform != "win32":  # where an open file cannot be removed or replaced anyway
        import fcntl

        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            handle.close()
            raise
        except OSError:  # some network disks have no locks
            pass
    return handle


def is_being_written(path: Path) -> bool:
    try:
        hold(path).close()
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
