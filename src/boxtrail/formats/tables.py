"""Reads tracks, detections or ground truth into arrays. See docs/reference/input-files.md for the forms."""

import codecs
import json
import logging
import re
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from boxtrail.errors import InputError
from boxtrail.formats.delimited import CARRIED_CLASS, Columns, read_delimited, text_lines
from boxtrail.formats.plain_text import read_bytes, reporting_read_errors
from boxtrail.limits import MAX_BOX_FILE_BYTES, MAX_BOXES_IN_FRAME
from boxtrail.names import ClassNames

if TYPE_CHECKING:
    from boxtrail.boxes import Tracks

NO_ID = NO_CLASS = _NO_ORIGIN = -1
_LARGEST_NUMBER = 1e15  # whole numbers are exact in float64 up to here

FOCUS_VERSION = 1  # of the note that says that focus made a recording

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FocusNote:
    """How focus made a run's detections, as far as a replay needs to know."""

    area: tuple[int, int, int, int]  # xyxy: the frame, or --crop
    waits: bool  # for later frames, to interpolate tracks and to fill their gaps

    @property
    def row_id(self) -> int:
        """In MOTChallenge text and CSV, the note is a carried row with this id."""
        return _focus_id(FOCUS_VERSION, self.waits)


def _focus_id(version: int, waits: bool) -> int:
    return -(10 * version + waits)


@dataclass(eq=False)
class BoxTable:
    """Every box of a sequence, as parallel arrays sorted by frame."""

    frames: np.ndarray  # (n,) int64
    ids: np.ndarray  # (n,) int64; -1 for a detection
    xyxy: np.ndarray  # (n, 4) float64, pixels
    scores: np.ndarray  # (n,) float64; in ground truth, 0 marks a row to ignore
    classes: np.ndarray  # (n,) int64; -1 where there is none
    names: ClassNames = field(default_factory=ClassNames)
    times: dict[int, float] = field(default_factory=dict)  # seconds by frame, for the frames that state it
    path: Path | None = None
    lines: np.ndarray | None = None  # (n,) each row's line in `path`
    origins: np.ndarray | None = None  # (n, 2) as in Tracks, if the file has any
    carried: np.ndarray | None = None  # (n,) bool, as in Tracks, if the file has any
    skipped: frozenset[int] = frozenset()  # in recorded detections, the frames that were not looked at
    is_live: bool = False  # it was written from a live source
    focus: FocusNote | None = None  # in detections that were recorded under focus

    @classmethod
    def stack(cls, tracks_by_frame: Iterable[tuple[int, "Tracks"]], names: ClassNames | None = None) -> Self:
        """Collect a tracker's output, given in the order of its frames."""
        frames, ids, xyxy, scores, classes = array("q"), array("q"), array("d"), array("d"), array("q")
        for frame, tracks in tracks_by_frame:
            frames.extend([frame] * len(tracks))
            ids.extend(tracks.ids.tolist())
            xyxy.extend(tracks.xyxy.ravel().tolist())
            scores.extend(tracks.scores.tolist())
            classes.extend(tracks.classes.tolist())
        return cls(
            np.asarray(frames, np.int64),
            np.asarray(ids, np.int64),
            np.asarray(xyxy).reshape(-1, 4),
            np.asarray(scores),
            np.asarray(classes, np.int64),
            names or ClassNames(),
        )

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(
            self,
            frames=self.frames[rows],
            ids=self.ids[rows],
            xyxy=self.xyxy[rows],
            scores=self.scores[rows],
            classes=self.classes[rows],
            lines=None if self.lines is None else self.lines[rows],
            origins=None if self.origins is None else self.origins[rows],
            carried=None if self.carried is None else self.carried[rows],
        )

    @property
    def last_frame(self) -> int:
        """The last frame that the file mentions, which in CSV and JSON Lines may have no box."""
        return max(int(self.frames[-1]) if len(self) else 0, max(self.times, default=0))

    def in_frame(self, frame: int) -> Self:
        return self[slice(*np.searchsorted(self.frames, [frame, frame + 1]))]

    def require_ids(self) -> None:
        if len(rows := np.flatnonzero(self.ids == NO_ID)):
            raise InputError(
                f"{self.place(rows[0])}: the box has no id (-1), so it is a detection; tracks are needed here"
            )

    def check_crowding(self) -> None:
        crowded = np.flatnonzero(self.frames[MAX_BOXES_IN_FRAME:] == self.frames[:-MAX_BOXES_IN_FRAME])
        if len(crowded):
            raise InputError(
                f"{self.place(crowded[0])}: frame {self.frames[crowded[0]]} has more than "
                f"{MAX_BOXES_IN_FRAME:,} boxes, the limit for a frame"
            )

    def place(self, row: int) -> str:
        """Where a row came from, to begin a message with."""
        return f"frame {self.frames[row]}" if self.lines is None else f"{self.path}, line {self.lines[row]}"


def read_boxes(path: str | Path) -> BoxTable:
    """Read MOTChallenge text, or Boxtrail's CSV or JSON Lines. The content decides which, not the name."""
    path = Path(path)
    with reporting_read_errors(path):
        data = read_bytes(path, MAX_BOX_FILE_BYTES)
        start = data[:4096].removeprefix(codecs.BOM_UTF8).lstrip()
        if re.match(rb"\[\s*\{", start):
            raise InputError(f"{path} is one JSON array; JSON Lines has one frame on each line")
        is_json = start.startswith(b"{")
        columns = _read_json_lines(path, text_lines(data)) if is_json else read_delimited(path, data)
    del data
    return _table(path, columns)


_JSON_FIELDS = (
    *("frame", "id", "left", "top", "right", "bottom", "score"),
    *("origin_x", "origin_y", "class_id", "carried"),
)
# The row that the other formats have for it.
_SKIPPED_FRAME: Any = {"xyxy": (0, 0, 0, 0), "score": 0, "carried": True}


def _focus_row(note: Any) -> Any:
    """The row that the other formats have for it."""
    return {"id": _focus_id(int(note["version"]), bool(note["waits"])), "xyxy": note["area"], "carried": True}


def _read_json_lines(path: Path, lines: Iterable[str]) -> Columns:
    rows, row_lines = [], []
    names, times = ClassNames(), {}
    frame_lines: dict[int, int] = {}
    is_live = False
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            record = json.loads(line)
            frame = float(record["frame"])
            if record.get("time") is not None:
                times[int(frame)] = seconds = float(record["time"])
                if not abs(seconds) < _LARGEST_NUMBER:
                    raise ValueError(f"the time is {seconds:g}")
            is_live = "clock" in record
            boxes = record["detections" if "detections" in record else "tracks"]
            boxes = [_SKIPPED_FRAME] if record.get("skipped") else boxes
            for box in [_focus_row(record["focus"]), *boxes] if "focus" in record else boxes:
                x1, y1, x2, y2 = box["xyxy"]
                label = int(box.get("class_id", NO_CLASS))
                if "class" in box and label != NO_CLASS:
                    names[label] = str(box["class"])
                origin_x, origin_y = box.get("origin", (_NO_ORIGIN, _NO_ORIGIN))
                numbers = (box.get("id", NO_ID), x1, y1, x2, y2, box.get("score", 1), origin_x, origin_y)
                rows.append((frame, *map(float, numbers), label, bool(box.get("carried"))))
                row_lines.append(number)
            first = frame_lines.setdefault(int(frame), number)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {number}: not one whole JSON object ({error.msg})") from None
        except KeyError as error:
            raise InputError(f"{path}, line {number}: the key {error} is missing") from None
        except (ArithmeticError, AttributeError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"{path}, line {number}: not a frame as Boxtrail writes it ({error})") from None
        if first != number:
            raise InputError(f"{path}, line {number}: frame {frame:.0f} was already given on line {first}")
    values = np.array(rows, np.float64).reshape(-1, len(_JSON_FIELDS))
    fields = dict(zip(_JSON_FIELDS, values.T, strict=True))
    return Columns(fields, np.array(row_lines, np.int64), names, times, is_live)


def _table(path: Path, columns: Columns) -> BoxTable:
    values, lines = columns.values, columns.lines

    def numbers(name: str, default: float = np.nan, *, whole: bool = False) -> np.ndarray:
        if name not in values:
            return np.full(len(lines), default, np.int64 if whole else np.float64)
        column = np.ascontiguousarray(values[name])
        usable = np.abs(column) < _LARGEST_NUMBER
        if whole:
            usable &= column == np.rint(column)
        if not usable.all():
            row = usable.argmin()
            kind = "a whole number of at most 15 digits" if whole else "a finite number of at most 15 digits"
            raise InputError(f"{path}, line {lines[row]}: the {name} is {column[row]:g}, not {kind}")
        return column.astype(np.int64) if whole else column

    left, top = numbers("left"), numbers("top")
    right = numbers("right") if "right" in values else left + numbers("width")
    bottom = numbers("bottom") if "bottom" in values else top + numbers("height")
    frames = numbers("frame", 0, whole=True)
    times = columns.times
    if "time" in values:
        distinct, rows = np.unique(frames, return_index=True)
        times = dict(zip(distinct.tolist(), numbers("time")[rows].tolist(), strict=True))
    if {"time", "end_frame", "end_time"} <= values.keys() and len(frames):
        last = (ends := numbers("end_frame", whole=True)).argmax()
        if ends[last] > frames.max():
            times[int(ends[last])] = float(numbers("end_time")[last])
    classes = numbers("class_id", NO_CLASS, whole=True)
    carried = (numbers("carried", 0) != 0) | (classes == CARRIED_CLASS)
    table = BoxTable(
        frames,
        numbers("id", NO_ID, whole=True),
        np.column_stack([left, top, right, bottom]),
        numbers("score", 1),
        np.where(classes == CARRIED_CLASS, NO_CLASS, classes),
        columns.names,
        times,
        path,
        lines,
        carried=carried if carried.any() else None,
        is_live=columns.is_live,
    )
    if "origin_x" in values:
        origins = np.column_stack([numbers(name, _NO_ORIGIN) for name in ("origin_x", "origin_y")])
        if (stated := (origins != _NO_ORIGIN).any(axis=1)).any():
            table.origins = np.where(stated[:, None], origins, np.nan)
    if len(inverted := np.flatnonzero((right < left) | (bottom < top))):
        log.warning(
            "%s: a box has a negative width or height, so it overlaps nothing (%d in all)",
            table.place(inverted[0]),
            len(inverted),
        )
    if (is_note := carried & (table.ids < NO_ID)).any():
        table, carried = replace(table[~is_note], focus=_focus_note(table[is_note])), carried[~is_note]
    if (is_mark := carried & (table.ids == NO_ID)).any():
        table = replace(table[~is_mark], skipped=frozenset(table.frames[is_mark].tolist()))
    return _sorted(table)


def _focus_note(rows: BoxTable) -> FocusNote:
    version, waits = divmod(-int(rows.ids[0]), 10)
    if version != FOCUS_VERSION:
        raise InputError(f"{rows.place(0)}: this version of Boxtrail does not know that kind of --focus")
    left, top, right, bottom = (int(edge) for edge in rows.xyxy[0])
    if not (0 <= left < right and 0 <= top < bottom):
        raise InputError(f"{rows.place(0)}: the area that --focus watched is empty, or not in the frame")
    return FocusNote((left, top, right, bottom), bool(waits))


def _sorted(table: BoxTable) -> BoxTable:
    """By frame and then id, so that the order of the file cannot decide a tie."""
    steps = np.diff(table.frames)
    if ((steps < 0) | ((steps == 0) & (np.diff(table.ids) < 0))).any():
        table = table[np.lexsort((table.ids, table.frames))]
    frames, ids = table.frames, table.ids
    if len(table) and frames[0] < 0:
        raise InputError(f"{table.place(0)}: the frame is {frames[0]}, but frames count from 1")
    repeated = (frames[1:] == frames[:-1]) & (ids[1:] == ids[:-1]) & (ids[1:] != NO_ID)
    if repeated.any() and table.lines is not None:
        row = int(repeated.argmax())
        raise InputError(
            f"{table.place(row + 1)}: id {ids[row]} is repeated in frame {frames[row]}; "
            f"it is also on line {table.lines[row]}"
        )
    return table
