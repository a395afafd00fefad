"""Boxes, labels and trails on a frame."""

import colorsys
from collections import deque

import cv2
import numpy as np

from boxtrail.runtime.result import Result

TRAIL_SECONDS = 1.5
_GOLDEN_RATIO = 0.618033988749895  # steps of it keep neighbouring ids far apart in hue
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_INK = (0, 0, 0)


def colour_of(track_id: int) -> tuple[int, ...]:
    red, green, blue = colorsys.hsv_to_rgb(track_id * _GOLDEN_RATIO % 1, 0.7, 1.0)
    return tuple(round(255 * channel) for channel in (blue, green, red))


class Painter:
    """Give it every frame in order, since it remembers the trails."""

    def __init__(self) -> None:
        self._trails: dict[int, deque[tuple[float, tuple[int, int]]]] = {}

    def paint(self, image: np.ndarray, result: Result) -> None:
        self._forget(result.time - TRAIL_SECONDS)
        tracks = result.tracks
        thickness = max(1, round(max(image.shape[:2]) / 500))
        boxes = np.rint(tracks.xyxy.clip(-(2**15), 2**15)).astype(int).tolist()
        labels = []
        for id_, (x1, y1, x2, y2), label in zip(
            tracks.ids.tolist(), boxes, tracks.classes.tolist(), strict=True
        ):
            colour = colour_of(id_)
            trail = self._trails.setdefault(id_, deque())
            trail.append((result.time, ((x1 + x2) // 2, y2)))
            cv2.polylines(
                image, [np.array([point for _, point in trail], np.int32)], False, colour, thickness
            )
            cv2.rectangle(image, (x1, y1), (x2, y2), colour, thickness)
            labels.append((f"{id_} {result.names[label]}", x1, y1, colour))
        for text, x, y, colour in labels:  # last, so that no line crosses them
            _label(image, text, x, y, colour)

    def _forget(self, before: float) -> None:
        for id_, trail in list(self._trails.items()):
            while trail and trail[0][0] < before:
                trail.popleft()
            if not trail:
                del self._trails[id_]


def _label(image: np.ndarray, text: str, x: int, y: int, colour: tuple[int, ...]) -> None:
    scale = max(0.35, max(image.shape[:2]) / 2000)
    (width, height), descent = cv2.getTextSize(text, _FONT, scale, 1)
    x = max(0, min(x, image.shape[1] - width - 2))
    top = max(0, y - height - descent - 1)
    cv2.rectangle(image, (x, top), (x + width + 2, top + height + descent + 1), colour, cv2.FILLED)
    cv2.putText(image, text, (x + 1, top + height + 1), _FONT, scale, _INK, 1, cv2.LINE_AA)
