"""What is to be done with every video of an archive, and what came of one."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, is_dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from boxtrail import defaults
from boxtrail.errors import InputError
from boxtrail.runtime.models.loading import load_model, model_path
from boxtrail.runtime.models.plans import is_plan
from boxtrail.runtime.pipeline.run import track
from boxtrail.runtime.pipeline.summary import Summary
from boxtrail.runtime.sinks.outputs import (
    DEFAULT_OUTPUT,
    PLACEHOLDER,
    STANDARD_OUTPUT,
    Outputs,
    as_file_name,
)
from boxtrail.runtime.sources.naming import from_home
from boxtrail.trackers.settings import load_settings


@dataclass(frozen=True)
class Files:
    """The outputs of a run, or of one video."""

    tracks: Sequence[Path]
    detections: Path | None = None
    events: Path | None = None
    objects: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (*self.tracks, self.detections, self.events, self.objects) if path]

    def shared(self, source_count: int) -> Path | None:
        """An output that is not a file of one source alone."""
        for path in self.paths:
            if path == STANDARD_OUTPUT or (source_count > 1 and PLACEHOLDER not in str(path)):
                return path
        return None

    def of(self, name: str) -> "Files":
        return self.map(lambda path: Path(str(from_home(path)).replace(PLACEHOLDER, as_file_name(name))))

    def map(self, change: Callable[[Path], Path]) -> "Files":
        others = (path and change(path) for path in (self.detections, self.events, self.objects))
        return Files([change(path) for path in self.tracks or [DEFAULT_OUTPUT]], *others)

    def checked(self, overwrite: bool) -> Outputs:
        return Outputs(
            self.tracks, self.detections, events=self.events, objects=self.objects, overwrite=overwrite
        )


@dataclass(frozen=True)
class Video:
    name: str
    path: Path
    files: Files


@dataclass(frozen=True, slots=True)
class Outcome:
    name: str
    video: Path
    outputs: list[Path]  # where its results are, whole or not
    summary: Summary | None  # None if no frame was tracked
    error: str | None = None  # why it was skipped, or read only in part
    is_reused: bool = False  # from an earlier run


@dataclass(frozen=True)
class Job:
    options: dict[str, Any]  # all of `track`'s
    names: list[str]  # of all the videos
    overwrite: bool
    fingerprint: str  # of the model, the options and Boxtrail's version

    @classmethod
    def of(cls, given: Mapping[str, Any], names: list[str], overwrite: bool) -> Self:
        """The options come from `track`'s own signature, so the fingerprint cannot miss one."""
        bound = inspect.signature(track).bind_partial(**given)
        bound.apply_defaults()
        options: dict[str, Any] = {
            name: list(value) if isinstance(value, Iterator) else value  # it is read for every video
            for name, value in bound.arguments.items()
            if name != "series"
        }
        if options["detections"] is not None:
            raise InputError("--detections replays one file, not an archive")
        options["model"] = options["model"] or defaults.MODEL
        options["tracker"] = load_settings(options["tracker"])
        facts = [metadata.version("boxtrail"), options | {"model": _model_digest(options["model"])}]
        fingerprint = hashlib.sha256(json.dumps(facts, default=_plain).encode()).hexdigest()
        return cls(options, names, overwrite, fingerprint)


def portable_model(model: str | Path) -> tuple[bytes, str]:
    """The content and suffix of one file that runs without torch, and needs no other file."""
    import onnx  # slow, and every `boxtrail track` imports this module

    if is_plan(path := model_path(model)):
        return path.read_bytes(), path.suffix
    return onnx.load(load_model(model).path, format="protobuf").SerializeToString(), ".onnx"


def _model_digest(model: str | Path) -> str:
    # Weights stand for their export, which is dated, and so differs each time that it is made.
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
