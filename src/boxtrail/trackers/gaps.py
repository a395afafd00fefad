"""Filling short gaps in tracks by interpolation, at the price of a short delay."""

from collections import deque
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Generic, TypeVar

import numpy as np

from boxtrail.boxes import Tracks

LONGEST_GAP_SECONDS = 1.0
LONGEST_GAP_FRAMES = 30  # bounds memory at any frame rate: an item may hold a picture

Item = TypeVar("Item")


@dataclass(slots=True)
class _Frame(Generic[Item]):
    item: Item
    time: float
    tracks: Tracks
    rows: dict[int, int]  # by id
    filled: list[tuple[np.ndarray, int, float, int]] = field(default_factory=list)

    def finish(self) -> tuple[Item, Tracks]:
        if not self.filled:
            return self.item, self.tracks
        seen = self.tracks
        xyxy, ids, scores, classes = zip(*self.filled, strict=True)
        no_origins = np.full((len(ids), 2), np.nan, np.float32)
        merged = Tracks(
            np.concatenate([seen.xyxy, xyxy], dtype=np.float32),
            np.concatenate([seen.ids, ids]),
            np.concatenate([seen.scores, scores], dtype=np.float32),
            np.concatenate([seen.classes, classes]),
            np.concatenate([seen.detection_indices, np.full(len(ids), -1)]),
            None if seen.origins is None else np.concatenate([seen.origins, no_origins]),
        )
        return self.item, merged[np.argsort(merged.ids)]


class GapFiller(Generic[Item]):
    """Takes every frame's tracks in order, and gives them back once no gap can reach them.

    An item is anything that should travel with its frame. A filled row has detection index -1, and the
    lower of the scores at the gap's ends.
    """

    def __init__(self) -> None:
        self._held: deque[_Frame[Item]] = deque()

    def push(self, item: Item, time: float, tracks: Tracks) -> list[tuple[Item, Tracks]]:
        """The frames that are now final, oldest first."""
        held, final = self._held, []
        while held and (
            len(held) > LONGEST_GAP_FRAMES + 1 or time - held[0].time > LONGEST_GAP_SECONDS + 1e-6
        ):
            final.append(held.popleft().finish())
        rows = {identity: row for row, identity in enumerate(tracks.ids.tolist())}
        absent = rows.keys() - held[-1].rows.keys() if held else ()
        held.append(_Frame(item, time, tracks, rows))
        for identity in absent:
            for start in range(len(held) - 3, -1, -1):
                if identity in held[start].rows:
                    _interpolate(identity, list(islice(held, start, None)))
                    break
        return final

    def flush(self) -> list[tuple[Item, Tracks]]:
        """The frames still held, at the end of a source."""
        return [self._held.popleft().finish() for _ in range(len(self._held))]


def _interpolate(identity: int, frames: list[_Frame]) -> None:
    """The track is in the first and last of `frames` only."""
    times = [frame.time for frame in frames]
    if not all(earlier < later for earlier, later in pairwise(times)):
        times = list(range(len(frames)))
    before, after = frames[0].tracks, frames[-1].tracks
    start, end = frames[0].rows[identity], frames[-1].rows[identity]
    shares = (np.array(times[1:-1]) - times[0]) / (times[-1] - times[0])
    boxes = before.xyxy[start] + shares[:, None] * (after.xyxy[end] - before.xyxy[start])
    score = min(before.scores[start], after.scores[end])
    for frame, box in zip(frames[1:-1], boxes, strict=True):
        frame.filled.append((box, identity, score, before.classes[start]))
