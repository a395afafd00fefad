"""All the outputs of a run."""

import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

from boxtrail.errors import InputError
from boxtrail.files import check_outputs
from boxtrail.formats.writers import TEXT_FORMATS
from boxtrail.runtime.result import Result
from boxtrail.runtime.run import Run
from boxtrail.runtime.sinks.base import Sink
from boxtrail.runtime.sinks.counts import RECORD_SUFFIXES, LastingTracks
from boxtrail.runtime.sinks.output_file import STANDARD_OUTPUT, Content, OutputFile, Rules, numbered
from boxtrail.runtime.sources.naming import from_home
from boxtrail.runtime.stream import Stream

__all__ = ["STANDARD_OUTPUT", "Outputs", "numbered"]

PLACEHOLDER = "{source}"
DEFAULT_OUTPUT = Path(f"{PLACEHOLDER}-tracks.csv")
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

    @property
    def written(self) -> list[Path]:
        """Where the results are, whole or not."""
        return [path for file in self._files for path in file.written]

    def record(self, run: Run) -> Generator[Result, None, None]:
        """Write each result as it passes. Close the iterator if it is left early, which ends the run."""
        routes: dict[str, list[tuple[OutputFile, Sink]]] = {name: [] for name in run.streams}

        def finish(stream: Stream) -> None:
            started = perf_counter()
            ending = routes.pop(stream.name)
            for file, sink in ending:
                if routes.keys().isdisjoint(file.sources):
                    sink.close()
            for file, _ in ending:
                if routes.keys().isdisjoint(file.sources):
                    file.rename(any(run.streams[name].source.damage for name in file.sources))
            stream.tally.add_time("writing", perf_counter() - started)

        with ExitStack() as stack:
            for file in self._files:
                if len(routes) == 1:
                    file.sources = list(routes)
                stream = run.streams[file.sources[0]]
                file.source = stream.source
                is_filtered = stream.plan.min_duration and file.content == "tracks" and file.suffix != ".mp4"
                sink: Sink = LastingTracks(file) if is_filtered else file
                stack.callback(sink.close)
                for name in file.sources:
                    routes[name].append((file, sink))
            stack.callback(run.close)  # first, so that the sinks close on final counts
            run.on_end(finish)
            for result in run:
                started = perf_counter()
                for _, route in routes[result.source]:
                    route.write(result)
                run.streams[result.source].tally.add_time("writing", perf_counter() - started)
                yield result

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
        check_outputs([file.target for file in files], inputs=self._rules.inputs, overwrite=True)
        fixed = [file.target for file in files if not (file.is_live or file.may_be_renumbered)]
        check_outputs(fixed, overwrite=self._rules.overwrite)
        for file in files:
            if file.suffix not in (suffixes := _SUFFIXES[file.content]):
                raise InputError(f"cannot tell the format of {file.target}; end it in {', '.join(suffixes)}")


def as_file_name(name: str) -> str:
    """Within one folder, on any system."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.', "_", name)
