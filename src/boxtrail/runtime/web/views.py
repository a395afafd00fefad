"""/view: what the page shows next, as figures for every source and a picture of each new frame.

The page asks for one view, shows it, and asks again. So it needs one connection for any number of
sources, never falls behind, and costs nothing once it stops asking.
"""

import asyncio
import json
import secrets
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from time import monotonic, thread_time

import cv2
import numpy as np
from starlette.responses import Response

from boxtrail.runtime.frames.letterbox import Shape
from boxtrail.runtime.pipeline.result import Result
from boxtrail.runtime.sinks.drawing import Painter
from boxtrail.runtime.web.monitors import LOOK_EVERY, SourceMonitor

CORE_SHARE = 0.2  # for drawing and encoding, among all viewers; past it they get fewer pictures
LONGEST_SIDE = 1920
_LEGIBLE_SIDE = 640  # a smaller frame is enlarged up to this before labels are drawn on it
_SHORTEST_GAP = 1 / 40  # seconds between views
_LONGEST_WAIT = 0.5  # for a new frame; the figures change without one
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 80)


class Views:
    def __init__(self, monitors: Sequence[SourceMonitor], stopping: threading.Event) -> None:
        self._monitors, self._stopping = monitors, stopping
        self._run = secrets.token_hex(4)  # so that a page's `seen` from an earlier server matches nothing
        self._painters: defaultdict[int, Painter] = defaultdict(Painter)
        self._turn = asyncio.Lock()
        self._rested_at = 0.0

    async def after(self, seen: str, box: Shape, only: int | None) -> Response:
        """`seen` comes from the view before. Pictures fit into `box`; `only` picks one source for them."""
        marks = seen.split()

        def news() -> tuple[list[str], list[int]]:
            now = [
                f"{self._run}.{index}.{monitor.totals.frames}" for index, monitor in enumerate(self._monitors)
            ]
            wanted = [
                index
                for index, monitor in enumerate(self._monitors)
                if only in (None, index) and monitor.latest
            ]
            return now, [index for index in wanted if now[index] not in marks]

        deadline = monotonic() + _LONGEST_WAIT
        while marks and not news()[1] and monotonic() < deadline and not self._stopping.is_set():
            await asyncio.sleep(LOOK_EVERY)
        async with self._turn:
            while monotonic() < self._rested_at and not self._stopping.is_set():
                await asyncio.sleep(min(self._rested_at - monotonic(), LOOK_EVERY))
            started = monotonic()
            now, changed = news()
            pictures, cost = await asyncio.to_thread(self._draw, changed, box)
            self._rested_at = started + max(cost / CORE_SHARE, _SHORTEST_GAP)
        sources = list(map(_figures, self._monitors))
        figures = {"run": self._run, "seen": " ".join([self._run, *now]), "sources": sources}
        return _form(json.dumps(figures), pictures)

    def _draw(self, indices: list[int], box: Shape) -> tuple[dict[int, bytes], float]:
        started = thread_time()
        pictures = {
            index: _jpeg(result, self._painters[index], box)
            for index in indices
            if (result := self._monitors[index].latest)
        }
        return pictures, thread_time() - started


def _figures(monitor: SourceMonitor) -> dict[str, object]:
    fps, latency = monitor.pace()
    return {
        "name": monitor.name,
        **asdict(monitor.status()),
        "fps": fps,
        "latency": latency,
        "tracks": monitor.tracks_in_view,
        "counts": monitor.counts,
    }


def _jpeg(result: Result, painter: Painter, box: Shape) -> bytes:
    height, width = result.shape
    side = min(max(height, width, _LEGIBLE_SIDE), LONGEST_SIDE)
    scale = min(box[0] / height, box[1] / width, side / max(height, width))
    shape = max(1, round(height * scale)), max(1, round(width * scale))
    image = np.empty((*shape, 3), np.uint8)
    result.picture.scale_into(image, 0, 0, shape)  # unlike `bgr`, it never converts the full-size frame
    cv2.cvtColor(image, cv2.COLOR_RGB2BGR, dst=image)
    # The page has the totals as text, and they would cover a small picture.
    painter.paint(image, replace(result, counted=replace(result.counted, counts={})))
    return cv2.imencode(".jpg", image, _JPEG)[1].tobytes()


def _form(figures: str, pictures: dict[int, bytes]) -> Response:
    """multipart/form-data, which a browser's `Response.formData` takes apart."""
    boundary = secrets.token_hex(16)
    head = f"--{boundary}\r\nContent-Disposition: form-data; name="
    parts = [f'{head}"figures"\r\n\r\n{figures}'.encode()]
    for index, jpeg in pictures.items():
        parts += [f'{head}"{index}"; filename="{index}.jpg"\r\nContent-Type: image/jpeg\r\n'.encode(), jpeg]
    body = b"\r\n".join([*parts, f"--{boundary}--\r\n".encode()])
    return Response(body, media_type=f"multipart/form-data; boundary={boundary}")
