"""Events and objects as CSV or JSON Lines. docs/reference/counting.md lists the fields."""

import csv
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from boxtrail.counting.counter import Counted, Event, TrackedObject
from boxtrail.files import atomic_path
from boxtrail.formats.writers import csv_cell
from boxtrail.runtime.options import STANDARD_OUTPUT

RECORD_SUFFIXES = (".csv", ".jsonl")
EVENT_FIELDS = ("frame", "time", "id", "class", "name", "direction", "dwell")
_OBJECT_FIELDS = (
    *("id", "class", "first_frame", "last_frame", "first_time", "last_time"),
    *("first_x", "first_y", "last_x", "last_y", "frames"),
)

Row = tuple[Any, ...]


def event_row(event: Event, counted: Counted) -> Row:
    dwell = None if event.dwell is None else round(event.dwell, 3)
    return (
        event.frame,
        event.time,
        event.id,
        counted.names[event.class_id],
        event.name,
        event.direction,
        dwell,
    )


def object_fields(counted: Counted) -> tuple[str, ...]:
    return *_OBJECT_FIELDS, *(f"dwell_{name}" for name in counted.rules.zone_names)


def object_row(seen: TrackedObject, counted: Counted) -> Row:
    return (
        *(seen.id, counted.names[seen.class_id], seen.first_frame, seen.last_frame),
        *(seen.first_time, seen.last_time),
        *(round(value, 2) for value in (seen.first_x, seen.first_y, seen.last_x, seen.last_y)),
        seen.frames,
        *(round(seen.dwell[name], 3) if name in seen.dwell else None for name in counted.rules.zone_names),
    )


def header(suffix: str, fields: Iterable[str]) -> str:
    return lines(suffix, (), [tuple(fields)]) if suffix == ".csv" else ""


def lines(suffix: str, fields: tuple[str, ...], rows: Iterable[Row]) -> str:
    if suffix == ".csv":
        return "".join(",".join(map(_cell, row)) + "\n" for row in rows)
    return "".join(json.dumps(dict(zip(fields, row, strict=True))) + "\n" for row in rows)


def save(path: Path, fields: tuple[str, ...], rows: Iterable[Row]) -> None:
    """Write a whole table at once, to a file or to standard output."""
    if path == STANDARD_OUTPUT:
        sys.stdout.write(lines(".jsonl", fields, rows))
        return
    suffix = path.suffix.lower()
    with atomic_path(path) as temporary:
        temporary.write_bytes((header(suffix, fields) + lines(suffix, fields, rows)).encode())


def sort_events(path: Path) -> None:
    """Put a finished file in the order of its frames. Events are written as they are settled."""
    with path.open(encoding="utf-8", newline="") as file:
        events = list(csv.DictReader(file) if path.suffix.lower() == ".csv" else map(json.loads, file))
    escape = "'" if path.suffix.lower() == ".csv" else ""  # it keeps a spreadsheet from running a name
    events.sort(key=lambda event: (int(event["frame"]), int(event["id"]), event["name"].removeprefix(escape)))
    if events:
        save(
            path,
            tuple(events[0]),
            (tuple(None if cell == "" else cell for cell in event.values()) for event in events),
        )


def _cell(value: object) -> str:
    return "" if value is None else csv_cell(value) if isinstance(value, str) else str(value)
