"""`boxtrail count`."""

import json
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from boxtrail.cli import console, options
from boxtrail.cli.summary import describe_counts
from boxtrail.errors import InputError
from boxtrail.files import atomic_path, check_outputs
from boxtrail.runtime.options import (
    STANDARD_OUTPUT,
    CountingOptions,
    OutputOptions,
    SourceOptions,
    TrackingOptions,
)
from boxtrail.validation import fields_of
from boxtrail.words import plural

if TYPE_CHECKING:
    import numpy as np


@options.with_options(
    CountingOptions,
    OutputOptions,
    TrackingOptions,
    only=[*fields_of(CountingOptions), "events", "objects", "frame_rate"],
)
def count(
    tracks: Annotated[Path, Argument(help="Saved tracks: CSV, JSON Lines or MOTChallenge text.")],
    out: Annotated[Path | None, Option(help="A .png of all paths, with pixel coordinates.")] = None,
    source: Annotated[str | None, Option(help="The video, for the frame behind the paths.")] = None,
    classes: options.Classes = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    *,
    given: options.Given,
) -> None:
    """Count saved tracks across lines and in zones, with no detector."""
    from boxtrail.counting.saved import count_table, read_tracks
    from boxtrail.runtime.sinks import records

    chosen = SourceOptions(**options.given_of(SourceOptions, given))
    tables = OutputOptions(**options.given_of(OutputOptions, given))
    rules, events, objects = chosen.counting_rules, tables.events, tables.objects
    if events and not rules.regions:
        raise InputError("--events needs a --line or a --zone")
    if not (rules.regions or objects or out):
        raise InputError("give a --line or a --zone to count; --out paths.png shows where to put one")
    if source and not out:
        raise InputError("--source is the background of --out paths.png; give both or neither")
    if as_json + [events, objects].count(STANDARD_OUTPUT) > 1:
        raise InputError("only one of --json, --events and --objects can go to standard output")
    files = [path for path in (events, objects) if path and path != STANDARD_OUTPUT]
    for path, suffixes in [*((path, records.RECORD_SUFFIXES) for path in files), (out, (".png",))]:
        if path and path.suffix.lower() not in suffixes:
            raise InputError(f"cannot tell the format of {path}; end it in {', '.join(suffixes)}")
    files += [out] if out else []
    check_outputs(files, inputs=[tracks, Path(source or tracks)], overwrite=overwrite)
    frame = _first_frame(source) if source else None

    table = read_tracks(tracks, rules, classes)
    counted = count_table(table, rules, chosen.frame_rate)
    counter = counted.counter
    if events:
        _write(events, records.EVENT_FIELDS, [records.event_row(event, counted) for event in counted.events])
    if objects:
        rows = [records.object_row(seen, counted) for seen in counted.objects]
        _write(objects, records.object_fields(counted), rows)
    if out:
        from boxtrail.runtime.sinks.paths import save_paths

        save_paths(out, table, counted, frame)
    if files:
        console.say(f"Wrote {', '.join(map(str, files))}")
    console.say(f"{plural(len(counted.objects), 'track')} in {plural(table.last_frame, 'frame')}")
    for text in describe_counts(counter, f"in frame {table.last_frame}, where the file ends"):
        console.say(text)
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
    if path == STANDARD_OUTPUT:
        sys.stdout.write(text)
    else:
        with atomic_path(path) as temporary:
            temporary.write_bytes(text.encode())
