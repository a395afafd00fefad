"""One output of a run: the names that its data goes under, and its segments."""

import bisect
import itertools
import logging
import math
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from boxtrail.errors import BoxtrailError
from boxtrail.files import check_outputs
from boxtrail.runtime.options import STANDARD_OUTPUT, OutputOptions
from boxtrail.runtime.pipeline.result import Notice, Result, Sink, Update
from boxtrail.runtime.sinks import naming, records
from boxtrail.runtime.sinks.base import Destination
from boxtrail.runtime.sinks.file_sinks import FILE_SINKS
from boxtrail.runtime.sources.base import TIME_SLACK

logger = logging.getLogger(__name__)

# An MP4's index grows in memory, and it cannot hold a pause of over 6.6 hours between two frames.
_LONGEST_RECORDING = 6 * 3600.0
_PRESENCE_CHECK = 1.0  # seconds


@dataclass
class _Segment:
    start: float  # by the source's time, or by the clock
    path: Path  # where its data is now
    target: Path  # where it belongs in the end
    has_data: bool = False


class OutputFile:
    """It is made at its first result, so a source that gives none leaves nothing, and replaces nothing.

    `option` is the one that names it, and `sources` says which of its sources are live. A name that the user
    did not choose `may_be_renumbered`. After a failure, `abandon` makes the next result begin a new file.
    """

    def __init__(
        self,
        target: Path,
        option: str,
        sources: Mapping[str, bool],
        options: OutputOptions,
        inputs: Sequence[Path],
        may_be_renumbered: bool,
    ) -> None:
        self.option, self.sources, self.may_be_renumbered = option, sources, may_be_renumbered
        self.is_live = is_live = any(sources.values())
        self.is_standard, self.suffix = target == STANDARD_OUTPUT, Destination(target, False).suffix
        self.target = target.resolve() if target.is_symlink() else target
        self._options, self._inputs = options, inputs
        self._seconds = math.inf if self.is_standard else options.segment or math.inf
        if is_live and self.suffix == ".mp4":
            self._seconds = min(self._seconds, _LONGEST_RECORDING)
        self._is_numbered = not is_live and self._seconds < math.inf
        self._replaced = naming.existing_segments(self.target) if self._is_numbered else []
        self._segments: list[_Segment] = []
        self._sink: Sink | None = None
        self._handle: BinaryIO | None = None  # of the current segment
        self._first_time, self._ends_at, self._checked_at = math.nan, -math.inf, 0.0
        self._ended: list[Notice] = []
        self._newest_event, self._is_out_of_order = (0, 0, ""), False

    @property
    def targets(self) -> list[Path]:
        """The names that it is known to need, or to replace."""
        return list(dict.fromkeys([self._target_of(1), *self._replaced]))

    @property
    def written(self) -> list[Path]:
        """Where its data is, whole or not."""
        return [segment.path for segment in self._segments]

    def has_rows_in(self, update: Update) -> bool:
        """Whether it brings events or objects for this file, which no later update repeats."""
        return self.option in ("events", "objects") and bool(getattr(update.counted, self.option))

    def write(self, update: Update) -> None:
        has_rows = self.has_rows_in(update)
        if has_rows or time.monotonic() - self._checked_at > _PRESENCE_CHECK:
            self._check_presence()
        moment = self._moment(update.time, update.clock)
        if (isinstance(update, Result) and moment >= self._ends_at) or (has_rows and not self._sink):
            self._begin(moment, update.clock)
        if self._sink:
            self._sink.write(self._without_late_events(update) if has_rows else update)
            if self._segments:
                self._segments[-1].has_data = True
        if isinstance(update, Notice) and update.has_ended:
            self._ended.append(update)
            if len(self._ended) == len(self.sources):
                self._finish()

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._release)
            self._check_presence()

    def abandon(self) -> None:
        self._ends_at = -math.inf
        with suppress(Exception):
            self._release()
        if self._segments:
            with suppress(OSError):
                last = self._segments[-1]
                # Retries must not fill the folder with empty files.
                if not (last.has_data and last.path.exists() and last.path.stat().st_size):
                    self._segments.pop().path.unlink()

    def _release(self) -> None:
        with ExitStack() as stack:
            for opened in (self._handle, self._sink):
                if opened:
                    stack.callback(opened.close)
            self._handle = self._sink = None

    def _check_presence(self) -> None:
        """Writing to a file that has been removed raises no error."""
        self._checked_at = time.monotonic()
        if self._handle:
            with suppress(FileNotFoundError):
                if os.path.samestat(self._segments[-1].path.stat(), os.fstat(self._handle.fileno())):
                    return
            self._handle.close()
            self._handle = None
            raise BoxtrailError(f"{self._segments.pop().path} was removed or replaced while it was written")

    def _moment(self, seconds: float, clock: float | None) -> float:
        """Each source's time counts from its own first frame, so a shared file goes by the clock."""
        return (clock or time.time()) if self.is_live and len(self.sources) > 1 else seconds

    def _without_late_events(self, update: Update) -> Update:
        """A crossing may be settled after its segment is over. It is added to that segment here."""
        if self.option != "events" or self.is_standard:
            return update
        counted, timely = update.counted, []
        for event in counted.events:
            self._is_out_of_order |= event.order < self._newest_event
            self._newest_event = max(self._newest_event, event.order)
            moment = self._moment(event.time, event.clock)
            index = max(0, bisect.bisect(self._segments, moment, key=lambda segment: segment.start) - 1)
            # A segment that is gone was shipped elsewhere, where a new file of its name could replace it.
            if index == len(self._segments) - 1 or not (path := self._segments[index].path).exists():
                timely.append(event)
            else:
                with closing(self._open(path)) as sink:
                    sink.write(replace(update, counted=replace(counted, events=[event])))
        return replace(update, counted=replace(counted, events=timely))

    def _begin(self, moment: float, clock: float | None) -> None:
        if math.isnan(self._first_time):
            self._first_time = moment
        start = self._first_time
        if self._seconds < math.inf:
            start += (moment - start + 2 * TIME_SLACK) // self._seconds * self._seconds
        self._ends_at = start + self._seconds - TIME_SLACK
        if self.is_standard:
            self._sink = self._open(STANDARD_OUTPUT)
            return
        self.close()
        # Events may still be added to a segment, and an earlier run's segments are replaced all at once.
        if self._segments and not (self.is_live or self._replaced or self.option == "events"):
            self._rename(self._segments[-1])
        if self.is_live:
            path = target = self._claim_live(clock or time.time())
        else:
            target = self._target_of(len(self._segments) + 1)
            overwrite = self._options.overwrite or self.may_be_renumbered
            check_outputs([target] if self._segments else [], inputs=self._inputs, overwrite=overwrite)
            # An earlier run's partial results are results too.
            path = naming.claim(naming.numbered(target.with_suffix(""), f".partial{target.suffix}"))
        self._segments.append(_Segment(start - 2 * TIME_SLACK, path, target))
        if self.suffix != ".png":  # each save of a picture makes a new, whole file
            self._handle = naming.hold(path)
        self._sink = self._open(path)

    def _open(self, path: Path) -> Sink:
        return FILE_SINKS[self.option][self.suffix](Destination(path, self.is_live or len(self.sources) > 1))

    def _target_of(self, number: int) -> Path:
        return naming.segment_name(self.target, number) if self._is_numbered else self.target

    def _claim_live(self, clock: float) -> Path:
        target, start = self.target, time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(clock))
        names = naming.numbered(target.with_name(f"{target.stem}-{start}"), target.suffix)
        if self._options.segment or self._segments:
            return naming.claim(names)
        if self._options.overwrite and not self.may_be_renumbered:
            try:
                naming.hold(target).close()
                target.unlink()
            except FileNotFoundError:
                pass
            except (BlockingIOError, PermissionError):
                logger.warning("%s is in use by another run, so it is not replaced", target)
        return naming.claim(itertools.chain([target], names))

    def _finish(self) -> None:
        """Give a file's results their final names. Those of a damaged one must not replace better ones."""
        self.close()
        if self.is_live or not self._segments:
            return
        waiting = [segment for segment in self._segments if segment.path != segment.target]
        for segment in waiting if self._is_out_of_order else ():
            records.sort_events(segment.path)
        is_damaged = any(notice.is_damaged for notice in self._ended)
        if (
            is_damaged
            and not self.may_be_renumbered
            and (self._replaced or any(each.target.exists() for each in waiting))
        ):
            return
        for segment in waiting:
            self._rename(segment)
        for path in () if self.may_be_renumbered else set(self._replaced) - set(self.written):
            path.unlink(missing_ok=True)

    def _rename(self, segment: _Segment) -> None:
        target = segment.target
        if self.may_be_renumbered:
            target = naming.claim(naming.numbered(target.with_suffix(""), self.suffix))
        elif target.exists() and not self._options.overwrite:
            raise BoxtrailError(f"{target} appeared during the run, so it was not replaced")
        elif naming.is_being_written(target):
            raise BoxtrailError(f"{target} is in use by another run, so it was not replaced")
        segment.path = segment.target = segment.path.replace(target)
