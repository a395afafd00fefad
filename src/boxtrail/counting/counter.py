"""The public counter: it keeps the tracks' slots and the totals, and calls the kernel."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, Self

import numba
import numpy as np

from boxtrail import defaults
from boxtrail.boxes import Tracks
from boxtrail.counting import crossings
from boxtrail.counting.borders import pack
from boxtrail.counting.crossings import ENTRY, LIFE, MOMENT, STANDING, STATE, Board, Rows
from boxtrail.counting.ledger import Counts, Event, Ledger
from boxtrail.counting.regions import CountingRules, Regions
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


_OBJECT_FIELDS = list(LIFE.names or ())[: len(fields(TrackedObject)) - 1]  # it begins with the same ones


@dataclass(frozen=True, slots=True)
class Counted:
    """The totals after an update, and what it brought to light."""

    rules: CountingRules = field(repr=False)
    names: ClassNames = field(repr=False)
    counts: Counts
    events: list[Event] = field(default_factory=list)
    objects: list[TrackedObject] = field(default_factory=list)  # the tracks that are over
    dropped: list[int] = field(default_factory=list)  # the ids of those that were too short

    def followed_by(self, later: Self) -> Self:
        news = {name: getattr(self, name) + getattr(later, name) for name in ("events", "objects", "dropped")}
        return replace(later, **news)


class Counter:
    """Counts one source's tracks across lines and in zones.

    `names` are the classes' names by number. `frame_rate` times the updates that come without a time.
    A new track's crossings wait until it is `class_wait` seconds old, so that they get its settled class.
    By default that is 2 s if `names` has several classes, and otherwise none.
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
    ) -> None:
        rules = CountingRules.read(lines, zones, (), anchor, margin, min_duration)
        self._set_up(rules, names or {}, frame_rate, class_wait)

    @classmethod
    def of(
        cls,
        rules: CountingRules,
        names: Mapping[int, str],
        frame_rate: float = defaults.FRAME_RATE,
        class_wait: float | None = None,
    ) -> Self:
        counter = cls.__new__(cls)
        counter._set_up(rules, names, frame_rate, class_wait)
        return counter

    def _set_up(
        self, rules: CountingRules, names: Mapping[int, str], frame_rate: float, wait: float | None
    ) -> None:
        if not 0 < frame_rate < math.inf:
            raise InputError(f"the frame rate must be above zero, not {frame_rate!r}")
        wait = CLASS_WAIT * (len(names) > 1) if wait is None else wait
        if not 0 <= wait <= crossings.LOST_AFTER:
            raise InputError(f"class_wait must be from 0 to {crossings.LOST_AFTER:g} seconds, not {wait!r}")
        self.rules, self._frame_rate = rules, frame_rate
        self.names = ClassNames({NO_CLASS: "unknown", **names})
        self._board = _new_board(rules, wait)
        self._ledger = Ledger(rules.regions, self.names, self._board.regions)
        self._slots: dict[int, int] = {}  # by id
        self._free: list[int] = []
        self._moment = np.zeros(1, MOMENT)
        self._frame, self._last_forgetting = 0, -math.inf
        self._quiet = Counted(self.rules, self.names, self.counts)
        self._advance = _compiled_advance()

    @property
    def counts(self) -> Counts:
        """By name: a line's crossings in each direction, or a zone's figures. It is not changed later."""
        return self._ledger.counts()

    @property
    def counts_by_class(self) -> dict[str, dict[str, dict[str, int]]]:
        """Crossings, entries and exits by name, then by direction, then by class."""
        return self._ledger.counts_by_class()

    @property
    def short_tracks(self) -> int:
        """How many did not last for `min_duration`."""
        return self._ledger.short_tracks

    def update(self, tracks: Tracks, time: float | None = None, frame: int | None = None) -> Counted:
        """Call once for every frame, also when it has no track. `time` is in seconds."""
        self._frame = self._frame + 1 if frame is None else frame
        seconds = round((self._frame - 1) / self._frame_rate if time is None else as_seconds(time), 6)
        self._moment[0] = self._frame, seconds, len(tracks.ids)
        self._run(self._moment, self._rows(tracks) if len(tracks.ids) else _NO_ROWS)
        if abs(seconds - self._last_forgetting) < _FORGETTING_PERIOD:
            return self._report([])
        self._last_forgetting = seconds
        return self._report(self._forget(seconds))

    def finish(self) -> Counted:
        """End every track, and give what was still to come."""
        self._moment[0] = self._frame, math.inf, 0
        self._run(self._moment, _NO_ROWS)
        return self._report(self._forget(math.inf))

    def replay(self, table: BoxTable) -> Counted:
        """Count a whole sequence in one call of the kernel, and finish."""
        frames = np.union1d(table.frames[np.diff(table.frames, prepend=-1) > 0], [table.last_frame])
        moments = np.zeros(len(frames), MOMENT)
        moments["frame"], moments["stop"] = frames, table.frames.searchsorted(frames, "right")
        moments["time"] = self._times(frames, table.times).round(6)
        ids, places = np.unique(table.ids, return_inverse=True)
        slots = np.array([self._slot(id_) for id_ in ids.tolist()], np.int64)[places]
        origins = _NO_ORIGINS if table.origins is None else table.origins
        carried = np.zeros(len(table), bool) if table.carried is None else table.carried
        self._run(moments, _checked(slots, table.ids, table.xyxy, table.classes, origins, carried))
        counted = self.finish()
        counted.events.sort(key=lambda event: event.order)
        return counted

    def _times(self, frames: np.ndarray, stated: dict[int, float]) -> np.ndarray:
        if not stated:
            return (frames - 1) / self._frame_rate
        known = sorted(stated)
        return np.interp(frames, known, [stated[frame] for frame in known])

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
        board, room = self._board, len(self._board.lives)
        more = max(room, 64)
        lives, standings, recent = (
            np.concatenate([array, np.zeros((more, *array.shape[1:]), array.dtype)], dtype=array.dtype)
            for array in (board.lives, board.standings, board.recent)
        )
        self._board = board._replace(lives=lives, standings=standings, recent=recent)
        self._free += range(room, room + more)

    def _run(self, moments: np.ndarray, rows: Rows) -> None:
        start = 0
        while start < len(moments):
            stop, logged = self._advance(self._board, moments, rows, start)
            if logged:
                self._ledger.enter(self._board.log[:logged].tolist())
            if stop == start:
                self._board = self._board._replace(log=np.zeros(4 * len(self._board.log), ENTRY))
            start = stop

    def _forget(self, now: float) -> list[TrackedObject]:
        """Free the slots of the tracks that are over, and describe them in the order that they ended."""
        board = self._board
        ids, slots = (np.fromiter(part, np.int64) for part in (self._slots, self._slots.values()))
        lives = board.lives[slots]
        is_old = np.abs(now - lives["last_time"]) > FORGOTTEN_AFTER
        is_over = ~lives["is_listed"] & (is_old | (lives["frames"] == 0))
        for id_ in ids[is_over].tolist():
            self._free.append(self._slots.pop(id_))
        ended = slots[is_over & (lives["frames"] > 0)]
        ended = ended[np.lexsort((board.lives["id"][ended], board.lives["last_frame"][ended]))]
        zones = {region.name: index for index, region in enumerate(self.rules.regions) if not region.is_line}
        dwells = board.standings["dwell"][ended][:, list(zones.values())].tolist()
        described = board.lives[ended][_OBJECT_FIELDS].tolist()
        board.lives["frames"][ended] = 0
        return [
            TrackedObject(*life + (dict(zip(zones, dwell, strict=True)),))  # noqa: RUF005 (for mypy)
            for life, dwell in zip(described, dwells, strict=True)
        ]

    def _report(self, objects: list[TrackedObject]) -> Counted:
        ledger, counts = self._ledger, self._ledger.counts()
        if objects or ledger.events or ledger.dropped:
            counted = Counted(self.rules, self.names, counts, ledger.events, objects, ledger.dropped)
            ledger.events, ledger.dropped = [], []
            return counted
        if counts is not self._quiet.counts:
            self._quiet = Counted(self.rules, self.names, counts)
        return self._quiet


def _checked(slots: np.ndarray, ids: np.ndarray, xyxy: Any, classes: Any, origins: Any, carried: Any) -> Rows:
    """The kernel is called unchecked, so every type and shape is settled here."""
    xyxy, origins = np.asarray(xyxy, np.float64), np.asarray(origins, np.float64)
    ids, classes, count = np.asarray(ids, np.int64), np.asarray(classes, np.int64), len(slots)
    are_columns = classes.shape == carried.shape == (count,)
    if xyxy.shape != (count, 4) or not are_columns or origins.shape not in ((count, 2), (0, 2)):
        raise InputError(f"{count} ids came with boxes of shape {xyxy.shape} and classes of {classes.shape}")
    return slots, ids, xyxy, classes, origins, carried


def _new_board(rules: CountingRules, class_wait: float) -> Board:
    return Board(
        np.array([(rules.anchor, rules.margin, rules.min_duration, class_wait, 0, 0)], STATE),
        *pack(rules.regions),
        lives=np.zeros(0, LIFE),
        standings=np.zeros((0, len(rules.regions)), STANDING),
        recent=np.zeros(0, np.int64),
        log=np.zeros(1024, ENTRY),
    )


@cache
def _compiled_advance() -> Callable[..., tuple[int, int]]:
    """The kernel's one signature, called directly: Numba's dispatch would cost more than an update."""
    column, matrix = numba.int64[:], numba.float64[:, :]
    rows = numba.types.Tuple((column, column, matrix, column, matrix, numba.boolean[:]))
    signature = (
        numba.typeof(_new_board(CountingRules(), 0)),
        numba.typeof(np.zeros(1, MOMENT)),
        rows,
        numba.int64,
    )
    return crossings.advance.compile(signature)  # type: ignore[attr-defined]
