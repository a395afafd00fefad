"""`boxtrail count`, and the options of counting that `track` shares."""

import json
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from boxtrail import defaults
from boxtrail.cli import console, options
from boxtrail.cli.times import parse_seconds
from boxtrail.errors import InputError
from boxtrail.files import atomic_path, check_outputs

if TYPE_CHECKING:
    import numpy as np

_PANEL = "Counting"
_STANDARD_OUTPUT = Path("-")


def _option(name: str, help: str, metavar: str | None = None) -> object:
    return Option(name, help=help, metavar=metavar, rich_help_panel=_PANEL)


Lines = Annotated[
    list[str] | None,
    _option("--line", "Count crossings of NAME=X1,Y1,X2,Y2; the name is optional. May repeat.", "LINE"),
]
Zones = Annotated[
    list[str] | None,
    _option(
        "--zone", "Entries, exits, occupancy and dwell of NAME=X1,Y1,X2,Y2,X3,Y3... May repeat.", "POLYGON"
    ),
]
Ignore = Annotated[
    list[str] | None,
    _option("--ignore", "Drop boxes whose anchor is in X1,Y1,X2,Y2,X3,Y3... May repeat.", "POLYGON"),
]
Anchor = Annotated[
    str, _option("--anchor", "The point of a box that counts: bottom, center, top, left or right.")
]
Margin = Annotated[
    float,
    _option("--margin", "How far past a line a crossing must go, as a share of the box's shorter side."),
]
MinDuration = Annotated[str, _option("--min-duration", "Drop tracks shorter than this: 0.5, 500ms or 1:30.")]
Events = Annotated[Path | None, _option("--events", "One row for each crossing: .csv, .jsonl or -.")]
Objects = Annotated[Path | None, _option("--objects", "One row for each track: .csv, .jsonl or -.")]


def check_events(events: Path | None, lines: list[str] | None, zones: list[str] | None) -> None:
    if events and not (lines or zones):
        raise InputError("--events needs a --line or a --zone")


def count(
    tracks: Annotated[Path, Argument(help="Saved tracks: CSV, JSON Lines or MOTChallenge text.")],
    line: Lines = None,
    zone: Zones = None,
    ignore: Ignore = None,
    anchor: Anchor = defaults.ANCHOR,
    margin: Margin = defaults.MARGIN,
    min_duration: MinDuration = "0",
    events: Events = None,
    objects: Objects = None,
    out: Annotated[Path | None, Option(help="A .png of all paths, with pixel coordinates.")] = None,
    source: Annotated[str | None, Option(help="The video, for the frame behind the paths.")] = None,
    classes: options.Classes = None,
    frame_rate: Annotated[float | None, Option(help="Of a file without times.", show_default="30")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Count saved tracks across lines and in zones, with no detector."""
    from boxtrail.counting.regions import CountingRules
    from boxtrail.counting.saved import count_table, describe, read_tracks
    from boxtrail.runtime.sinks import records

    plan = CountingRules.read(
        line, zone, ignore, anchor, margin, parse_seconds("--min-duration", min_duration)
    )
    check_events(events, line, zone)
    if not (plan.regions or objects or out):
        raise InputError("give a --line or a --zone to count; --out paths.png shows where to put one")
    if source and not out:
        raise InputError("--source is the background of --out paths.png; give both or neither")
    if as_json + [events, objects].count(_STANDARD_OUTPUT) > 1:
        raise InputError("only one of --json, --events and --objects can go to standard output")
    files = [path for path in (events, objects) if path and path != _STANDARD_OUTPUT]
    for path, suffixes in [*((path, records.RECORD_SUFFIXES) for path in files), (out, (".png",))]:
        if path and path.suffix.lower() not in suffixes:
            raise InputError(f"cannot tell the format of {path}; end it in {', '.join(suffixes)}")
    files += [out] if out else []
    check_outputs(files, inputs=[tracks, Path(source or tracks)], overwrite=overwrite)
    frame = _first_frame(source) if source else None

    table = read_tracks(tracks, plan, classes)
    counted = count_table(table, plan, frame_rate)
    counter = counted.counter
    console.say(f"{len(counted.objects)} tracks in {table.last_frame} frames")
    for text in describe(counter, f"in frame {table.last_frame}, where the file ends"):
        console.say(text)
    if events:
        _write(events, records.EVENT_FIELDS, [records.event_row(event, counter) for event in counted.events])
    if objects:
        rows = [records.object_row(seen, counter) for seen in counted.objects]
        _write(objects, records.object_fields(counter), rows)
    if out:
        from boxtrail.runtime.sinks.paths import save_paths

        save_paths(out, table, counted, frame)
    if files:
        console.say(f"Wrote {', '.join(map(str, files))}")
    if as_json:
        totals = {"counts": counter.counts, "counts_by_class": counter.counts_by_class}
        sizes = {"frames": table.last_frame, "tracks": len(counted.objects)}
        print(json.dumps({**totals, **sizes, "outputs": list(map(str, files))}))


def _first_frame(source: str) -> "np.ndarray":
    from boxtrail.runtime.sources import open_source

    with closing(open_source(source)) as opened:
        return opened.first.bgr(opened.shape)


def _write(path: Path, fields: tuple[str, ...], rows: list[tuple]) -> None:
    from boxtrail.runtime.sinks import records

    suffix = path.suffix.lower() or ".jsonl"
    text = records.header(suffix, fields) + records.lines(suffix, fields, rows)
    if path == _STANDARD_OUTPUT:
        sys.stdout.write(text)
    else:
        with atomic_path(path) as temporary:
            temporary.write_bytes(text.encode())
