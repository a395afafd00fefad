"""Tracks and detections as text: MOTChallenge, CSV and JSON Lines. docs/formats.md describes each."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import isnan

from boxtrail.boxes import Detections, Tracks
from boxtrail.formats.delimited import CARRIED_CLASS
from boxtrail.formats.tables import FOCUS_VERSION, NO_CLASS, NO_ID, FocusNote
from boxtrail.names import ClassNames

Boxes = Tracks | Detections
Row = tuple[int, list[float], float, int, str, bool]  # id, xyxy, score, class, origin, carried
_CARRIED = ', "carried": true'
_NO_END = ",-1,-1"


@dataclass(frozen=True)
class TextFormat:
    lines: Callable[..., str]  # of frame, time, boxes, names and, where they apply, source and clock
    skipped: Callable[..., str]  # of frame, time, source and clock: a frame that the detector did not look at
    with_focus: Callable[..., str]  # of a recording's first rows, frame, time, clock and FocusNote
    header: str = ""
    live_header: str = ""


def _rows(boxes: Boxes, origin_form: str = "{:.2f},{:.2f}", no_origin: str = "-1,-1") -> Iterator[Row]:
    ids, origins, carried = [NO_ID] * len(boxes), [no_origin] * len(boxes), [False] * len(boxes)
    if isinstance(boxes, Tracks):
        ids, carried = boxes.ids.tolist(), boxes.carried.tolist()
        if boxes.origins is not None:
            origins = [no_origin if isnan(x) else origin_form.format(x, y) for x, y in boxes.origins.tolist()]
    columns = boxes.xyxy.tolist(), boxes.scores.tolist(), boxes.classes.tolist()
    return zip(ids, *columns, origins, carried, strict=True)


def _digits(boxes: Boxes) -> tuple[str, str]:
    """For coordinates and scores. Detections keep all of float32, so that a replay gives the same tracks."""
    return (".2f", ".4f") if isinstance(boxes, Tracks) else (".10g", ".9g")


def _mot_lines(
    frame: int,
    time: float,
    boxes: Boxes,
    names: ClassNames,
    source: str | None = None,
    clock: float | None = None,
) -> str:
    # TrackEval refuses tracks whose eighth column is above 1, so only detections keep their class there.
    keep_class = isinstance(boxes, Detections)
    px, share = _digits(boxes)
    return "".join(
        f"{frame},{id_},{x1:{px}},{y1:{px}},{x2 - x1:{px}},{y2 - y1:{px}},{score:{share}},"
        f"{CARRIED_CLASS if carried else label if keep_class else NO_CLASS},{origin}\n"
        for id_, (x1, y1, x2, y2), score, label, origin, carried in _rows(boxes)
    )


def _mot_skipped(frame: int, time: float, source: str | None, clock: float | None) -> str:
    return f"{frame},{NO_ID},0,0,0,0,0,{CARRIED_CLASS},-1,-1\n"


def _mot_with_focus(rows: str, frame: int, time: float, clock: float | None, note: FocusNote) -> str:
    left, top, right, bottom = note.area
    box = f"{left},{top},{right - left},{bottom - top}"
    return f"{frame},{note.row_id},{box},0,{CARRIED_CLASS},-1,-1\n{rows}"


@lru_cache(maxsize=4096)
def csv_cell(text: str) -> str:
    """Quoted as CSV needs, and behind an apostrophe where a spreadsheet would take it for a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    line = io.StringIO()
    csv.writer(line).writerow([f"'{text}" if is_formula else text])
    return line.getvalue().removesuffix("\r\n")


def _csv_lines(
    frame: int,
    time: float,
    boxes: Boxes,
    names: ClassNames,
    source: str | None = None,
    clock: float | None = None,
) -> str:
    px, share = _digits(boxes)
    ending = _csv_ending(clock)
    return "".join(
        f"{frame},{time:.6f},{id_},{x1:{px}},{y1:{px}},{x2:{px}},{y2:{px}},{score:{share}},"
        f"{label},{csv_cell(names[label])},{origin},{carried:d}{ending}\n"
        for id_, (x1, y1, x2, y2), score, label, origin, carried in _rows(boxes)
    )


def _csv_skipped(frame: int, time: float, source: str | None, clock: float | None) -> str:
    return f"{frame},{time:.6f},{NO_ID},0,0,0,0,0,{NO_CLASS},,-1,-1,1{_csv_ending(clock)}\n"


def _csv_with_focus(rows: str, frame: int, time: float, clock: float | None, note: FocusNote) -> str:
    box = ",".join(map(str, note.area))
    return f"{frame},{time:.6f},{note.row_id},{box},0,{NO_CLASS},,-1,-1,1{_csv_ending(clock)}\n{rows}"


def _csv_ending(clock: float | None) -> str:
    return _NO_END if clock is None else f"{_NO_END},{clock:.3f}"


def csv_with_end(rows: str, frame: int, time: float) -> str:
    """The last rows of a CSV file, now saying where the empty frames after them end."""
    before, _, after = rows.rpartition(_NO_END)
    return f"{before},{frame},{time:.6f}{after}"


_json_text = lru_cache(maxsize=4096)(json.dumps)


def _jsonl_line(
    frame: int,
    time: float,
    boxes: Boxes,
    names: ClassNames,
    source: str | None = None,
    clock: float | None = None,
) -> str:
    px, share = _digits(boxes)
    records = ", ".join(
        f'{{"id": {id_}, "xyxy": [{x1:{px}}, {y1:{px}}, {x2:{px}}, {y2:{px}}], "score": {score:{share}}, '
        f'"class_id": {label}, "class": {_json_text(names[label])}{origin}{_CARRIED * carried}}}'
        for id_, (x1, y1, x2, y2), score, label, origin, carried in _rows(
            boxes, ', "origin": [{:.2f}, {:.2f}]', ""
        )
    )
    key = "tracks" if isinstance(boxes, Tracks) else "detections"
    return f'{_json_start(frame, time, source, clock)}, "{key}": [{records}]}}\n'


def _jsonl_skipped(frame: int, time: float, source: str | None, clock: float | None) -> str:
    return f'{_json_start(frame, time, source, clock)}, "detections": [], "skipped": true}}\n'


def _jsonl_with_focus(rows: str, frame: int, time: float, clock: float | None, note: FocusNote) -> str:
    focus = json.dumps({"version": FOCUS_VERSION, "area": note.area, "waits": note.waits})
    return rows.removesuffix("}\n") + f', "focus": {focus}}}\n'


def _json_start(frame: int, time: float, source: str | None, clock: float | None) -> str:
    place = "" if source is None else f', "source": {_json_text(source)}'
    moment = "" if clock is None else f', "clock": {clock:.3f}'
    return f'{{"frame": {frame}, "time": {time:.6f}{place}{moment}'


_CSV_COLUMNS = "frame,time,id,x1,y1,x2,y2,score,class_id,class,origin_x,origin_y,carried,end_frame,end_time"
TEXT_FORMATS = {
    ".txt": TextFormat(_mot_lines, _mot_skipped, _mot_with_focus),
    ".csv": TextFormat(
        _csv_lines, _csv_skipped, _csv_with_focus, f"{_CSV_COLUMNS}\n", f"{_CSV_COLUMNS},clock\n"
    ),
    ".jsonl": TextFormat(_jsonl_line, _jsonl_skipped, _jsonl_with_focus),
}
