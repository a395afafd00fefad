"""Where a command's report goes: the terminal, standard output as JSON, and the files named by --out."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from boxtrail.cli import console
from boxtrail.errors import InputError

if TYPE_CHECKING:
    from boxtrail.eval.report.content import Report, Table

Out = Annotated[
    list[str] | None,
    Option(
        "--out",
        metavar="FILE",
        help="Save as .html, .json, .jsonl or .csv; - is JSON Lines on standard output. May repeat.",
    ),
]
GtFirstFrame = Annotated[
    int | None,
    Option(
        "--gt-first-frame",
        metavar="0|1",
        min=0,
        max=1,
        help="The number that the ground truth gives to the first frame. DarkLabel counts from 0.",
    ),
]


class Destinations:
    """Make this before the work starts: it refuses outputs that could not be written."""

    def __init__(
        self, out: list[str] | None, *, as_json: bool, overwrite: bool, inputs: Iterable[Path] = ()
    ) -> None:
        from boxtrail.eval.report.files import check_report_paths

        self._as_json = as_json
        self._as_json_lines = "-" in (out or [])
        if self._as_json and self._as_json_lines:
            raise InputError("--json and --out - both use standard output; choose one")
        self._paths = [Path(name) for name in out or [] if name != "-"]
        check_report_paths(self._paths, inputs=inputs, overwrite=overwrite)

    def deliver(self, report: "Report") -> None:
        from boxtrail.eval.report.files import to_json, to_json_lines, write_report

        try:
            as_text = to_json if self._as_json else to_json_lines if self._as_json_lines else _to_text
            sys.stdout.buffer.write(as_text(report).encode(sys.stdout.encoding, "backslashreplace"))
            sys.stdout.flush()
        finally:  # a closed pipe must not cost the files
            for path in self._paths:
                write_report(report, path)
                console.say(f"wrote {path}")


def _to_text(report: "Report") -> str:
    tables = [_aligned(table) for table in (report.table, *report.details) if table.printed]
    blocks = [*tables, list(map(_printable, report.notes))]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n"


def _aligned(table: "Table") -> list[str]:
    """Plain lines, never cut to the terminal's width: a shortened number would be a wrong one."""
    from rich.cells import cell_len

    lines = [[column.heading for column in table.shown], *table.texts()]
    columns = []
    for column, texts in zip(table.shown, zip(*lines, strict=True), strict=True):
        cells = list(map(_printable, texts))
        width, is_numeric = max(map(cell_len, cells)), table.is_numeric(column)
        padded = [(cell, " " * (width - cell_len(cell))) for cell in cells]
        columns.append([gap + cell if is_numeric else cell + gap for cell, gap in padded])
    title = [_printable(table.title)] if table.title else []
    return title + ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]
