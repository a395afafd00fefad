"""A run's output files, which get their names only when they are whole."""

import itertools
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from boxtrail.errors import BoxtrailError, DamagedSourceError, InputError
from boxtrail.files import check_outputs, reporting_write_errors
from boxtrail.formats.writers import TEXT_FORMATS
from boxtrail.runtime.result import Result
from boxtrail.runtime.run import Run
from boxtrail.runtime.sinks.base import Sink
from boxtrail.runtime.sinks.text import TextSink
from boxtrail.runtime.sinks.video import VideoSink

STANDARD_OUTPUT = Path("-")


@dataclass
class _Output:
    target: Path
    of_detections: bool
    location: Path | None = None  # where its data is now


class Outputs:
    """Checked when made, before any work. Each is written as NAME.partial.EXT and renamed at the end."""

    def __init__(
        self,
        tracks: Sequence[Path],
        detections: Path | None = None,
        *,
        inputs: Iterable[Path] = (),
        overwrite: bool = False,
    ) -> None:
        self._outputs = [_Output(path, False) for path in tracks]
        self._outputs += [_Output(detections, True)] if detections else []
        self._overwrite = overwrite
        files = [output for output in self._outputs if output.target != STANDARD_OUTPUT]
        if len(self._outputs) - len(files) > 1:
            raise InputError("only one output can go to standard output")
        check_outputs([output.target for output in files], inputs=inputs, overwrite=overwrite)
        for output in files:
            suffixes = [*TEXT_FORMATS] if output.of_detections else [*TEXT_FORMATS, ".mp4"]
            if output.target.suffix.lower() not in suffixes:
                raise InputError(
                    f"cannot tell the format of {output.target}; end it in {', '.join(suffixes)}"
                )

    @property
    def written(self) -> list[Path]:
        """Where the results are, whole or not."""
        return [output.location for output in self._outputs if output.location]

    def record(self, run: Run) -> Generator[Result, None, None]:
        """Write each result as it passes. Close the iterator if it is left early."""
        try:
            with ExitStack() as stack:
                sinks = [(output, stack.enter_context(_opened(output, run))) for output in self._outputs]
                for result in run:
                    started = perf_counter()
                    for output, sink in sinks:
                        with reporting_write_errors(output.target):
                            sink.write(result)
                    run.tally.add_time("writing", perf_counter() - started)
                    yield result
                started = perf_counter()
            run.tally.add_time("writing", perf_counter() - started)
        except DamagedSourceError:
            # These are all the results that there will be, but they must not replace better ones.
            self._rename(output for output in self._outputs if not output.target.exists())
            raise
        self._rename(self._outputs)

    def _rename(self, outputs: Iterable[_Output]) -> None:
        for output in outputs:
            if output.location is None:
                continue
            if output.target.exists() and not self._overwrite:
                raise BoxtrailError(f"{output.target} appeared during the run, so it was not replaced")
            with reporting_write_errors(output.target):
                output.location = output.location.replace(output.target)


@contextmanager
def _opened(output: _Output, run: Run) -> Iterator[Sink]:
    sink: Sink
    suffix = output.target.suffix.lower()
    with reporting_write_errors(output.target):
        if output.target == STANDARD_OUTPUT:
            stdout = open(sys.stdout.fileno(), "wb", buffering=0, closefd=False)  # noqa: SIM115
            sink = TextSink(stdout, TEXT_FORMATS[".jsonl"], output.of_detections)
        else:
            path = output.location = _claim_partial(output.target)
            if suffix == ".mp4":
                sink = VideoSink(path, run.source)
            else:
                sink = TextSink(path.open("wb", buffering=0), TEXT_FORMATS[suffix], output.of_detections)
    try:
        yield sink
    finally:
        with reporting_write_errors(output.target):
            try:
                sink.close()
            finally:
                if output.location and not run.summary().frames:
                    output.location.unlink()
                    output.location = None


def _claim_partial(target: Path) -> Path:
    """A name that no other file or process has: an earlier run's partial results are results too."""
    target.parent.mkdir(parents=True, exist_ok=True)
    names = numbered(target.parent / target.stem, f".partial{target.suffix}")
    while True:
        with suppress(FileExistsError):
            (path := next(names)).touch(exist_ok=False)
            return path


def numbered(stem: Path, ending: str) -> Iterator[Path]:
    """NAME.EXT, NAME-2.EXT, NAME-3.EXT and so on."""
    yield Path(f"{stem}{ending}")
    yield from (Path(f"{stem}-{number}{ending}") for number in itertools.count(2))
