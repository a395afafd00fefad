"""Tracks and detections as text: MOTChallenge, CSV and JSON Lines. docs/formats.md describes each."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from boxtrail.boxes import Detections, Tracks
from boxtrail.names import ClassNames

Row = tuple[int, list[float], float, int]  # id, xyxy, score, class
NO_ID = -1


@dataclass(frozen=True)
class TextFormat:
    header: str
    lines: Callable[[int, float, Tracks | Detections, ClassNames], str]  # frame, seconds, boxes, names


def _rows(boxes: Tracks | Detections) -> Iterator[Row]:
    ids = boxes.ids.tolist() if isinstance(boxes, Tracks) else [NO_ID] * len(boxes)
    return zip(ids, boxes.xyxy.tolist(), boxes.scores.tolist(), boxes.classes.tolist(), strict=True)


def _digits(boxes: Tracks | Detections) -> tuple[str, str]:
    """For coordinates and scores. Detections keep all of float32, so that a replay gives the same tracks."""
    return (".2f", ".4f") if isinstance(boxes, Tracks) else (".10g", ".9g")


def _mot_lines(frame: int, time: float, boxes: Tracks | Detections, names: ClassNames) -> str:
    # TrackEval refuses tracks whose eighth column is above 1, so only detections keep their class there.
    keep_class = isinstance(boxes, Detections)
    px, share = _digits(boxes)
    return "".join(
        f"{frame},{id_},{x1:{px}},{y1:{px}},{x2 - x1:{px}},{y2 - y1:{px}},{score:{share}},"
        f"{label if keep_class else -1},-1,-1\n"
        for id_, (x1, y1, x2, y2), score, label in _rows(boxes)
    )


@lru_cache(maxsize=4096)
def csv_cell(text: str) -> str:
    """Quoted as CSV needs, and behind an apostrophe where a spreadsheet would take it for a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    line = io.StringIO()
    csv.writer(line).writerow([f"'{text}" if is_formula else text])
    return line.getvalue().removesuffix("\r\n")


def _csv_lines(frame: int, time: float, boxes: Tracks | Detections, names: ClassNames) -> str:
    px, share = _digits(boxes)
    return "".join(
        f"{frame},{time:.6f},{id_},{x1:{px}},{y1:{px}},{x2:{px}},{y2:{px}},{score:{share}},"
        f"{label},{csv_cell(names[label])}\n"
        for id_, (x1, y1, x2, y2), score, label in _rows(boxes)
    )


_json_text = lru_cache(maxsize=4096)(json.dumps)


def _jsonl_line(frame: int, time: float, boxes: Tracks | Detections, names: ClassNames) -> str:
    px, share = _digits(boxes)
    records = ", ".join(
        f'{{"id": {id_}, "xyxy": [{x1:{px}}, {y1:{px}}, {x2:{px}}, {y2:{px}}], "score": {score:{share}}, '
        f'"class_id": {label}, "class": {_json_text(names[label])}}}'
        for id_, (x1, y1, x2, y2), score, label in _rows(boxes)
    )
    key = "tracks" if isinstance(boxes, Tracks) else "detections"
    return f'{{"frame": {frame}, "time": {time:.6f}, "{key}": [{records}]}}\n'


TEXT_FORMATS = {
    ".txt": TextFormat("", _mot_lines),
    ".csv": TextFormat("frame,time,id,x1,y1,x2,y2,score,class_id,class\n", _csv_lines),
    ".jsonl": TextFormat("", _jsonl_line),
}
