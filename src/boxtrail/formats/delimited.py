"""Rows of boxes as trackers, people and spreadsheets save them, read into named columns of numbers."""

import csv
import io
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from boxtrail.errors import InputError
from boxtrail.names import ClassNames
from boxtrail.words import plural

CARRIED_CLASS = -2  # how MOTChallenge text, which has no column for it, marks a carried row
_SPACES = " "
_DELIMITERS = (",", ";", "\t", "|", _SPACES)
_MOT_ORDER = ("frame", "id", "left", "top", "width", "height", "score")
_FEWEST_COLUMNS = 6
_MOST_TITLE_LINES = 30
_LONGEST_LINE = 10_000
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?][,;\t]|[A-Z/0]+[!?]$)")  # but not a spreadsheet's #N/A or #REF!
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may mean 1234 or 1.234

# Header names, in lower case and without punctuation. The first that a header has is used, so that
# MOTChallenge's world coordinates x and y lose to bb_left and bb_top.
_HEADER_NAMES = {
    "frame": "frame frameid framenumber frameno framenum frameindex frameidx",
    "time": "time",
    "id": "trackid trackerid objectid objid targetid id identity track",
    "left": "bbleft bboxleft left x1 xmin xtl bboxx x",
    "top": "bbtop bboxtop top y1 ymin ytl bboxy y",
    "centre_x": "cx xc xcenter xcentre centerx centrex",
    "centre_y": "cy yc ycenter ycentre centery centrey",
    "right": "right x2 xmax xbr",
    "bottom": "bottom y2 ymax ybr",
    "width": "bbwidth bboxwidth bboxw width w",
    "height": "bbheight bboxheight bboxh height h",
    "score": "score conf confidence",
    "class_id": "classid categoryid",
    "class": "class classname cls label category",
    "origin_x": "originx",
    "origin_y": "originy",
    "carried": "carried",
    "end_frame": "endframe",
    "end_time": "endtime",
}
_BOXES = ("left top right bottom", "left top width height", "centre_x centre_y width height")


_Converters = dict[int, Callable[[str], float]]  # by column


@dataclass(frozen=True)
class Columns:
    values: dict[str, np.ndarray]  # float64 by field, in the order of the file
    lines: np.ndarray
    names: ClassNames = field(default_factory=ClassNames)
    times: dict[int, float] = field(default_factory=dict)  # seconds by frame, where `values` lacks them
    is_live: bool = False  # it has the `clock` of a live source


@dataclass(frozen=True)
class _TableLayout:
    delimiter: str
    first_line: int  # the line of the first row after any titles and header
    header: list[str]
    width: int
    fields: dict[str, int]  # the column of each field


def text_lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig")


def read_delimited(path: Path, data: bytes) -> Columns:
    layout = _find_layout(path, text_lines(data))
    if layout is None:
        return Columns({}, np.empty(0, np.int64))
    labels: dict[str, int] = {}
    converters: _Converters = {}
    if layout.header:  # a column that is not needed may hold anything
        converters = {
            column: _number_or_nan for column in range(layout.width) if column not in layout.fields.values()
        }
    if "class" in layout.fields:
        converters[layout.fields["class"]] = lambda label: labels.setdefault(label, len(labels))

    matrix, lines = _read_with_numpy(data, layout, converters) or _read_row_by_row(
        path, data, layout, converters
    )
    if not layout.header and any(map(_is_number, labels)):  # so the first row's text was a fault, not a name
        raise _not_a_number(path, layout.first_line, layout.fields["class"], next(iter(labels)))
    values = {name: matrix[:, column] for name, column in layout.fields.items()}
    if "centre_x" in values:
        values["left"] = values["centre_x"] - values["width"] / 2
        values["top"] = values["centre_y"] - values["height"] / 2
    after_score = matrix[:, _after_score(layout)]
    if _holds_origins(after_score, values.get("id")):
        values["class_id"], values["origin_x"], values["origin_y"] = after_score.T
    elif _holds_classes(after_score):
        values["class_id"] = after_score[:, 0]
    names = _name_classes(values, list(labels)) if labels else ClassNames()
    return Columns(values, lines, names, is_live="clock" in layout.header)


def _find_layout(path: Path, lines: Iterable[str]) -> _TableLayout | None:
    """Look past any titles and comments for the first row of numbers. None if there are no rows."""
    titles: list[tuple[int, str]] = []
    for number, line in enumerate(lines, 1):
        if _is_blank(line):
            continue
        if len(line) > _LONGEST_LINE or "\0" in line or len(titles) > _MOST_TITLE_LINES:
            raise InputError(f"{path} is not a table of boxes in UTF-8 text")
        delimiter = max(_DELIMITERS, key=lambda delimiter: sum(map(_is_number, _split(line, delimiter))))
        cells = _split(line, delimiter)
        if _COMMENT.match(line) or not _is_row(cells):
            titles.append((number, line))
            continue
        headers = [_split(title.lstrip("# "), delimiter) for _, title in titles]
        header = max(
            reversed(headers), key=lambda header: (len(_named_fields(header)), len(header)), default=[]
        )
        header = header if len(header) >= _FEWEST_COLUMNS else []
        if len(cells) < _FEWEST_COLUMNS:
            raise InputError(
                f"{path}, line {number}: a short row of {plural(len(cells), 'value')}; "
                "a box needs frame, id, left, top, width and height"
            )
        fields = _fields(path, header or _implied_header(cells), len(cells))
        if ":" in dict(enumerate(cells)).get(fields.get("time", -1), ""):  # a time of day, not seconds
            del fields["time"]
        return _TableLayout(delimiter, number, header, max(len(header), len(cells)), fields)
    for number, title in titles:
        is_header = any("frame" in _named_fields(_split(title, delimiter)) for delimiter in _DELIMITERS)
        if not (is_header or _COMMENT.match(title)):
            raise InputError(f"{path}, line {number}: expected a row of numbers, not {title.strip()[:40]!r}")
    return None


def _implied_header(first_row: list[str]) -> list[str]:
    """For a file with no header: DarkLabel puts a class name after the frame, and other tools put it last."""
    texts = [column for column, cell in enumerate(first_row) if not _is_number(cell)]
    if len(first_row) <= _FEWEST_COLUMNS or len(texts) != 1 or not any(map(str.isalpha, first_row[texts[0]])):
        return []
    # A height of 1 or less would be a score, in a file whose ids are text.
    if texts == [1] and _number_or_nan(first_row[_FEWEST_COLUMNS]) > 1:
        return ["frame", "class", *_MOT_ORDER[1:]][: len(first_row)]
    if texts == [len(first_row) - 1]:
        return [*(*_MOT_ORDER, *["unused"] * len(first_row))[: texts[0]], "class"]
    return []


def _is_blank(line: str) -> bool:
    return not line.strip(',;|" \t\n')


def _is_row(cells: list[str]) -> bool:
    """A row with a faulty cell is still a row, so that it is reported and not skipped as a title."""
    names = cells[1:] if cells and not cells[0] else cells  # a data frame's index has no name
    if names == [str(number) for number in range(len(names))]:  # and its columns may have only numbers
        return False
    return all(map(_is_number, cells[:2])) or sum(map(_is_number, cells)) >= _FEWEST_COLUMNS - 1


def _split(line: str, delimiter: str) -> list[str]:
    return next(_cells([line], delimiter))[1]


def _cells(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's line and cells, without the empty cells that spreadsheets leave at its end."""
    if delimiter == _SPACES:
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield reader.line_num, cells


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _named_fields(header: list[str]) -> dict[str, int]:
    plain = [re.sub(r"[\W_]", "", name.casefold()) for name in header]
    return {
        name: plain.index(found[0])
        for name, spellings in _HEADER_NAMES.items()
        if (found := [spelling for spelling in spellings.split() if spelling in plain])
    }


def _fields(path: Path, header: list[str], width: int) -> dict[str, int]:
    """The column of each field: by the header's names, or else by MOTChallenge's order."""
    named = _named_fields(header)
    start = 1 if header and not header[0] else 0  # a data frame's index
    ordered = {name: start + offset for offset, name in enumerate(_MOT_ORDER) if start + offset < width}
    box_columns = range(start, start + _FEWEST_COLUMNS)
    if all(ordered.get(name) == column for name, column in named.items() if column in box_columns):
        free = {name: column for name, column in ordered.items() if column not in named.values()}
        named = free | {name: column for name, column in named.items() if name not in free or name == "score"}
    for box in _BOXES:
        if named.keys() >= {"frame", *box.split()}:
            unused = set(" ".join(_BOXES).split()) - set(box.split())
            return {name: column for name, column in named.items() if name not in unused}
    raise InputError(
        f"{path}: cannot find the frame and the box in the header {', '.join(header)[:120]!r}; "
        "name the columns frame, id, and either x1, y1, x2, y2 or left, top, width, height"
    )


def _after_score(layout: _TableLayout) -> slice:
    """The columns that may hold a class, in a file in MOTChallenge's order whose header names none."""
    start = layout.fields["frame"]
    is_ordered = all(layout.fields.get(name) == start + offset for offset, name in enumerate(_MOT_ORDER))
    if not is_ordered or layout.fields.keys() & {"class", "class_id"}:
        return slice(0)
    return slice(start + len(_MOT_ORDER), None)


def _holds_origins(after_score: np.ndarray, ids: np.ndarray | None) -> bool:
    """Boxtrail writes a track's origin in MOTChallenge's last two columns, in at most one row per track."""
    if ids is None or after_score.shape[1] != 3 or not np.isin(after_score[:, 0], (-1, CARRIED_CLASS)).all():
        return False
    stating = ids[(after_score[:, 1] != -1) | (after_score[:, 2] != -1)]
    return 0 < len(stating) == len(np.unique(stating)) and bool(np.isfinite(after_score).all())


def _holds_classes(after_score: np.ndarray) -> bool:
    """After the score, MOT16 and later have a class and a visibility. MOT15 has three world coordinates."""
    if not after_score.size or (after_score[:, 0] != np.rint(after_score[:, 0])).any():
        return False
    return after_score.shape[1] < 3 or not (np.abs(after_score[:, 1]) > 1).any()


def _number_or_nan(cell: str) -> float:
    return float(cell.replace(",", ".")) if _is_number(cell) else np.nan


def _read_with_numpy(
    data: bytes, layout: _TableLayout, converters: _Converters
) -> tuple[np.ndarray, np.ndarray] | None:
    """NumPy's parser is ten times faster than `_read_row_by_row`, but needs one plain row on every line."""
    if layout.delimiter == ";":  # from a locale where a point may group thousands
        return None
    with suppress(ValueError):
        matrix = np.loadtxt(
            islice(text_lines(data), layout.first_line - 1, None),
            delimiter=None if layout.delimiter == _SPACES else layout.delimiter,
            converters=dict(converters.items()) or None,
            comments=None,
            quotechar='"',
            ndmin=2,
        )
        blank_end = data[-1000:].removeprefix(data[-1000:].rstrip())
        lines = np.arange(layout.first_line, data.count(b"\n") - blank_end.count(b"\n") + 2)
        if matrix.shape == (len(lines), layout.width):
            return matrix, lines
    return None


def _read_row_by_row(
    path: Path, data: bytes, layout: _TableLayout, converters: _Converters
) -> tuple[np.ndarray, np.ndarray]:
    """Row by row, which allows for blank lines and decimal commas, and can say which line is wrong."""
    values, lines = array("d"), array("q")
    marks = _DecimalMarks(path, layout.delimiter)
    # Only a header tells a row whose last cells are empty from a row that was cut off.
    needed = layout.width
    if layout.header:
        needed = 1 + max(column for column in range(layout.width) if column not in converters)
    number = 0
    try:
        for number, cells in _cells(text_lines(data), layout.delimiter):
            if number < layout.first_line or not cells or _COMMENT.match(cells[0]) or cells == layout.header:
                continue
            if not needed <= len(cells) <= layout.width:
                kind = "short" if len(cells) < needed else "long"
                reference = "the header" if layout.header else f"line {layout.first_line}"
                raise InputError(
                    f"{path}, line {number}: a {kind} row of {plural(len(cells), 'value')}; "
                    f"{reference} has {layout.width}"
                )
            cells += [""] * (layout.width - len(cells))
            values.extend(
                converters[column](cell) if column in converters else marks.number(cell, number, column)
                for column, cell in enumerate(cells)
            )
            lines.append(number)
    except csv.Error as error:
        raise InputError(f"{path}, line {number + 1}: {error}") from None
    marks.check()
    return np.array(values).reshape(-1, layout.width), np.array(lines)


def _not_a_number(path: Path, line: int, column: int, cell: str) -> InputError:
    cause = f"holds {cell[:40]!r}, which is not a plain number" if cell else "is empty"
    if column and cell[:1].isalpha():
        cause += "; if it is a class name, start the file with a header such as frame,id,class,x,y,w,h"
    return InputError(f"{path}, line {line}: column {column + 1} {cause}")


class _DecimalMarks:
    """Reads numbers with a decimal point or comma, and refuses a file where either may group thousands."""

    def __init__(self, path: Path, delimiter: str) -> None:
        self._path = path
        self._suspect = ".," if delimiter == ";" else ","
        self._first: dict[str, tuple[int, str]] = {}  # by mark: the line and cell where it first appears
        self._surely_decimal = False

    def number(self, cell: str, line: int, column: int) -> float:
        if mark := "," if "," in cell else "." if "." in cell else "":
            self._first.setdefault(mark, (line, cell))
            self._surely_decimal = self._surely_decimal or not _MAYBE_THOUSANDS.fullmatch(cell)
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            raise _not_a_number(self._path, line, column, cell) from None

    def check(self) -> None:
        if len(self._first) > 1:
            (first_line, first), (line, cell) = self._first.values()
            raise InputError(
                f"{self._path}, line {line}: {cell!r} has another decimal mark than {first!r} on line "
                f"{first_line}; use one mark, and no thousands separators"
            )
        for mark, (line, cell) in self._first.items():
            if mark in self._suspect and not self._surely_decimal:
                raise InputError(
                    f"{self._path}, line {line}: {cell!r} may hold a decimal mark or a thousands separator; "
                    "save the file with commas between values, decimal points and no thousands separators"
                )


def _name_classes(values: dict[str, np.ndarray], labels: list[str]) -> ClassNames:
    """Resolve a column of labels, which holds indices into `labels`. It may give names or numbers."""
    indices = values.pop("class").astype(np.int64)
    # `writers.csv_cell` puts an apostrophe before a name that looks like a formula.
    labels = [re.sub(r"^'(?=\s*[=+@-])", "", label.strip()) for label in labels]
    if "class_id" not in values:
        if all(_is_number(label) or not label for label in labels):
            values["class_id"] = np.array([float(label.replace(",", ".") or -1) for label in labels])[indices]
            return ClassNames()
        number_of = {"": -1} | {label: number for number, label in enumerate(sorted(set(labels) - {""}))}
        values["class_id"] = np.array([number_of[label] for label in labels], np.float64)[indices]
    numbers, rows = np.unique(values["class_id"], return_index=True)
    named = zip(numbers.tolist(), indices[rows], strict=True)
    return ClassNames(
        {int(number): labels[index] for number, index in named if number.is_integer() and labels[index]}
    )
