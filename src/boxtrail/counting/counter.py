"""The public counter: it keeps the tracks' slots and the totals, and calls the kernel."""

import collections
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, Self

import numba
import numpy as np

from boxtrail import defaults
from boxtrail.boxes import Tracks
from boxtrail.counting.borders import pack
from boxtrail.counting.kernel import Rows, count_frames
from boxtrail.counting.regions import CountingRules, Regions
from boxtrail.counting.state import FRAME, LOG_ENTRY, LOST_AFTER, RELATION, SCALARS, TRACK, CounterState
from boxtrail.counting.totals import Counts, Event, Totals
from boxtrail.counting.voting import VOTE
from boxtrail.errors import InputError
from boxtrail.formats.tables import NO_CLASS, BoxTable
from boxtrail.names import ClassNames
from boxtrail.trackers.inputs import as_seconds

__all__ = ["Counted", "Counter", "Counts", "Event", "TrackedObject"]

FORGOTTEN_AFTER = 60.0  # seconds unseen
CLASS_WAIT = 2.0  # seconds from a track's start; its first labels are the least sure
_FORGETTING_PERIOD = 5.0
_NO_ORIGINS = np.empty((0, 2))
_NO_NUMBERS = np.empty(0, np.int64)
_NO_ROWS = _NO_NUMBERS, _NO_NUMBERS, np.empty((0, 4)), _NO_NUMBERS, _NO_ORIGINS, np.empty(0, bool)


@dataclass(frozen=True, slots=True)
class TrackedObject:
    """A whole track. Positions are those of its anchor."""

    id: int
    class_id: int
    first_frame: int
    last_frame: int
    first_time: float
    last_time: float
    first_x: float
    first_y: float
    last_x: float
    last_y: float
    frames: int  # in which it was seen
    dwell: dict[str, float]  # seconds in each zone


_OBJECT_FIELDS = list(TRACK.names or ())[: len(fields(TrackedObject)) - 1]  # TRACK starts with these


@dataclass(frozen=True, slots=True)
class Counted:
    """The totals after an update, and the events and finished tracks that are new."""

    rules: CountingRules = field(repr=False)
    names: ClassNames = field(repr=False)
    counts: Counts
    events: list[Event] = field(default_factory=list)
    objects: list[TrackedObject] = field(default_factory=list)  # the tracks that are over
    dropped: list[int] = field(default_factory=list)  # the ids of tracks shorter than `min_duration`

    def followed_by(self, later: Self) -> Self:
        both = {name: getattr(self, name) + getattr(later, name) for name in ("events", "objects", "dropped")}
        return replace(later, **both)


@dataclass(frozen=True, slots=True)
class CountedFile(Counted):
    """All the events, objects and totals of a file of tracks."""

    counts_by_class: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)

    @property
    def short_tracks(self) -> int:
        return len(self.dropped)


class Counter:
    """Counts one source's tracks across lines and in zones.

    `names` are the classes' names by number. `frame_rate` times the updates that come without a time.
    A new track's crossings wait until it is `class_wait` seconds old, so that they get its settled class.
    By default that is 2 s if `names` has several classes, and otherwise none.
    A track is forgotten once it has been unseen for a minute more than `keep_lost`, its tracker's setting.
    `rules` takes the place of the first five arguments, for a caller that has already read them.
    """

    def __init__(
        self,
        lines: Regions = (),
        zones: Regions = (),
        *,
        anchor: str = defaults.ANCHOR,
        margin: float = defaults.MARGIN,
        min_duration: float = 0.0,
        names: Mapping[int, str] | None = None,
        frame_rate: float = defaults.FRAME_RATE,
        class_wait: float | None = None,
        rules: CountingRules | None = None,
        keep_lost: float = 0.0,
    ) -> None:
        rules = rules or CountingRules.read(lines, zones, (), anchor, margin, min_duration)
        names = names or {}
        if not 0 < frame_rate < math.inf:
            raise InputError(f"the frame rate must be above zero, not {frame_rate!r}")
        wait = CLASS_WAIT * (len(names) > 1) if class_wait is None else class_wait
        if not 0 <= wait <= LOST_AFTER:
            raise InputError(f"class_wait must be from 0 to {LOST_AFTER:g} seconds, not {wait!r}")
        self.rules, self._frame_rate = rules, frame_rate
        self.names = ClassNames({NO_CLASS: "unknown", **names})
        self._forgotten_after = FORGOTTEN_AFTER + keep_lost
        self._state = _new_state(rules, wait)
        self._totals = Totals(rules.regions, self.names, self._state.regions)
        self._slots: dict[int, int] = {}  # by id
        self._free: list[int] = []
        self._forgotten_by_class: collections.Counter[str] = collections.Counter()
        self._this_frame = np.zeros(1, FRAME)
        self._frame, self._last_forgetting = 0, -math.inf
        self._uneventful = Counted(self.rules, self.names, self.counts)
        self._count_frames = _compiled_kernel()

    @property
    def counts(self) -> Counts:
        """By name: a line's crossings in each direction, or a zone's figures. It is not changed later."""
        return self._totals.counts()

    @property
    def counts_by_class(self) -> dict[str, dict[str, dict[str, int]]]:
        """Crossings, entries and exits by name, then by direction, then by class."""
        return self._totals.counts_by_class()

    @property
    def short_tracks(self) -> int:
        """How many tracks did not last for `min_duration`."""
        return self._totals.short_tracks

    @property
    def tracks_by_class(self) -> collections.Counter[str]:
        """How many tracks there have been of each class, with those too short for `min_duration`."""
        return self._forgotten_by_class + self._count_classes(list(self._slots.values()))

    def update(self, tracks: Tracks, time: float | None = None, frame: int | None = None) -> Counted:
        """Call once for every frame, also when it has no track. `time` is in seconds."""
        self._frame = self._frame + 1 if frame is None else frame
        seconds = round((self._frame - 1) / self._frame_rate if time is None else as_seconds(time), 6)
        self._this_frame[0] = self._frame, seconds, len(tracks.ids)
        self._run(self._this_frame, self._rows(tracks) if len(tracks.ids) else _NO_ROWS)
        if abs(seconds - self._last_forgetting) < _FORGETTING_PERIOD:
            return self._report([])
        self._last_forgetting = seconds
        return self._report(self._forget(seconds))

    def finish(self) -> Counted:
        """End every track, and return the events and objects that this completes."""
        self._this_frame[0] = self._frame, math.inf, 0
        self._run(self._this_frame, _NO_ROWS)
        return self._report(self._forget(math.inf))

    def replay(self, table: BoxTable) -> CountedFile:
        """Count a whole sequence in one call of the kernel, and finish."""
        numbers = np.union1d(table.frames[np.diff(table.frames, prepend=-1) > 0], [table.last_frame])
        frames = np.zeros(len(numbers), FRAME)
        frames["number"], frames["rows_end"] = numbers, table.frames.searchsorted(numbers, "right")
        frames["time"] = frame_times(numbers, table.times, self._frame_rate)
        ids, places = np.unique(table.ids, return_inverse=True)
        slots = np.array([self._slot(id_) for id_ in ids.tolist()], np.int64)[places]
        origins = _NO_ORIGINS if table.origins is None else table.origins
        carried = np.zeros(len(table), bool) if table.carried is None else table.carried
        self._run(frames, _checked(slots, table.ids, table.xyxy, table.classes, origins, carried))
        last = self.finish()
        events = sorted(last.events, key=lambda event: event.order)
        by_class = self.counts_by_class
        return CountedFile(self.rules, self.names, last.counts, events, last.objects, last.dropped, by_class)

    def _rows(self, tracks: Tracks) -> Rows:
        ids = np.asarray(tracks.ids, np.int64)
        try:
            slots = [self._slots[id_] for id_ in ids.tolist()]
        except KeyError:
            slots = [self._slot(id_) for id_ in ids.tolist()]
        origins = _NO_ORIGINS if tracks.origins is None else tracks.origins
        return _checked(np.array(slots, np.int64), ids, tracks.xyxy, tracks.classes, origins, tracks.carried)

    def _slot(self, id_: int) -> int:
        if id_ not in self._slots:
            if not self._free:
                self._grow()
            self._slots[id_] = self._free.pop()
        return self._slots[id_]

    def _grow(self) -> None:
        room = len(self._state.tracks)
        more = max(room, 64)
        by_slot = {name: getattr(self._state, name) for name in ("tracks", "votes", "relations", "active")}
        for name, array in by_slot.items():
            added = np.zeros((more, *array.shape[1:]), array.dtype)
            by_slot[name] = np.concatenate([array, added], dtype=array.dtype)
        self._state = self._state._replace(**by_slot)
        self._free += range(room, room + more)

    def _run(self, frames: np.ndarray, rows: Rows) -> None:
        start = 0
        while start < len(frames):
            stop, logged = self._count_frames(self._state, frames, rows, start)
            if logged:
                self._totals.read_log(self._state.log[:logged].tolist())
            if stop == start:
                self._state = self._state._replace(log=np.zeros(4 * len(self._state.log), LOG_ENTRY))
            start = stop

    def _forget(self, now: float) -> list[TrackedObject]:
        """Free the slots of the tracks that are over, and describe them in the order that they ended."""
        state = self._state
        ids, slots = (np.fromiter(part, np.int64) for part in (self._slots, self._slots.values()))
        tracks = state.tracks[slots]
        is_over = ~tracks["is_active"] & (np.abs(now - tracks["last_time"]) > self._forgotten_after)
        for id_ in ids[is_over].tolist():
            self._free.append(self._slots.pop(id_))
        ended = slots[is_over & (tracks["frames"] > 0)]
        ended = ended[np.lexsort((state.tracks["id"][ended], state.tracks["last_frame"][ended]))]
        zones = {region.name: index for index, region in enumerate(self.rules.regions) if not region.is_line}
        dwells = state.relations["dwell"][ended][:, list(zones.values())].tolist()
        described = state.tracks[ended][_OBJECT_FIELDS].tolist()
        self._forgotten_by_class += self._count_classes(slots[is_over].tolist())
        state.tracks[slots[is_over]] = state.votes[slots[is_over]] = 0
        return [
            TrackedObject(*track + (dict(zip(zones, dwell, strict=True)),))  # noqa: RUF005 (for mypy)
            for track, dwell in zip(described, dwells, strict=True)
        ]

    def _count_classes(self, slots: list[int]) -> collections.Counter[str]:
        was_seen = self._state.votes["counts"][slots, 0] > 0
        labels = self._state.tracks["label"][slots][was_seen].tolist()
        return collections.Counter(self.names[label] for label in labels)

    def _report(self, objects: list[TrackedObject]) -> Counted:
        totals, counts = self._totals, self._totals.counts()
        if objects or totals.events or totals.dropped:
            counted = Counted(self.rules, self.names, counts, totals.events, objects, totals.dropped)
            totals.events, totals.dropped = [], []
            return counted
        if counts is not self._uneventful.counts:
            self._uneventful = Counted(self.rules, self.names, counts)
        return self._uneventful


def frame_times(frames: np.ndarray, stated: dict[int, float], frame_rate: float) -> np.ndarray:
    """The times of a file's frames, from those that it states or else from the frame rate."""
    known = sorted(stated)
    times = (
        np.interp(frames, known, [stated[frame] for frame in known]) if known else (frames - 1) / frame_rate
    )
    return times.round(6)


def _checked(slots: np.ndarray, ids: np.ndarray, xyxy: Any, classes: Any, origins: Any, carried: Any) -> Rows:
    """The kernel is called unchecked, so every type and shape is settled here."""
    xyxy, origins = np.asarray(xyxy, np.float64), np.asarray(origins, np.float64)
    ids, classes, count = np.asarray(ids, np.int64), np.asarray(classes, np.int64), len(slots)
    are_columns = classes.shape == carried.shape == (count,)
    if xyxy.shape != (count, 4) or not are_columns or origins.shape not in ((count, 2), (0, 2)):
        raise InputError(f"{count} ids came with boxes of shape {xyxy.shape} and classes of {classes.shape}")
    return slots, ids, xyxy, classes, origins, carried


def _new_state(rules: CountingRules, class_wait: float) -> CounterState:
    return CounterState(
        np.array([(rules.anchor, rules.margin, rules.min_duration, class_wait, 0, 0)], SCALARS),
        *pack(rules.regions),
        tracks=np.zeros(0, TRACK),
        votes=np.zeros(0, VOTE),
        relations=np.zeros((0, len(rules.regions)), RELATION),
        active=np.zeros(0, np.int64),
        log=np.zeros(1024, LOG_ENTRY),
    )


@cache
def _compiled_kernel() -> Callable[..., tuple[int, int]]:
    """The kernel's one signature, called directly: Numba's dispatch would cost more than an update."""
    column, matrix = numba.int64[:], numba.float64[:, :]
    rows = numba.types.Tuple((column, column, matrix, column, matrix, numba.boolean[:]))
    signature = (
        numba.typeof(_new_state(CountingRules(), 0)),
        numba.typeof(np.zeros(1, FRAME)),
        rows,
        numba.int64,
    )
    return count_frames.compile(signature)  # type: ignore[attr-defined]
