"""Counting a saved file of tracks."""

import collections
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxtrail import defaults
from boxtrail.counting.borders import outside, pack
from boxtrail.counting.counter import CLASS_WAIT, CountedFile, Counter, frame_times
from boxtrail.counting.regions import CountingRules, Regions
from boxtrail.counting.voting import VOTE, vote_on_rows
from boxtrail.errors import InputError
from boxtrail.formats.sequences import read_sequence_info
from boxtrail.formats.tables import NO_CLASS, BoxTable, read_boxes
from boxtrail.names import ClassChoice, select_classes

log = logging.getLogger(__name__)


def count(
    tracks: str | Path,
    lines: Regions = (),
    zones: Regions = (),
    *,
    ignore: Regions = (),
    anchor: str = defaults.ANCHOR,
    margin: float = defaults.MARGIN,
    min_duration: float = 0.0,
    classes: ClassChoice = None,
    frame_rate: float | None = None,
) -> CountedFile:
    """Count a saved file of tracks. `frame_rate` times a file that has no times."""
    rules = CountingRules.read(lines, zones, ignore, anchor, margin, min_duration)
    return count_table(read_tracks(Path(tracks), rules, classes), rules, frame_rate)


def read_tracks(path: Path, rules: CountingRules, classes: ClassChoice) -> BoxTable:
    """The rows of a file that are left after `--ignore` and `--classes`."""
    table = read_boxes(path)
    table.require_ids()
    if table.scores.any():  # ground truth marks the rows to ignore with a score of 0
        table = table if table.scores.all() else table[table.scores != 0]
    if rules.ignored:
        table = table[outside(table.xyxy, rules.anchor, pack(rules.ignored))]
    return table if classes is None or not len(table) else _of_classes(table, classes)


def count_table(table: BoxTable, rules: CountingRules, frame_rate: float | None) -> CountedFile:
    if table.times and frame_rate is not None:
        raise InputError(f"{table.path} has its own times; --frame-rate is for a file without them")
    if not table.times and frame_rate is None:
        frame_rate = read_sequence_info(table.path).frame_rate if table.path else None
        if frame_rate is None and len(table):
            log.info("%s has no times; taking --frame-rate %g", table.path, defaults.FRAME_RATE)
    rules.warn_if_outside_frame(str(table.path))
    rate = defaults.FRAME_RATE if frame_rate is None else frame_rate
    class_wait = 0 if table.is_live else CLASS_WAIT
    return Counter(rules=rules, names=table.names, frame_rate=rate, class_wait=class_wait).replay(table)


def _of_classes(table: BoxTable, classes: ClassChoice) -> BoxTable:
    """Keep the tracks whose class is chosen, and give all of a track's rows that class."""
    numbers, columns = np.unique(table.classes, return_inverse=True)
    if (numbers == NO_CLASS).all():
        raise InputError(f"{table.path} has no classes to choose among; save tracks as .csv or .jsonl")
    names = {number: table.names[number] for number in numbers.tolist()}
    selection = select_classes(classes, names, allow_missing=True)
    if not selection.labels:  # more likely a misspelling, so raise the error that suggests a name
        select_classes(classes, names)
    if selection.missing:
        log.warning("the file has no track of the class %s", " or ".join(map(repr, selection.missing)))
    labels = np.array([selection.labels.get(number, number) for number in names])[columns]
    ids, first_rows, tracks = np.unique(table.ids, return_index=True, return_inverse=True)
    settled, is_seen = labels[first_rows], slice(None) if table.carried is None else ~table.carried
    times = frame_times(table.frames[is_seen], table.times, defaults.FRAME_RATE)
    vote_on_rows(tracks[is_seen], labels[is_seen], times, np.zeros(len(ids), VOTE), settled)
    is_chosen = np.isin(settled, list(selection.names))
    if left_out := collections.Counter(settled[~is_chosen].tolist()).most_common():
        listed = ", ".join(f"{table.names[label]} {number}" for label, number in left_out)
        log.info("--classes left out these tracks: %s", listed)
    return replace(table, classes=settled[tracks], names=selection.names)[is_chosen[tracks]]
