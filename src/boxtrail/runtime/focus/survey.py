"""Searching for objects that are too small for the overview."""

import cv2
import numpy as np

from boxtrail.runtime.focus.changes import count_under
from boxtrail.runtime.focus.overview import Overview, sizes_of
from boxtrail.runtime.focus.packing import ZOOM

_TILE_ZOOM = 2.0  # roughly: the tiles are fitted to the input
_TILE_OVERLAP = 24  # input pixels
_TILE_SLACK = 1.3  # a tile stands in for a crop that wants up to this many times its zoom
_BUSY_SHARE = 0.1  # of a tile's cells. With less change, crops around it are enough
_LEAST_ZOOM = 1.25
_SPOT_MARGIN = 0.6  # cells
_MOST_SPOTS = 12


class Tiles:
    """The picture in magnified parts. Each waits its turn from when much of it changes."""

    def __init__(self, overview: Overview) -> None:
        self.regions = _tile_regions(overview)
        self._cells = self.regions[:, :ZOOM] / overview.cell
        self._busy_counts = _BUSY_SHARE * sizes_of(self._cells) ** 2
        self._waiting: list[int] = []

    def note(self, changed: np.ndarray) -> None:
        busy = np.flatnonzero(count_under(changed, self._cells) > self._busy_counts).tolist()
        self._waiting += [tile for tile in busy if tile not in self._waiting]

    def take(self) -> np.ndarray:
        """The region of the tile that has waited longest, as an array of one row or none."""
        taken, self._waiting = self._waiting[:1], self._waiting[1:]
        return self.regions[taken]


def _tile_regions(overview: Overview) -> np.ndarray:
    sides, room = np.array([overview.width, overview.height]), np.array(overview.input_shape[::-1])
    overlap = np.minimum(_TILE_OVERLAP, room // 4)
    counts = np.round((sides * min(_TILE_ZOOM, overview.most_zoom) - overlap) / (room - overlap)).clip(1)
    zoom = min(((counts * (room - overlap) + overlap) / sides).min(), overview.most_zoom)
    if zoom < _LEAST_ZOOM:
        return np.empty((0, 5))
    width, height = np.minimum(room / zoom, sides)
    lefts = np.linspace(0, overview.width - width, int(counts[0]))
    tops = np.linspace(0, overview.height - height, int(counts[1]))
    return np.array([(left, top, left + width, top + height, zoom) for top in tops for left in lefts])


def not_shown_by(tiles: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The regions that still need a crop of their own."""
    for tile in tiles:
        is_inside = ((regions[:, :2] >= tile[:2]) & (regions[:, 2:4] <= tile[2:4])).all(axis=1)
        regions = regions[~is_inside | (regions[:, ZOOM] > _TILE_SLACK * tile[ZOOM])]
    return regions


def spots(changed: np.ndarray, overview: Overview) -> np.ndarray:
    """Magnified regions around the small patches of changed cells, largest first."""
    stats = cv2.connectedComponentsWithStats(changed.view(np.uint8))[2][1:]
    stats = stats[np.argsort(-stats[:, cv2.CC_STAT_AREA], kind="stable")]
    xyxy, cell = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]) * overview.cell, overview.cell[0]
    # An object overlaps cells that it does not fill, by about half a cell on each side.
    regions = overview.regions(xyxy, _SPOT_MARGIN * cell, np.maximum(sizes_of(xyxy) - cell, cell))
    regions[:, ZOOM] = np.minimum(regions[:, ZOOM], overview.most_zoom)
    return regions[regions[:, ZOOM] > _LEAST_ZOOM][:_MOST_SPOTS]
