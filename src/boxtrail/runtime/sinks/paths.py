"""Every track's path over one frame, with pixel coordinates on its edges."""

import math
from pathlib import Path
from time import monotonic

import cv2
import numpy as np

from boxtrail.counting.counter import Counted
from boxtrail.files import atomic_path
from boxtrail.formats.tables import BoxTable
from boxtrail.runtime.pipeline.result import Result, Update
from boxtrail.runtime.sinks.base import Destination
from boxtrail.runtime.sinks.drawing import (
    colour_of,
    draw_regions,
    text_scale_for,
    thickness_for,
    whole_pixels,
)
from boxtrail.runtime.sinks.lettering import INK, text_size, write_text

_SAVING_PERIOD = 60.0  # seconds
_SMALLEST_SIDE, _LARGEST_SIDE = 64, 8192  # of a picture that has no frame behind it
_BLANK, _PAPER = 60, (255, 255, 255)
_DIMMING, _GRID_SHARE = 0.65, 0.25
_MOST_TICKS = 20


class PathSink:
    """Paths are drawn as they grow, over the first frame, so memory stays flat."""

    def __init__(self, destination: Destination) -> None:
        self._path = destination.path
        self._canvas = np.empty((0, 0, 3), np.uint8)
        self._counted: Counted | None = None
        self._ends: dict[int, list[int]] = {}  # by id
        self._saved_at = -math.inf

    def write(self, update: Update) -> None:
        if isinstance(update, Result):
            self._draw(update)
        self._counted = update.counted

    def _draw(self, result: Result) -> None:
        counted = result.counted
        if self._counted is None:
            self._canvas = _dimmed(result.picture.bgr(result.shape))
        points = whole_pixels(counted.rules.anchors(result.tracks.xyxy)).tolist()
        thickness = thickness_for(self._canvas)
        for id_, point in zip(result.tracks.ids.tolist(), points, strict=True):
            if (end := self._ends.get(id_)) != point:
                cv2.line(self._canvas, end or point, point, colour_of(id_), thickness)
                self._ends[id_] = point
        for seen in counted.objects:
            self._ends.pop(seen.id, None)
        if monotonic() - self._saved_at > _SAVING_PERIOD:
            _save(self._path, self._canvas, counted)
            self._saved_at = monotonic()

    def close(self) -> None:
        if self._counted:
            _save(self._path, self._canvas, self._counted)


def save_paths(path: Path, table: BoxTable, counted: Counted, frame: np.ndarray | None) -> None:
    """Draw the paths of saved tracks. Without a frame, the picture is sized to fit paths and regions."""
    rules = counted.rules
    if frame is None:
        corners = [table.xyxy[:, 2:], *(region.corners for region in (*rules.regions, *rules.ignored))]
        extent = np.concatenate(corners).max(axis=0, initial=_SMALLEST_SIDE).clip(max=_LARGEST_SIDE)
        canvas = np.full((*np.ceil(extent[::-1]).astype(int), 3), _BLANK, np.uint8)
    else:
        canvas = _dimmed(frame)
    order = np.argsort(table.ids, kind="stable")
    ids, starts = np.unique(table.ids[order], return_index=True)
    paths = np.split(whole_pixels(rules.anchors(table.xyxy))[order], starts)[1:]
    kept = {seen.id for seen in counted.objects}
    for id_, points in zip(ids.tolist(), paths, strict=True):
        if id_ in kept:
            cv2.polylines(canvas, [points], False, colour_of(id_), thickness_for(canvas))
    _save(path, canvas, counted)


def _dimmed(frame: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(frame, alpha=_DIMMING)


def _save(path: Path, canvas: np.ndarray, counted: Counted) -> None:
    height, width = canvas.shape[:2]
    size = 1.2 * text_scale_for(canvas)
    text_width, text_height, _ = text_size(str(max(height, width)), size)
    step = _round_step(max(1.5 * text_width, max(height, width) / _MOST_TICKS))
    grid = canvas.copy()
    grid[::step] = grid[:, ::step] = _PAPER
    picture = cv2.addWeighted(canvas, 1 - _GRID_SHARE, grid, _GRID_SHARE, 0)
    draw_regions(picture, counted.rules, counted.counts)

    tick = text_height // 2
    left, top = text_width + 3 * tick, text_height + 3 * tick
    picture = cv2.copyMakeBorder(picture, top, top, left, left, cv2.BORDER_CONSTANT, value=_PAPER)

    def write(number: int, x: int, y: int) -> None:
        length = text_size(str(number), size)[0]
        write_text(picture, str(number), x - length // 2, y + text_height // 3, size)

    for x in range(0, width + 1, step):
        picture[top - tick : top, left + x] = picture[-top : tick - top, left + x] = INK
        for y in ((top - tick) // 2, height + top + (top + tick) // 2):
            write(x, left + x, y)
    for y in range(0, height + 1, step):
        picture[top + y, left - tick : left] = picture[top + y, -left : tick - left] = INK
        for x in ((left - tick) // 2, width + left + (left + tick) // 2):
            write(y, x, top + y)
    with atomic_path(path) as temporary:
        temporary.write_bytes(cv2.imencode(".png", picture)[1].data)


def _round_step(least: float) -> int:
    """1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
