"""Saving a report as JSON, JSON Lines, CSV or an HTML page."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from boxtrail.errors import InputError
from boxtrail.eval.report.content import Report, Row, json_value
from boxtrail.files import atomic_path, check_outputs
from boxtrail.formats.writers import csv_cell


def to_json(report: Report) -> str:
    return json.dumps(json_value({**report.summary, "rows": report.table.rows, "notes": report.notes})) + "\n"


def to_json_lines(report: Report) -> str:
    return "".join(json.dumps(json_value(row)) + "\n" for row in report.table.rows)


def _to_csv(report: Report) -> str:
    rows = [_flattened(json_value(row)) for row in report.table.rows]
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines: list[list[Any]] = [keys, *([row.get(key) for key in keys] for row in rows)]
    return "".join(",".join(map(_csv_value, line)) + "\n" for line in lines)


def _to_html(report: Report) -> str:
    from boxtrail.eval.report.page import render  # matplotlib takes half a second to import

    return render(report)


_FORMATS = {".csv": _to_csv, ".html": _to_html, ".json": to_json, ".jsonl": to_json_lines}


def write_report(report: Report, path: Path) -> None:
    text = _FORMATS[path.suffix.lower()](report)
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def check_report_paths(paths: Sequence[Path], *, inputs: Iterable[Path] = (), overwrite: bool) -> None:
    """Call before the work starts, so that a mistyped name does not waste it."""
    check_outputs(paths, inputs=inputs, overwrite=overwrite)
    for path in paths:
        if path.suffix.lower() not in _FORMATS:
            raise InputError(f"cannot write {path}: a report's name ends in {', '.join(_FORMATS)}")


def _flattened(row: Row) -> Row:
    """One value to a cell: `stage_ms` becomes `stage_ms_decode` and so on, and lists are left to JSON."""
    flat = {}
    for key, value in row.items():
        if key == "input_shape" and isinstance(value, list):
            flat["input_height"], flat["input_width"] = value
        elif isinstance(value, dict):
            flat |= {f"{key}_{inner}": item for inner, item in _flattened(value).items()}
        elif not isinstance(value, list):
            flat[key] = value
    return flat


def _csv_value(value: Any) -> str:
    if value is None or value == "":
        return ""
    return csv_cell(value) if isinstance(value, str) else json.dumps(value)
