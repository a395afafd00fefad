"""The results of `eval`, `bench` or `study`, and the files that they can be saved as."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from boxtrail.errors import InputError
from boxtrail.files import atomic_path, check_outputs
from boxtrail.formats.writers import csv_cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    digits: int | None = 1  # shown after the point, or None for all; JSON and CSV keep them all
    is_path: bool = False  # shown without its folder, if that still tells the rows apart
    usual: str | None = None  # a value that is not worth a column


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]  # those shown to people; JSON and CSV have every key of the rows
    rows: Sequence[Row]
    title: str = ""
    printed: bool = True  # in the terminal, as well as on the page

    @property
    def shown(self) -> list[Column]:
        """The columns that some row has something to say in."""
        return [
            column
            for column in self.columns
            if any(row.get(column.key) not in (None, column.usual) for row in self.rows)
        ]

    def is_numeric(self, column: Column) -> bool:
        return any(type(_plain(row.get(column.key))) in (int, float) for row in self.rows)

    def texts(self) -> list[list[str]]:
        return [list(line) for line in zip(*map(self._column_texts, self.shown), strict=True)]

    def _column_texts(self, column: Column) -> list[str]:
        texts = [_text(_plain(row.get(column.key)), column) for row in self.rows]
        if not column.is_path:
            return texts
        names = {text: Path(text).name or text for text in texts}
        return [names[text] for text in texts] if len(set(names.values())) == len(names) else texts


@dataclass(frozen=True)
class Plot:
    title: str
    figure: "Figure"
    caption: str = ""


@dataclass(frozen=True)
class Gallery:
    title: str
    pictures: Sequence[tuple[np.ndarray, str]]  # BGR, and a caption
    caption: str = ""


@dataclass(frozen=True)
class Report:
    title: str
    table: Table  # `rows` in JSON, and all of the CSV
    summary: Row = field(default_factory=dict)  # the other top-level keys in JSON
    notes: Sequence[str] = ()  # sentences under the table: a verdict, a caveat, the hardware
    details: Sequence[Table] = ()
    figures: Callable[[], Iterable[Plot | Gallery]] = tuple  # called only when a page is written

    def as_json(self) -> str:
        return json.dumps(_plain({**self.summary, "rows": self.table.rows, "notes": self.notes})) + "\n"

    def as_json_lines(self) -> str:
        return "".join(json.dumps(_plain(row)) + "\n" for row in self.table.rows)

    def as_csv(self) -> str:
        rows = [_flat(_plain(row)) for row in self.table.rows]
        keys = list(dict.fromkeys(key for row in rows for key in row))
        lines: list[list[Any]] = [keys, *([row.get(key) for key in keys] for row in rows)]
        return "".join(",".join(map(_csv_value, line)) + "\n" for line in lines)

    def as_page(self) -> str:
        from boxtrail.eval.page import render  # matplotlib takes half a second to import

        return render(self)

    def write(self, path: Path) -> None:
        text = _FORMATS[path.suffix.lower()](self)
        with atomic_path(path) as temporary:
            temporary.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


_FORMATS: dict[str, Callable[[Report], str]] = {
    ".csv": Report.as_csv,
    ".html": Report.as_page,
    ".json": Report.as_json,
    ".jsonl": Report.as_json_lines,
}


def check_report_paths(paths: Sequence[Path], *, inputs: Iterable[Path] = (), overwrite: bool) -> None:
    """Call before the work starts, so that a mistyped name does not waste it."""
    check_outputs(paths, inputs=inputs, overwrite=overwrite)
    for path in paths:
        if path.suffix.lower() not in _FORMATS:
            raise InputError(f"cannot write {path}: a report's name ends in {', '.join(_FORMATS)}")


def _plain(value: Any) -> Any:
    """In JSON's own types, which have no NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def _text(value: Any, column: Column) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (
        f"{value:.{column.digits}f}" if isinstance(value, float) and column.digits is not None else str(value)
    )


def _flat(row: Row) -> Row:
    """One value to a cell: `stage_ms` becomes `stage_ms_decode` and so on, and lists are left to JSON."""
    flat = {}
    for key, value in row.items():
        if key == "input_shape" and isinstance(value, list):
            flat["input_height"], flat["input_width"] = value
        elif isinstance(value, dict):
            flat |= {f"{key}_{inner}": item for inner, item in _flat(value).items()}
        elif not isinstance(value, list):
            flat[key] = value
    return flat


def _csv_value(value: Any) -> str:
    if value is None or value == "":
        return ""
    return csv_cell(value) if isinstance(value, str) else json.dumps(value)
