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
    """Where one result file came from. Written when the file is begun, and again when it is finished."""

    video: str = ""  # the video's real path
    video_stamp: str = ""
    fingerprint: str = ""  # of the model and the options: see ArchiveJob
    partials: list[str] = field(default_factory=list)  # names of the files that unfinished attempts left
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
    """Give each file an empty record, so that a later run does not take it for a video to track."""
    for path in paths:
        write_record(path, ResultRecord())


def stamp(path: Path) -> str:
    """A hash of a file's size, modification time and two ends. Hashing whole archives would take days."""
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
