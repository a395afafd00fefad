"""The results of `eval`, `bench` or `study`: tables, notes, plots and pictures."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    digits: int | None = 1  # shown after the point, or None for all; JSON and CSV keep them all
    is_path: bool = False  # shown without its folder, if that still tells the rows apart
    usual: str | None = None  # the column is hidden if every row has this value


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]  # those shown to people; JSON and CSV have every key of the rows
    rows: Sequence[Row]
    title: str = ""
    printed: bool = True  # in the terminal, as well as on the page

    @property
    def shown(self) -> list[Column]:
        """The columns in which at least one row has a value other than the usual one."""
        return [
            column
            for column in self.columns
            if any(row.get(column.key) not in (None, column.usual) for row in self.rows)
        ]

    def is_numeric(self, column: Column) -> bool:
        return any(type(json_value(row.get(column.key))) in (int, float) for row in self.rows)

    def texts(self) -> list[list[str]]:
        return [list(line) for line in zip(*map(self._column_texts, self.shown), strict=True)]

    def _column_texts(self, column: Column) -> list[str]:
        texts = [_text(json_value(row.get(column.key)), column) for row in self.rows]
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


def json_value(value: Any) -> Any:
    """Convert NumPy values and paths to JSON's types. NaN and infinity become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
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
