"""Boxes, labels, trails, lines and zones on a frame."""

import colorsys
from collections import deque

import cv2
import numpy as np

from boxtrail.counting.counter import Counts
from boxtrail.counting.regions import CountingRules
from boxtrail.runtime.pipeline.result import Result
from boxtrail.runtime.sinks.lettering import INK, text_size, write_text

TRAIL_SECONDS = 1.5
_GOLDEN_RATIO = 0.618033988749895  # steps of it keep neighbouring ids far apart in hue
_COUNTED, _IGNORED = (255, 255, 255), (160, 160, 160)
_SHOWN_OF_ZONE = ("occupancy", "entries", "exits")

Colour = tuple[int, ...]


def colour_of(track_id: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(track_id * _GOLDEN_RATIO % 1, 0.7, 1.0)
    return tuple(round(255 * channel) for channel in (blue, green, red))


def thickness_for(image: np.ndarray) -> int:
    return max(1, round(max(image.shape[:2]) / 500))


def text_scale_for(image: np.ndarray) -> float:
    return max(0.35, max(image.shape[:2]) / 2000)


def whole_pixels(coordinates: np.ndarray) -> np.ndarray:
    return np.rint(coordinates.clip(-(2**21), 2**21)).astype(np.int32)


class Painter:
    """Draws a result on its frame, or on a scaled copy. Frames must come in order, for the trails."""

    def __init__(self) -> None:
        self._trails: dict[int, deque[tuple[float, float, float]]] = {}  # time, x and y in the frame

    def paint(self, image: np.ndarray, result: Result) -> None:
        self._forget(result.time - TRAIL_SECONDS)
        tracks, thickness = result.tracks, thickness_for(image)
        rules = result.counted.rules
        scale = np.divide(image.shape[1::-1], result.shape[::-1])
        boxes = whole_pixels(tracks.xyxy.reshape(-1, 2) * scale).reshape(-1, 4).tolist()
        labels = []
        anchors = rules.anchors(tracks.xyxy).tolist()
        rows = zip(tracks.ids.tolist(), boxes, anchors, tracks.classes.tolist(), strict=True)
        for id_, (x1, y1, x2, y2), anchor, label in rows:
            colour = colour_of(id_)
            trail = self._trails.setdefault(id_, deque())
            if not trail or trail[-1][0] != result.time:
                trail.append((result.time, anchor[0], anchor[1]))
            cv2.polylines(image, [whole_pixels(np.array(trail)[:, 1:] * scale)], False, colour, thickness)
            cv2.rectangle(image, (x1, y1), (x2, y2), colour, thickness)
            labels.append((f"{id_} {result.names[label]}", x1, y1, colour))
        for text, x, y, colour in labels:  # last, so that no line crosses them
            _label(image, text, x, y, colour, text_scale_for(image))
        draw_regions(image, rules, result.counts, scale)

    def _forget(self, before: float) -> None:
        for id_, trail in list(self._trails.items()):
            while trail and trail[0][0] < before:
                trail.popleft()
            if not trail:
                del self._trails[id_]


def draw_regions(
    image: np.ndarray, rules: CountingRules, counts: Counts, scale: np.ndarray | float = 1.0
) -> None:
    """Draw lines and zones with their names. The counts go in a corner, so that none covers another."""
    thickness, size = thickness_for(image), text_scale_for(image)
    for region in (*rules.ignored, *rules.regions):
        corners = whole_pixels(region.corners * scale)
        colour = _IGNORED if region in rules.ignored else _COUNTED
        cv2.polylines(image, [corners], not region.is_line, INK, thickness + 2, cv2.LINE_AA)
        cv2.polylines(image, [corners], not region.is_line, colour, thickness, cv2.LINE_AA)
        x, y = min(corners.tolist(), key=lambda corner: corner[::-1])
        _label(image, region.name, x, y, colour, size)
    bottom = image.shape[0]
    for name, figures in reversed(counts.items()):
        keys = _SHOWN_OF_ZONE if "occupancy" in figures else figures
        text = f"{name}: {', '.join(f'{key} {figures[key]}' for key in keys)}"
        bottom = _label(image, text, 0, bottom, _COUNTED, 1.3 * size)


def _label(image: np.ndarray, text: str, x: int, y: int, colour: Colour, size: float) -> int:
    """Draw a label above and right of the point, but inside the image. Returns the label's top."""
    width, height, descent = text_size(text, size)
    x = max(0, min(x, image.shape[1] - width - 2))
    top = max(0, min(y, image.shape[0]) - height - descent - 1)
    cv2.rectangle(image, (x, top), (x + width + 2, top + height + descent + 1), colour, cv2.FILLED)
    write_text(image, text, x + 1, top + height + 1, size)
    return top
