"""`boxtrail count`."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from boxtrail.cli import console, options
from boxtrail.cli.summary import describe_counts
from boxtrail.errors import InputError
from boxtrail.files import check_outputs
from boxtrail.runtime.options import (
    STANDARD_OUTPUT,
    CountingOptions,
    OutputOptions,
    SourceOptions,
)
from boxtrail.runtime.sinks.checks import check_request, check_suffix
from boxtrail.validation import fields_of
from boxtrail.words import plural

if TYPE_CHECKING:
    import numpy as np


@options.with_options(
    CountingOptions,
    OutputOptions,
    only=[*fields_of(CountingOptions), "events", "objects"],
)
def count(
    tracks: Annotated[Path, Argument(help="Saved tracks: CSV, JSON Lines or MOTChallenge text.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .png of all paths, with pixel coordinates.")
    ] = None,
    source: Annotated[
        str | None, Option(metavar="PATH", help="The video, for the frame behind the paths.")
    ] = None,
    classes: options.Classes = None,
    frame_rate: Annotated[
        float | None, Option(metavar="FPS", help="For a file that has no times. Default: 30.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    *,
    given: options.Given,
) -> None:
    """Count saved tracks across lines and in zones, with no detector."""
    from boxtrail.counting.saved import count_table, read_tracks
    from boxtrail.runtime.sinks import records

    chosen = SourceOptions(frame_rate=frame_rate, **options.given_of(SourceOptions, given))
    tables = OutputOptions(**options.given_of(OutputOptions, given))
    rules, events, objects = chosen.counting_rules, tables.events, tables.objects
    check_request(tables, chosen, as_json)
    if not (rules.regions or objects or out):
        raise InputError("give a --line or a --zone to count; --out paths.png shows where to put one")
    if source and not out:
        raise InputError("--source is the background of --out paths.png; give both or neither")
    files = [path for _, path in tables.files if path != STANDARD_OUTPUT]
    for path in files:
        check_suffix(path, records.RECORD_SUFFIXES)
    if out:
        check_suffix(out, [".png"])
        files.append(out)
    check_outputs(files, inputs=[tracks, Path(source or tracks)], overwrite=overwrite)
    frame = _first_frame(source) if source else None

    table = read_tracks(tracks, rules, classes)
    counted = count_table(table, rules, chosen.frame_rate)
    if events:
        rows = [records.event_row(event, counted) for event in counted.events]
        records.save(events, records.EVENT_FIELDS, rows)
    if objects:
        rows = [records.object_row(seen, counted) for seen in counted.objects]
        records.save(objects, records.object_fields(counted), rows)
    if out:
        from boxtrail.runtime.sinks.paths import save_paths

        save_paths(out, table, counted, frame)
    if files:
        console.say(f"Wrote {', '.join(map(str, files))}")
    console.say(f"{plural(len(counted.objects), 'track')} in {plural(table.last_frame, 'frame')}")
    ends_empty = not len(table.in_frame(table.last_frame))
    end = "at the end" if ends_empty else f"in frame {table.last_frame} (the last with a track)"
    for text in describe_counts(counted, end):
        console.say(text)
    if as_json:
        totals = {"counts": counted.counts, "counts_by_class": counted.counts_by_class}
        sizes = {"frames": table.last_frame, "tracks": len(counted.objects)}
        print(json.dumps({**totals, **sizes, "outputs": list(map(str, files))}))


def _first_frame(source: str) -> "np.ndarray":
    from boxtrail.runtime.sources import open_source

    with closing(open_source(source)) as opened:
        return opened.first.bgr(opened.shape)
