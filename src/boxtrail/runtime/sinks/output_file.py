"""One output of a run: the names that its data goes under, and its segments."""

import itertools
import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from boxtrail.errors import BoxtrailError
from boxtrail.files import check_outputs, reporting_write_errors
from boxtrail.formats.writers import TEXT_FORMATS
from boxtrail.runtime.result import Result
from boxtrail.runtime.sinks.base import Sink
from boxtrail.runtime.sinks.counts import EventSink, ObjectSink
from boxtrail.runtime.sinks.paths import PathSink
from boxtrail.runtime.sinks.text import TextSink
from boxtrail.runtime.sinks.video import VideoSink
from boxtrail.runtime.sources.base import TIME_SLACK, Source

STANDARD_OUTPUT = Path("-")
# An MP4's index grows in memory, and it cannot hold a pause of over 6.6 hours between two frames.
_LONGEST_RECORDING = 6 * 3600.0

Content = Literal["tracks", "detections", "events", "objects"]


@dataclass(frozen=True)
class Rules:
    inputs: Sequence[Path]
    overwrite: bool
    segment: float | None  # seconds


class OutputFile:
    """It is made at its first result, so a source that gives none leaves nothing, and replaces nothing."""

    def __init__(
        self, target: Path, content: Content, sources: Sequence[str], is_live: bool, rules: Rules
    ) -> None:
        self.content, self.sources, self.is_live = content, sources, is_live
        self.suffix = ".jsonl" if target == STANDARD_OUTPUT else target.suffix.lower()
        self.written: list[Path] = []  # where its data is, whole or not
        self.may_be_renumbered = False  # if the user did not choose the name
        self.source: Source | None = None
        self._target, self._rules = target.resolve() if target.is_symlink() else target, rules
        self._sink: Sink | None = None
        self._first_time, self._ends_at = math.nan, -math.inf
        self._seconds = math.inf if target == STANDARD_OUTPUT else rules.segment or math.inf
        if is_live and self.suffix == ".mp4":
            self._seconds = min(self._seconds, _LONGEST_RECORDING)
        self.target = self._target if is_live else self._numbered_target()

    def write(self, result: Result) -> None:
        with reporting_write_errors(self.target):
            # Each source's time counts from its own first frame, so those that share a file go by the clock.
            is_by_clock = self.is_live and len(self.sources) > 1
            moment = (result.clock or time.time()) if is_by_clock else result.time
            if moment >= self._ends_at:
                self._begin(result, moment)
            assert self._sink
            self._sink.write(result)

    def close(self) -> None:
        sink, self._sink = self._sink, None
        if sink:
            with reporting_write_errors(self.target):
                sink.close()

    def rename(self, is_damaged: bool = False) -> None:
        """Give a file's results their final name. Those of a damaged one must not replace better ones."""
        if self.is_live or not self.written:
            return
        with reporting_write_errors(self.target):
            if self.may_be_renumbered:
                self.target = _claim(numbered(self.target.with_suffix(""), self.suffix))
            elif self.target.exists() and is_damaged:
                return
            elif self.target.exists() and not self._rules.overwrite:
                raise BoxtrailError(f"{self.target} appeared during the run, so it was not replaced")
            self.written[-1] = self.written[-1].replace(self.target)

    def _begin(self, result: Result, moment: float) -> None:
        if self._sink is None:
            self._first_time = moment
        passed = (moment - self._first_time + 2 * TIME_SLACK) // self._seconds
        self._ends_at = self._first_time + (passed + 1) * self._seconds - TIME_SLACK
        if self._target == STANDARD_OUTPUT:
            self._sink = self._text_sink(open(sys.stdout.fileno(), "wb", buffering=0, closefd=False))  # noqa: SIM115
            return
        carried = self._sink if isinstance(self._sink, EventSink | ObjectSink) else None
        if not carried:
            self.close()
        self.rename()
        path = self._claim_live(result.clock or time.time()) if self.is_live else self._claim_partial()
        self.written.append(path)
        if carried:
            carried.move_to(path.open("wb", buffering=0))
        elif self.suffix == ".mp4":
            assert self.source
            self._sink = VideoSink(path, self.source)
        elif self.suffix == ".png":
            self._sink = PathSink(path)
        else:
            self._sink = self._text_sink(path.open("wb", buffering=0))

    def _text_sink(self, file: BinaryIO) -> Sink:
        is_shared = len(self.sources) > 1
        if self.content in ("events", "objects"):
            return (EventSink if self.content == "events" else ObjectSink)(file, self.suffix, is_shared)
        return TextSink(file, TEXT_FORMATS[self.suffix], self.content == "detections", is_shared)

    def _numbered_target(self) -> Path:
        if self._seconds == math.inf:
            return self._target
        return self._target.with_stem(f"{self._target.stem}-{len(self.written) + 1:04}")

    def _claim_partial(self) -> Path:
        """A name that no other file or process has: an earlier run's partial results are results too."""
        self.target = target = self._numbered_target()
        if self.written:
            overwrite = self._rules.overwrite or self.may_be_renumbered
            check_outputs([target], inputs=self._rules.inputs, overwrite=overwrite)
        return _claim(numbered(target.with_suffix(""), f".partial{target.suffix}"))

    def _claim_live(self, clock: float) -> Path:
        target, start = self._target, time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(clock))
        names = numbered(target.with_name(f"{target.stem}-{start}"), target.suffix)
        if not (self.written or self._rules.segment):
            if self._rules.overwrite and not self.may_be_renumbered and target.exists():
                return target
            names = itertools.chain([target], names)
        self.target = _claim(names)
        return self.target


def _claim(names: Iterator[Path]) -> Path:
    while True:
        (path := next(names)).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path


def numbered(stem: Path, ending: str) -> Iterator[Path]:
    """NAME.EXT, NAME-2.EXT, NAME-3.EXT and so on."""
    yield Path(f"{stem}{ending}")
    yield from (Path(f"{stem}-{number}{ending}") for number in itertools.count(2))
