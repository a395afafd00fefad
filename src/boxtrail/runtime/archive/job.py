"""The options that all of an archive's videos share, one video's files, and the outcome of tracking it."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, is_dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from boxtrail.errors import InputError
from boxtrail.runtime.models.loading import load_model, model_path
from boxtrail.runtime.models.plans import is_plan
from boxtrail.runtime.options import STANDARD_OUTPUT, OutputOptions, SourceOptions
from boxtrail.runtime.pipeline.summary import Summary
from boxtrail.runtime.sinks.outputs import PLACEHOLDER
from boxtrail.validation import values_of


def shared_output(files: OutputOptions, source_count: int) -> Path | None:
    """The first output that is standard output, or that several sources would write to."""
    for _, path in files.files:
        if path == STANDARD_OUTPUT or (source_count > 1 and PLACEHOLDER not in str(path)):
            return path
    return None


def with_paths(files: OutputOptions, change: Callable[[Path], Path]) -> OutputOptions:
    changed: dict[str, Any] = {name: change(path) for name, path in files.files}
    changed["out"] = [change(path) for name, path in files.files if name == "out"]
    return replace(files, **changed)


@dataclass(frozen=True)
class ArchiveVideo:
    name: str
    path: Path
    files: OutputOptions

    @property
    def targets(self) -> list[Path]:
        return [path for _, path in self.files.files]


@dataclass(frozen=True, slots=True)
class VideoOutcome:
    name: str
    video: Path
    outputs: list[Path]  # the result files, which may be incomplete if there is an error
    summary: Summary | None  # None if no frame was tracked
    error: str | None = None  # why it was skipped, or read only in part
    is_reused: bool = False  # from an earlier run


@dataclass(frozen=True)
class ArchiveJob:
    options: SourceOptions
    names: list[str]  # of all the videos
    fingerprint: str  # of the model, the options and Boxtrail's version

    @classmethod
    def of(cls, options: SourceOptions, names: list[str]) -> Self:
        if options.detections:
            raise InputError("--detections replays one file, not an archive")
        if options.join:
            raise InputError("--join is for one recording, not an archive")
        options = replace(options, tracker=options.tracker_settings)  # a cluster's workers lack the file
        facts = (
            metadata.version("boxtrail"),
            values_of(options) | {"model": _model_digest(options.model_name)},
        )
        return cls(options, names, hashlib.sha256(json.dumps(facts, default=_plain).encode()).hexdigest())


def portable_model(model: str | Path) -> tuple[bytes, str]:
    """The content and suffix of one file that runs without torch, and needs no other file."""
    import onnx  # slow, and every `boxtrail track` imports this module

    if is_plan(path := model_path(model)):
        return path.read_bytes(), path.suffix
    return onnx.load(load_model(model).path, format="protobuf").SerializeToString(), ".onnx"


def _model_digest(model: str | Path) -> str:
    # Hash a .pt and not its export, which holds a date and so differs each time that it is made.
    path = model_path(model)
    content = path.read_bytes() if path.suffix.lower() == ".pt" else portable_model(model)[0]
    return hashlib.sha256(content).hexdigest()


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return list(value) if isinstance(value, Iterable) else repr(value)
