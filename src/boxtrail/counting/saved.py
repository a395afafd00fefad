"""Counting a source while it is tracked, or a file of tracks afterwards."""

import collections
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from boxtrail import defaults
from boxtrail.boxes import Detections, Tracks
from boxtrail.counting.borders import outside, pack
from boxtrail.counting.counter import CLASS_WAIT, Counted, Counter
from boxtrail.counting.regions import CountingRules, Regions
from boxtrail.errors import InputError
from boxtrail.formats.sequences import read_sequence_info
from boxtrail.formats.tables import NO_CLASS, BoxTable, read_boxes
from boxtrail.names import ClassChoice, ClassNames, Selection, select_classes

if TYPE_CHECKING:  # `count` needs neither the detector nor the decoder
    from boxtrail.runtime.detection.left_out import LeftOut
    from boxtrail.runtime.frames.letterbox import Shape
    from boxtrail.runtime.pipeline.result import Result

log = logging.getLogger(__name__)


class Counting:
    """All that one source needs for it."""

    def __init__(
        self,
        plan: CountingRules,
        source: str,
        shape: "Shape",
        names: ClassNames,
        left_out: "LeftOut",
        is_live: bool,
    ) -> None:
        self.counter = Counter.of(plan, names, class_wait=0 if is_live else None)
        self._source = source
        self._left_out = left_out
        self._ignored = pack(plan.ignored)
        _warn_if_astray(plan, source, (0, 0, shape[1], shape[0]))

    def screen(self, detections: Detections) -> Detections:
        plan = self.counter.plan
        return (
            detections[outside(detections.xyxy, plan.anchor, self._ignored)] if plan.ignored else detections
        )

    def add(self, result: "Result", is_last: bool) -> None:
        result.counted = self.update(result.tracks, result.frame, result.time, result.clock, is_last)
        self._left_out.watch(result.picture)

    def update(self, tracks: Tracks, frame: int, time: float, clock: float | None, is_last: bool) -> Counted:
        counted = self.counter.update(tracks, time, frame)
        if is_last:
            final = self.counter.finish()
            news = (
                getattr(counted, name) + getattr(final, name) for name in ("events", "objects", "dropped")
            )
            counted = Counted(self.counter, final.counts, *news)
        return self._stamped(counted, time, clock)

    def finish(self, time: float, clock: float | None) -> Counted:
        return self._stamped(self.counter.finish(), time, clock)

    def _stamped(self, counted: Counted, time: float, clock: float | None) -> Counted:
        """`clock` is the wall clock at `time`."""
        if not counted.events:
            return counted
        events = [
            replace(event, source=self._source, clock=clock and round(clock - time + event.time, 3))
            for event in counted.events
        ]
        return replace(counted, events=events)

    def describe(self) -> Iterator[str]:
        yield from describe(self.counter)
        if hint := self._left_out.hint():
            yield hint


def describe(counter: Counter, end: str = "at the end") -> Iterator[str]:
    """The totals, as lines for a summary."""
    counts, by_class = counter.counts, counter.counts_by_class
    for name, ways in by_class.items():
        figures = counts[name]
        line = f"{name}: " + ", ".join(f"{way} {figures[way]}{_split(split)}" for way, split in ways.items())
        if "visits" in figures:
            line += f"; {figures['occupancy']} inside {end}, {figures['peak']} at most"
            line += f"; {figures['visits']} visits of {figures['mean_dwell']:.1f} s on average"
        yield line
    if counter.short_tracks:
        yield f"--min-duration dropped {counter.short_tracks} of the tracks."


def _split(by_class: dict[str, int]) -> str:
    if len(by_class) < 2 and all(name == "unknown" or name.isdecimal() for name in by_class):
        return ""
    return f" ({', '.join(f'{name} {count}' for name, count in by_class.items())})"


def _warn_if_astray(plan: CountingRules, source: str, extent: tuple[float, ...]) -> None:
    for region in (*plan.regions, *plan.ignored):
        low, high = region.corners.min(axis=0), region.corners.max(axis=0)
        if (high <= 1).all() and (low >= 0).all():
            log.warning(
                "%s lies within one pixel: coordinates are pixels, not shares of the frame", region.name
            )
        elif (low > extent[2:]).any() or (high < extent[:2]).any():
            log.warning("%s lies outside the %gx%g frame of %s", region.name, *extent[2:], source)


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
) -> Counted:
    """Count a saved file of tracks. `frame_rate` times a file that has no times."""
    plan = CountingRules.read(lines, zones, ignore, anchor, margin, min_duration)
    return count_table(read_tracks(Path(tracks), plan, classes), plan, frame_rate)


def read_tracks(path: Path, plan: CountingRules, classes: ClassChoice) -> BoxTable:
    """The rows to count."""
    table = read_boxes(path)
    table.require_ids()
    if table.scores.any():  # ground truth marks the rows to ignore with a score of 0
        table = table if table.scores.all() else table[table.scores != 0]
    if plan.ignored:
        table = table[outside(table.xyxy, plan.anchor, pack(plan.ignored))]
    return table if classes is None or not len(table) else _of_classes(table, classes)


def count_table(table: BoxTable, plan: CountingRules, frame_rate: float | None) -> Counted:
    if table.times and frame_rate is not None:
        raise InputError(f"{table.path} has its own times; --frame-rate is for a file without them")
    if not table.times and frame_rate is None:
        frame_rate = read_sequence_info(table.path).frame_rate if table.path else None
        if frame_rate is None and len(table):
            log.info("%s has no times; taking --frame-rate %g", table.path, defaults.FRAME_RATE)
    _warn_if_astray(plan, str(table.path), (-np.inf, -np.inf, np.inf, np.inf))
    rate = defaults.FRAME_RATE if frame_rate is None else frame_rate
    return Counter.of(plan, table.names, rate, 0 if table.is_live else CLASS_WAIT).replay(table)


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
