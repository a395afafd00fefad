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
class _HeldFrame(Generic[Item]):
    item: Item
    time: float
    tracks: Tracks
    rows: dict[int, int]  # each id's row in `tracks`
    filled: list[Tracks] = field(default_factory=list)

    def finish(self) -> tuple[Item, Tracks]:
        if not self.filled:
            return self.item, self.tracks
        merged = Tracks.concatenate([self.tracks, *self.filled])
        return self.item, merged[np.argsort(merged.ids)]


class GapFiller(Generic[Item]):
    """Takes every frame's tracks in order, and gives them back once no gap can reach them.

    An item is anything that should travel with its frame. A filled row has detection index -1, the
    lower of the scores at the gap's ends, and the class and extras from before the gap.
    """

    def __init__(self) -> None:
        self._held: deque[_HeldFrame[Item]] = deque()

    def push(self, item: Item, time: float, tracks: Tracks) -> list[tuple[Item, Tracks]]:
        """The frames that are now final, oldest first."""
        held, final = self._held, []
        while held and (
            len(held) > LONGEST_GAP_FRAMES + 1 or time - held[0].time > LONGEST_GAP_SECONDS + 1e-6
        ):
            final.append(held.popleft().finish())
        rows = {identity: row for row, identity in enumerate(tracks.ids.tolist())}
        appeared = rows.keys() - held[-1].rows.keys() if held else ()
        held.append(_HeldFrame(item, time, tracks, rows))
        for identity in appeared:
            for start in range(len(held) - 3, -1, -1):
                if identity in held[start].rows:
                    _interpolate(identity, list(islice(held, start, None)))
                    break
        return final

    def flush(self) -> list[tuple[Item, Tracks]]:
        """The frames still held, at the end of a source."""
        return [self._held.popleft().finish() for _ in range(len(self._held))]


def _interpolate(identity: int, frames: list[_HeldFrame]) -> None:
    """Fill in a track that is in the first and last of `frames`, and in none between them."""
    times = [frame.time for frame in frames]
    if not all(earlier < later for earlier, later in pairwise(times)):
        times = list(range(len(frames)))
    before, after = frames[0].tracks, frames[-1].tracks
    start, end = frames[0].rows[identity], frames[-1].rows[identity]
    shares = (np.array(times[1:-1]) - times[0]) / (times[-1] - times[0])
    boxes = before.xyxy[start] + shares[:, None] * (after.xyxy[end] - before.xyxy[start])
    gap = before[np.array([start] * len(boxes))]
    gap.xyxy[:], gap.scores[:] = boxes, min(before.scores[start], after.scores[end])
    gap.detection_indices[:], gap.origins = -1, None
    for row, frame in enumerate(frames[1:-1]):
        frame.filled.append(gap[row : row + 1])
