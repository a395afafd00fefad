"""Events and totals, from the counting kernel's log."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boxtrail.counting.regions import Region
from boxtrail.counting.state import DROPPED, READY, STAYED_ON, VISITED
from boxtrail.names import ClassNames

Counts = dict[str, dict[str, float]]
Entry = tuple[int, int, int, int, int, int, int, float, float]  # state.LOG_ENTRY
Direction = tuple[int, bool]  # a region's index, and whether the crossing is to its positive side


@dataclass(frozen=True, slots=True)
class Event:
    """A crossing of a line, or of a zone's border."""

    frame: int  # the first in which the track was seen on the new side
    time: float
    id: int
    name: str
    direction: str
    dwell: float | None  # seconds, on leaving a zone
    class_id: int  # the track's class when the crossing was counted
    source: str = ""
    clock: float | None = None  # seconds since the epoch, for live sources

    @property
    def order(self) -> tuple[int, int, str]:
        """Its place in a file of events."""
        return self.frame, self.id, self.name


class Totals:
    """Adds up crossings and visits. Those of a track that is not ready yet are held until it is."""

    def __init__(self, regions: Sequence[Region], names: ClassNames, records: np.ndarray) -> None:
        self.events: list[Event] = []  # new since the counter last took them, like `dropped`
        self.dropped: list[int] = []
        self.short_tracks = 0
        self._regions, self._names, self._records = regions, names, records
        self._direction_names = [region.directions for region in regions]
        self._held: defaultdict[int, list[Entry]] = defaultdict(list)  # by id, until the track is ready
        self._totals: defaultdict[Direction, Counter[int]] = defaultdict(Counter)  # by label
        self._visits, self._dwell = [0] * len(regions), [0.0] * len(regions)
        self._counts: Counts | None = None
        self._counted_records = b""

    def read_log(self, entries: list[Entry]) -> None:
        for entry in entries:
            kind, id_, label, is_ready = entry[:4]
            if kind == READY:
                for held in self._held.pop(id_, ()):
                    self._add(held, label)
            elif kind == DROPPED:
                self._held.pop(id_, None)
                self.dropped.append(id_)
                self.short_tracks += 1
            elif is_ready:
                self._add(entry, label)
            else:
                self._held[id_].append(entry)

    def counts(self) -> Counts:
        """The totals. The same dict is returned until one of them changes."""
        records = self._records.tobytes()
        if self._counts is None or records != self._counted_records:
            self._counts = {region.name: self._figures(index) for index, region in enumerate(self._regions)}
            self._counted_records = records
        return self._counts

    def counts_by_class(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            region.name: {key: self._by_class(each) for key, each in self._directions_of(index).items()}
            for index, region in enumerate(self._regions)
        }

    def _add(self, entry: Entry, label: int) -> None:
        kind, id_, _, _, index, side, frame, time, dwell = entry
        self._counts = None
        if kind in (VISITED, STAYED_ON):
            self._visits[index] += kind == VISITED
            self._dwell[index] += dwell
            return
        self._totals[index, side > 0][label] += 1
        name, direction = self._regions[index].name, self._direction_names[index][side > 0]
        self.events.append(
            Event(frame, time, id_, name, direction, None if math.isnan(dwell) else dwell, label)
        )

    def _directions_of(self, index: int) -> dict[str, Direction]:
        if self._regions[index].is_line:
            return dict(zip(self._direction_names[index], ((index, False), (index, True)), strict=True))
        return {"entries": (index, True), "exits": (index, False)}

    def _figures(self, index: int) -> dict[str, float]:
        directions = self._directions_of(index).items()
        figures: dict[str, float] = {key: self._totals[each].total() for key, each in directions}
        if not self._regions[index].is_line:
            record, visits = self._records[index], self._visits[index]
            figures |= {"occupancy": int(record["occupancy"]), "peak": int(record["peak"]), "visits": visits}
            figures["mean_dwell"] = round(self._dwell[index] / max(visits, 1), 3)
        return figures

    def _by_class(self, direction: Direction) -> dict[str, int]:
        named: Counter[str] = Counter()
        for label, count in self._totals[direction].items():
            named[self._names[label]] += count
        return dict(named.most_common())
