"""Checks of the outputs that a command is asked for. It imports nothing heavy, so mistakes fail at once."""

from collections.abc import Collection
from pathlib import Path

from boxtrail.errors import InputError
from boxtrail.runtime.options import STANDARD_OUTPUT, CountingOptions, OutputOptions


def check_request(outputs: OutputOptions, counting: CountingOptions, as_json: bool) -> None:
    if outputs.events and not (counting.lines or counting.zones):
        raise InputError("--events needs a --line or a --zone")
    check_standard_output([path for _, path in outputs.files], as_json)


def check_standard_output(paths: list[Path], as_json: bool = False) -> None:
    if as_json and STANDARD_OUTPUT in paths:
        raise InputError("--json and - both need standard output; give only one")
    if paths.count(STANDARD_OUTPUT) > 1:
        raise InputError("only one output can go to standard output")


def check_suffix(path: Path, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot tell the format of {path}; end it in {', '.join(suffixes)}")
