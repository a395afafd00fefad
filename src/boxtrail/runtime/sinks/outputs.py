"""All the output files of a run, as one sink."""

import logging
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from boxtrail.errors import InputError, OutputError
from boxtrail.files import check_outputs
from boxtrail.runtime.options import STANDARD_OUTPUT, OutputOptions
from boxtrail.runtime.pipeline.result import Sink, Update
from boxtrail.runtime.sinks.checks import check_standard_output, check_suffix
from boxtrail.runtime.sinks.counts import LastingTracks
from boxtrail.runtime.sinks.file_sinks import FILE_SINKS
from boxtrail.runtime.sinks.isolation import GuardedOutput, OutputThread
from boxtrail.runtime.sinks.output_file import OutputFile

logger = logging.getLogger(__name__)

PLACEHOLDER = "{source}"
DEFAULT_OUTPUT = Path(f"{PLACEHOLDER}-tracks.csv")
_FAULTS_LISTED = 5


class Outputs:
    """Checked when made, before any work. `sources` says by name which are live.

    With no `out`, tracks go to a new CSV file. That would grow for ever on a live run, so it is left out
    there if anything else is written, or if the run `is_shown` on a page.
    """

    def __init__(
        self,
        options: OutputOptions,
        sources: Mapping[str, bool],
        inputs: Iterable[Path] = (),
        is_shown: bool = False,
    ) -> None:
        self._options, self._sources, self._inputs = options, sources, list(inputs)
        self._has_live_source = any(sources.values())
        self._files = [file for option, path in options.files for file in self._files_for(option, path)]
        if not (options.out or (self._has_live_source and (self._files or is_shown))):
            self._files[:0] = self._files_for("out", DEFAULT_OUTPUT, may_be_renumbered=True)
        self._check()
        self.faults: list[Exception] = []  # in order; other threads add to it
        self._faults_logged = 0
        self._guards = [GuardedOutput(file, self.faults) for file in self._files]
        self._sinks = list(map(self._sink_for, self._files, self._guards))
        self._routes = {
            name: [sink for file, sink in zip(self._files, self._sinks, strict=True) if name in file.sources]
            for name in sources
        }

    @property
    def written(self) -> list[Path]:
        """Where the results are, whole or not."""
        return [path for file in self._files for path in file.written]

    @property
    def have_all_failed(self) -> bool:
        return all(guard.has_given_up for guard in self._guards)

    def is_behind(self, source: str) -> bool:
        if not self._has_live_source or self._sources[source]:
            return False
        return any(isinstance(sink, OutputThread) and sink.is_behind() for sink in self._routes[source])

    def write(self, update: Update) -> None:
        """It raises only once no output is left."""
        for sink in self._routes[update.source]:
            sink.write(update)
        if len(self.faults) > self._faults_logged:
            if self.have_all_failed:
                self.raise_any_fault()
            logger.error("%s; the run carries on", _described(self.faults[self._faults_logged]))
            self._faults_logged += 1

    def close(self) -> None:
        for sink in self._sinks:
            sink.close()
        for sink in self._sinks:
            if isinstance(sink, OutputThread):
                sink.join()
        self.raise_any_fault()

    def raise_any_fault(self) -> None:
        if self.faults and all(isinstance(fault, BrokenPipeError) for fault in self.faults):
            raise self.faults[0]  # a reader such as `head` has had enough, which needs no message
        if self.faults:
            raise OutputError("; ".join(list(dict.fromkeys(map(_described, self.faults)))[:_FAULTS_LISTED]))

    def _sink_for(self, file: OutputFile, guard: GuardedOutput) -> Sink:
        sink: Sink = LastingTracks(guard) if file.option == "out" and file.suffix != ".mp4" else guard
        # Files can wait for their text, which costs less than handing it to a thread. A camera cannot.
        if self._has_live_source or file.suffix == ".mp4":
            return OutputThread(sink, file, not self._has_live_source, self.faults)
        return sink

    def _files_for(self, option: str, path: Path, may_be_renumbered: bool = False) -> list[OutputFile]:
        sources, options = self._sources, self._options
        if re.match(r"[A-Za-z]{3,}:[/\\]", str(path)):
            raise InputError("an output must be a file, not a URL")
        if PLACEHOLDER in str(path):
            groups = [(path_for(path, name), {name: is_live}) for name, is_live in sources.items()]
        elif len(sources) > 1 and path != STANDARD_OUTPUT and option not in ("events", "objects"):
            raise InputError(f"each source needs its own {path}; put {PLACEHOLDER} in that name")
        else:
            groups = [(path, dict(sources))]
        return [
            OutputFile(target, option, group, options, self._inputs, may_be_renumbered)
            for target, group in groups
        ]

    def _check(self) -> None:
        files = [file for file in self._files if not file.is_standard]
        check_standard_output([file.target for file in self._files])
        check_outputs([path for file in files for path in file.targets], inputs=self._inputs, overwrite=True)
        fixed = [file for file in files if not (file.is_live or file.may_be_renumbered)]
        check_outputs([path for file in fixed for path in file.targets], overwrite=self._options.overwrite)
        for file in files:
            check_suffix(file.target, FILE_SINKS[file.option])


def _described(fault: Exception) -> str:
    return "standard output was closed" if isinstance(fault, BrokenPipeError) else str(fault)


def path_for(path: Path, source: str) -> Path:
    return Path(str(path).replace(PLACEHOLDER, as_file_name(source)))


def as_file_name(name: str) -> str:
    """Within one folder, on any system."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.', "_", name)
