"""Lines and zones as users give them, and the options of counting."""

import itertools
import logging
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from boxtrail import defaults
from boxtrail.errors import InputError
from boxtrail.times import parse_seconds

logger = logging.getLogger(__name__)

# As shares of a box's width and height.
ANCHORS = {
    "bottom": (0.5, 1.0),
    "center": (0.5, 0.5),
    "top": (0.5, 0.0),
    "left": (0.0, 0.5),
    "right": (1.0, 0.5),
}
MOST_CORNERS = 1000
_FARTHEST = 1e6  # pixels
_QUOTES = "'\"\u2018\u2019\u201c\u201d"  # quotes that a shell did not remove

# `[NAME=]X1,Y1,X2,Y2...`, its numbers or its points; a list of such; or a mapping from names to such.
Regions = str | Iterable[Any] | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Region:
    """A line, or a zone if it has more than two corners."""

    name: str
    corners: np.ndarray  # (n, 2) float64, pixels

    @property
    def is_line(self) -> bool:
        return len(self.corners) == 2

    @property
    def directions(self) -> tuple[str, str]:
        """The names of a crossing to its negative side, and of one to its positive side."""
        if not self.is_line:
            return "exit", "enter"
        across, down = np.abs(self.corners[1] - self.corners[0])
        return ("up", "down") if across > down else ("left", "right")

    @property
    def area(self) -> float:
        return abs(_cross(self.corners, np.roll(self.corners, -1, axis=0)).sum()) / 2

    @property
    def perimeter(self) -> float:
        return np.linalg.norm(self.corners - np.roll(self.corners, -1, axis=0), axis=1).sum()


@dataclass(frozen=True)
class CountingRules:
    regions: tuple[Region, ...] = ()
    ignored: tuple[Region, ...] = ()
    anchor: tuple[float, float] = ANCHORS[defaults.ANCHOR]
    margin: float = defaults.MARGIN
    min_duration: float = 0.0
    zone_names: tuple[str, ...] = ()  # of every source, since they may share one table

    @classmethod
    def read(
        cls,
        lines: Regions | None = (),
        zones: Regions | None = (),
        ignore: Regions | None = (),
        anchor: str = defaults.ANCHOR,
        margin: float = defaults.MARGIN,
        min_duration: Any = 0.0,
    ) -> Self:
        with suppress(ValueError):
            min_duration = parse_seconds(min_duration)
        for option, value in (("--margin", margin), ("--min-duration", min_duration)):
            if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise InputError(f"{option} must be a number of zero or more, not {value!r}")
        regions = (*_read("line", lines), *_read("zone", zones))
        names: set[str] = set()
        for region in regions:
            if region.name in names:
                raise InputError(f"two lines or zones are named {region.name!r}")
            names.add(region.name)
        ignored = tuple(_read("ignore", ignore))
        zone_names = tuple(region.name for region in regions if not region.is_line)
        return cls(regions, ignored, _anchor(anchor), float(margin), float(min_duration), zone_names)

    def anchors(self, xyxy: np.ndarray) -> np.ndarray:
        return xyxy[:, :2] + (xyxy[:, 2:] - xyxy[:, :2]) * self.anchor

    def warn_if_outside_frame(self, source: str, shape: tuple[int, int] | None = None) -> None:
        """Warn of regions that nothing in a frame of that height and width can cross."""
        for region in (*self.regions, *self.ignored):
            low, high = region.corners.min(axis=0), region.corners.max(axis=0)
            if (high <= 1).all() and (low >= 0).all():
                logger.warning(
                    "%s lies within one pixel: coordinates are pixels, not shares of the frame", region.name
                )
            elif shape and ((low > shape[::-1]).any() or (high < 0).any()):
                logger.warning("%s lies outside the %dx%d frame of %s", region.name, *shape[::-1], source)

    def for_source(self, source: str, sources: Collection[str]) -> Self:
        """The rules for one source. A region named `yard:gate` applies only to the source `yard`."""
        if not any(":" in region.name for region in (*self.regions, *self.ignored)):
            return self
        prefixes = {name: f"{name}:" for name in sources}
        for region in (*self.regions, *self.ignored):
            if ":" in region.name and not region.name.startswith(tuple(prefixes.values())):
                raise InputError(f"{region.name!r} names no source; the sources are {', '.join(sources)}")
        others = tuple(prefix for name, prefix in prefixes.items() if name != source)
        regions, ignored = (
            tuple(region for region in group if not region.name.startswith(others))
            for group in (self.regions, self.ignored)
        )
        return replace(self, regions=regions, ignored=ignored)


def _anchor(given: str) -> tuple[float, float]:
    name = re.sub(r"(?<=\w)[-_ ]center$", "", str(given).strip().lower().replace("centre", "center"))
    if name not in ANCHORS:
        raise InputError(f"there is no --anchor {given!r}; choose from {', '.join(ANCHORS)}")
    return ANCHORS[name]


def _read(kind: str, given: Regions | None) -> Iterator[Region]:
    items = _named(given)
    taken = {name for name, _ in items}
    spare_names = (name for number in itertools.count(1) if (name := f"{kind}{number}") not in taken)
    for name, value in items:
        try:
            corners = _line(_points(value)) if kind == "line" else _polygon(_points(value))
        except InputError as error:
            shown = repr(value[:80]) if isinstance(value, str) else name or "a value"
            raise InputError(f"--{kind} {error}: {shown}") from None
        yield Region(name or next(spare_names), corners)


def _named(given: Any) -> list[tuple[str, Any]]:
    if given is None:
        return []
    if isinstance(given, Mapping):
        return [(str(name), value) for name, value in given.items()]
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if items and all(isinstance(item, Real) or _is_point(item) for item in items):
        items = [items]
    parts = [
        item.strip(_QUOTES).rpartition("=") if isinstance(item, str) else ("", "", item) for item in items
    ]
    return [(name.strip(), value) for name, _, value in parts]


def _is_point(item: Any) -> bool:
    return isinstance(item, Collection) and len(item) == 2 and all(isinstance(part, Real) for part in item)


def _points(value: Any) -> np.ndarray:
    numbers = np.array([np.nan])
    with suppress(TypeError, ValueError, OverflowError):
        numbers = np.array(_cells(value) if isinstance(value, str) else value, np.float64).ravel()
    if not (np.abs(numbers) <= _FARTHEST).all():
        raise InputError("takes pixel coordinates of up to a million, as [NAME=]X1,Y1,X2,Y2...")
    if len(numbers) % 2:
        raise InputError(f"takes pairs of x and y, not {len(numbers)} numbers")
    return numbers.reshape(-1, 2)


def _cells(text: str) -> list[str]:
    """From `1,2,3,4`, `1 2 3 4`, `1,2; 3,4`, `1 2, 3 4` or `[(1, 2), (3, 4)]`."""
    cells = [cell.strip() for cell in re.sub(r"[][()]", " ", text).split(",")]
    if all(len(cell.split()) == 2 for cell in cells):
        return " ".join(cells).split()
    groups = [group.split(",") for group in re.split(r"[;\s]+", ",".join(cells).strip(",;"))]
    if len(groups) > 1 and {len(group) for group in groups} not in ({1}, {2}):
        raise ValueError("some commas may be decimal marks")
    return [cell for group in groups for cell in group]


def _line(points: np.ndarray) -> np.ndarray:
    """The ends, in the order that puts the positive side on the right, or else below."""
    if len(points) != 2:
        raise InputError(f"takes the 4 numbers X1,Y1,X2,Y2, not {points.size}")
    across, down = points[1] - points[0]
    if not (across or down):
        raise InputError("has both ends at one point")
    is_ordered = across > 0 if abs(across) > abs(down) else down < 0
    return points if is_ordered else points[::-1].copy()


def _polygon(points: np.ndarray) -> np.ndarray:
    if len(points) > MOST_CORNERS:
        raise InputError(f"takes at most {MOST_CORNERS} corners, not {len(points)}")
    corners = points[(points != np.roll(points, -1, axis=0)).any(axis=1)]
    if len(corners) < 3:
        raise InputError("takes three corners or more, X1,Y1,X2,Y2,X3,Y3; a rectangle needs all four")
    ends = np.roll(corners, -1, axis=0)
    edges, starts = (ends - corners)[:, None], corners[:, None]
    straddles = _cross(edges, corners - starts) * _cross(edges, ends - starts) < 0
    if (straddles & straddles.T).any():
        raise InputError("has edges that cross; give the corners in order around it")
    if not Region("", corners).area:
        raise InputError("encloses nothing")
    return corners


def _cross(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return one[..., 0] * other[..., 1] - one[..., 1] * other[..., 0]
