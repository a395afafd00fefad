"""What each result was made from, kept in a hidden folder beside it."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from boxtrail.files import atomic_path
from boxtrail.runtime.sources.finding.result_names import is_result, record_path

_END = 1 << 16  # bytes


@dataclass(frozen=True)
class ResultRecord:
    """It is written when a result is begun, and again when that has its final name."""

    video: str = ""  # its real path
    video_stamp: str = ""
    fingerprint: str = ""  # the job's
    partials: list[str] = field(default_factory=list)  # names, of what unfinished attempts left beside it
    result_stamp: str | None = None  # of the file under the final name, which may be an earlier run's
    summary: dict[str, Any] | None = None  # once it is finished
    damage: str | None = None


def read_record(result: Path) -> ResultRecord | None:
    try:
        return ResultRecord(**json.loads(record_path(result).read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):  # a power cut can leave it empty
        return ResultRecord()


def write_record(result: Path, record: ResultRecord) -> None:
    with atomic_path(record_path(result)) as temporary:
        temporary.write_text(json.dumps(asdict(record)))


def mark_as_results(paths: Iterable[Path]) -> None:
    """So that they are never taken for footage."""
    for path in paths:
        write_record(path, ResultRecord())


def stamp(path: Path) -> str:
    """It changes with the size, the time of change, or either end. Hashing it all would take days."""
    digest = hashlib.sha256()
    if path.is_dir():
        for member in sorted(filter(Path.is_file, path.iterdir())):
            if not is_result(member):
                digest.update(ascii((member.name, stamp(member))).encode())
        return digest.hexdigest()
    status = path.stat()
    digest.update(ascii((status.st_size, status.st_mtime_ns)).encode())
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as file:
            digest.update(file.read(_END))
            file.seek(max(0, status.st_size - _END))
            digest.update(file.read(_END))
    return digest.hexdigest()
