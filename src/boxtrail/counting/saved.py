"""Counting a saved file of tracks."""

import collections
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np

from boxtrail import defaults
from boxtrail.counting.borders import outside, pack
from boxtrail.counting.counter import CLASS_WAIT, Counted, Counter
from boxtrail.counting.regions import CountingRules, Regions
from boxtrail.errors import InputError
from boxtrail.formats.sequences import read_sequence_info
from boxtrail.formats.tables import NO_CLASS, BoxTable, read_boxes
from boxtrail.names import ClassChoice, Selection, select_classes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CountedFile(Counted):
    """All the events and objects of a file, and the counter that has its totals by class."""

    counter: Counter = field(kw_only=True, repr=False)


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
    """The rows to count."""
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
    rules.warn_if_astray(str(table.path))
    rate = defaults.FRAME_RATE if frame_rate is None else frame_rate
    counter = Counter.of(rules, table.names, rate, 0 if table.is_live else CLASS_WAIT)
    counted = counter.replay(table)
    return CountedFile(*(getattr(counted, each.name) for each in fields(counted)), counter=counter)


def _of_classes(table: BoxTable, classes: str | int | Iterable[str | int]) -> BoxTable:
    """Whole tracks, by their settled class."""
    numbers, columns = np.unique(table.classes, return_inverse=True)
    if (numbers == NO_CLASS).all():
        raise InputError(f"{table.path} has no classes to choose among; save tracks as .csv or .jsonl")
    selection = _select(classes, {number: table.names[number] for number in numbers.tolist()})
    labels = np.array([selection.labels.get(number, number) for number in numbers.tolist()])
    objects = Counter().replay(replace(table, classes=labels[columns])).objects
    settled = np.array([seen.class_id for seen in sorted(objects, key=lambda seen: seen.id)])
    is_chosen = np.isin(settled, list(selection.names))
    if left_out := collections.Counter(settled[~is_chosen].tolist()).most_common():
        listed = ", ".join(f"{table.names[label]} {number}" for label, number in left_out)
        log.info("--classes left out these tracks: %s", listed)
    tracks = np.unique(table.ids, return_inverse=True)[1]
    return replace(table, classes=settled[tracks], names=selection.names)[is_chosen[tracks]]


def _select(classes: str | int | Iterable[str | int], names: dict[int, str]) -> Selection:
    """A file names only the classes that it holds, and a day without a bus is no mistake."""
    items = list(classes) if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
    terms = (term for item in items if item not in names.values() for term in str(item).split(","))
    members = [member.strip() for term in terms for member in term.rpartition("=")[2].split("+")]
    absent: dict[int, str] = {}
    for member in dict.fromkeys(filter(None, members)):
        try:
            select_classes(member, names)
        except InputError:
            absent[max(names) + 1 + len(absent)] = member
    selection = select_classes(items, names | absent)
    if names.keys().isdisjoint(selection.labels):  # more likely a misspelling
        return select_classes(items, names)
    if absent:
        log.warning("the file has no track of the class %s", " or ".join(map(repr, absent.values())))
    return selection
