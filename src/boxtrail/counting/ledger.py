"""Events and totals, from the entries that the kernel of counting logs."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boxtrail.counting import crossings
from boxtrail.counting.regions import Region
from boxtrail.names import ClassNames

Counts = dict[str, dict[str, float]]
Entry = tuple[int, int, int, int, int, int, int, float, float]  # crossings.ENTRY
Way = tuple[int, bool]  # a region, and whether towards its positive side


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


class Ledger:
    def __init__(self, regions: Sequence[Region], names: ClassNames, records: np.ndarray) -> None:
        self.events: list[Event] = []  # these two are for the counter to take
        self.dropped: list[int] = []
        self.short_tracks = 0
        self._regions, self._names, self._records = regions, names, records
        self._directions = [region.directions for region in regions]
        self._held: defaultdict[int, list[Entry]] = defaultdict(list)  # by id, until the track is ready
        self._totals: defaultdict[Way, Counter[int]] = defaultdict(Counter)  # by label
        self._visits, self._dwell = [0] * len(regions), [0.0] * len(regions)
        self._counts: Counts | None = None
        self._counted_records = b""

    def enter(self, entries: list[Entry]) -> None:
        for entry in entries:
            kind, id_, label, is_ready = entry[:4]
            if kind == crossings.READY:
                for held in self._held.pop(id_, ()):
                    self._credit(held, label)
            elif kind == crossings.DROPPED:
                self._held.pop(id_, None)
                self.dropped.append(id_)
                self.short_tracks += 1
            elif is_ready:
                self._credit(entry, label)
            else:
                self._held[id_].append(entry)

    def counts(self) -> Counts:
        """The same object for as long as nothing has changed."""
        records = self._records.tobytes()
        if self._counts is None or records != self._counted_records:
            self._counts = {region.name: self._figures(index) for index, region in enumerate(self._regions)}
            self._counted_records = records
        return self._counts

    def counts_by_class(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            region.name: {key: self._by_class(way) for key, way in self._ways(index).items()}
            for index, region in enumerate(self._regions)
        }

    def _credit(self, entry: Entry, label: int) -> None:
        kind, id_, _, _, index, side, frame, time, dwell = entry
        self._counts = None
        if kind == crossings.VISITED:
            self._visits[index] += 1
            self._dwell[index] += dwell
            return
        self._totals[index, side > 0][label] += 1
        name, direction = self._regions[index].name, self._directions[index][side > 0]
        self.events.append(
            Event(frame, time, id_, name, direction, None if math.isnan(dwell) else dwell, label)
        )

    def _ways(self, index: int) -> dict[str, Way]:
        if self._regions[index].is_line:
            return dict(zip(self._directions[index], ((index, False), (index, True)), strict=True))
        return {"entries": (index, True), "exits": (index, False)}

    def _figures(self, index: int) -> dict[str, float]:
        figures: dict[str, float] = {key: self._totals[way].total() for key, way in self._ways(index).items()}
        if not self._regions[index].is_line:
            record, visits = self._records[index], self._visits[index]
            figures |= {"occupancy": int(record["occupancy"]), "peak": int(record["peak"]), "visits": visits}
            figures["mean_dwell"] = round(self._dwell[index] / max(visits, 1), 3)
        return figures

    def _by_class(self, way: Way) -> dict[str, int]:
        named: Counter[str] = Counter()
        for label, count in self._totals[way].items():
            named[self._names[label]] += count
        return dict(named.most_common())
