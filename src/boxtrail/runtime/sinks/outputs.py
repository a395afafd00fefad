"""All the outputs of a run."""

import logging
import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter

from boxtrail.errors import DamagedSourceError, InputError, OutputError
from boxtrail.files import check_outputs
from boxtrail.formats.writers import TEXT_FORMATS
from boxtrail.runtime.pipeline.result import Result
from boxtrail.runtime.pipeline.run import Run
from boxtrail.runtime.sinks.base import Sink
from boxtrail.runtime.sinks.counts import LastingTracks
from boxtrail.runtime.sinks.isolation import GuardedOutput, OutputThread
from boxtrail.runtime.sinks.naming import numbered
from boxtrail.runtime.sinks.output_file import STANDARD_OUTPUT, Content, OutputFile, Rules
from boxtrail.runtime.sinks.records import RECORD_SUFFIXES
from boxtrail.runtime.sources.naming import from_home

__all__ = ["STANDARD_OUTPUT", "Outputs", "numbered"]

logger = logging.getLogger(__name__)

PLACEHOLDER = "{source}"
DEFAULT_OUTPUT = Path(f"{PLACEHOLDER}-tracks.csv")
_FAULTS_LISTED = 5
_SHORTEST_SEGMENT = 0.1  # seconds
_SUFFIXES: dict[Content, list[str]] = {
    "tracks": [*TEXT_FORMATS, ".mp4", ".png"],
    "detections": [*TEXT_FORMATS],
    "events": [*RECORD_SUFFIXES],
    "objects": [*RECORD_SUFFIXES],
}


class Outputs:
    """Checked when made, before any work. `sources` says by name which are live; the default is one file."""

    def __init__(
        self,
        tracks: Sequence[Path],
        detections: Path | None = None,
        *,
        events: Path | None = None,
        objects: Path | None = None,
        sources: Mapping[str, bool] | None = None,
        segment: float | None = None,
        inputs: Iterable[Path] = (),
        overwrite: bool = False,
    ) -> None:
        if segment is not None and segment < _SHORTEST_SEGMENT:
            raise InputError(f"--segment must be at least {_SHORTEST_SEGMENT} s")
        self._sources = sources or {"": False}
        self._rules = Rules(list(inputs), overwrite, segment)
        self._files = [file for path in tracks or [DEFAULT_OUTPUT] for file in self._plan(path, "tracks")]
        for file in self._files:
            file.may_be_renumbered = not tracks
        others: dict[Content, Path | None] = {"detections": detections, "events": events, "objects": objects}
        self._files += [
            file for content, path in others.items() if path for file in self._plan(path, content)
        ]
        self._check()
        self.faults: list[Exception] = []  # of the outputs, in order; other threads add to it
        self._guards = [GuardedOutput(file, self.faults) for file in self._files]

    @property
    def written(self) -> list[Path]:
        """Where the results are, whole or not."""
        return [path for file in self._files for path in file.written]

    @property
    def have_all_failed(self) -> bool:
        return all(guard.has_given_up for guard in self._guards)

    def raise_any_fault(self) -> None:
        if self.faults and all(isinstance(fault, BrokenPipeError) for fault in self.faults):
            raise self.faults[0]  # a reader such as `head` has had enough, which needs no message
        if self.faults:
            raise OutputError("; ".join(list(dict.fromkeys(map(_described, self.faults)))[:_FAULTS_LISTED]))

    def record(self, run: Run, watchers: Mapping[str, Sink] | None = None) -> Generator[Result, None, None]:
        """Write each result as it passes. Close the iterator if it is left early, which ends the run.

        `watchers` are more sinks, by source, which never wait or fail.
        """
        routes = {name: [watchers[name]] if watchers else [] for name in run.streams}
        sinks = [
            self._connect(file, guard, run) for file, guard in zip(self._files, self._guards, strict=True)
        ]
        for file, sink in zip(self._files, sinks, strict=True):
            for name in file.sources:
                routes[name].append(sink)
        for name, stream in run.streams.items():
            threads = [sink for sink in routes[name] if isinstance(sink, OutputThread)]
            if any(self._sources.values()) and not stream.source.is_live:
                stream.is_held_up = partial(_is_any_behind, threads)
        reported, damage = 0, None
        try:
            for update in run.updates():
                started = perf_counter()
                for sink in routes[update.source]:
                    sink.write(update)
                if len(self.faults) > reported:
                    if self.have_all_failed:
                        break
                    logger.error("%s; the run carries on", _described(self.faults[reported]))
                    reported += 1
                if isinstance(update, Result):
                    run.streams[update.source].tally.add_time("writing", perf_counter() - started)
                    yield update
        except DamagedSourceError as error:
            damage = error
        finally:
            self._close(run, routes, sinks)
        self.raise_any_fault()
        if damage:
            raise damage

    def _connect(self, file: OutputFile, guard: GuardedOutput, run: Run) -> Sink:
        if len(run.streams) == 1:
            file.sources = list(run.streams)
        stream = run.streams[file.sources[0]]
        file.source = stream.source
        sink: Sink = guard
        if stream.plan.min_duration and file.content == "tracks" and file.suffix != ".mp4":
            sink = LastingTracks(sink, stream.plan.min_duration)
        # Files can wait for their text, which costs less than handing it to a thread. A camera cannot.
        has_live_source = any(self._sources.values())
        if has_live_source or file.suffix == ".mp4":
            sink = OutputThread(sink, file, not has_live_source, self.faults)
        return sink

    def _close(self, run: Run, routes: Mapping[str, list[Sink]], sinks: list[Sink]) -> None:
        started = perf_counter()
        for notice in run.cut_short():
            for sink in routes[notice.source]:
                sink.write(notice)
        for sink in sinks:
            sink.close()
        for sink in sinks:
            if isinstance(sink, OutputThread):
                sink.join()
        next(iter(run.streams.values())).tally.add_time("writing", perf_counter() - started)

    def _plan(self, path: Path, content: Content) -> list[OutputFile]:
        text, sources = str(from_home(path)), self._sources
        if re.match(r"[A-Za-z]{3,}:[/\\]", text):
            raise InputError("an output must be a file, not a URL")
        if PLACEHOLDER in text:
            targets = {name: Path(text.replace(PLACEHOLDER, as_file_name(name))) for name in sources}
            return [
                OutputFile(targets[name], content, [name], sources[name], self._rules) for name in sources
            ]
        if len(sources) > 1 and path != STANDARD_OUTPUT and content in ("tracks", "detections"):
            raise InputError(f"each source needs its own {path}; put {PLACEHOLDER} in that name")
        return [OutputFile(Path(text), content, list(sources), any(sources.values()), self._rules)]

    def _check(self) -> None:
        files = [file for file in self._files if file.target != STANDARD_OUTPUT]
        if len(self._files) - len(files) > 1:
            raise InputError("only one output can go to standard output")
        check_outputs(
            [path for file in files for path in file.targets], inputs=self._rules.inputs, overwrite=True
        )
        fixed = [
            path for file in files if not (file.is_live or file.may_be_renumbered) for path in file.targets
        ]
        check_outputs(fixed, overwrite=self._rules.overwrite)
        for file in files:
            if file.suffix not in (suffixes := _SUFFIXES[file.content]):
                raise InputError(f"cannot tell the format of {file.target}; end it in {', '.join(suffixes)}")


def _is_any_behind(threads: list[OutputThread]) -> bool:
    return any(thread.is_behind() for thread in threads)


def _described(fault: Exception) -> str:
    return "standard output was closed" if isinstance(fault, BrokenPipeError) else str(fault)


def as_file_name(name: str) -> str:
    """Within one folder, on any system."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.', "_", name)
