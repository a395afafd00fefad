"""Tracks for the frames that the detector skipped."""

from typing import Generic, TypeVar

import numpy as np

from boxtrail.boxes import Tracks

_VELOCITY_RATE = 0.5  # the weight of the newest step in a track's running mean of velocity
_STILL_SPEED = 0.1  # box sizes a second

Item = TypeVar("Item")


class Carrier(Generic[Item]):
    """Takes every frame in order, and gives each back with its tracks. Carried rows have detection index -1.

    With `waits`, skipped frames are held until the next detected one, and boxes are interpolated between the
    two. Without it, or if a track is missing from that frame, its box keeps its velocity in the picture,
    camera motion included. An item is anything that should travel with its frame.

    With `ends_lost`, a moving track that is missing from that frame is left out of the held ones too: it may
    have gone at any time, and a GapFiller places it better if it comes back.
    """

    def __init__(self, waits: bool, ends_lost: bool = False) -> None:
        self._waits, self._ends_lost = waits, ends_lost
        self._held: list[tuple[Item, float]] = []
        self._time = 0.0
        self._tracks = Tracks.empty()
        self._velocities = np.empty((0, 4), np.float32)  # of the edges, in pixels a second

    def push(self, item: Item, time: float, tracks: Tracks | None) -> list[tuple[Item, Tracks]]:
        """The frames that are now final, oldest first. `tracks` is None for a skipped frame."""
        if tracks is None:
            self._held.append((item, time))
            return [] if self._waits else self.flush()
        _, before, after = np.intersect1d(self._tracks.ids, tracks.ids, True, return_indices=True)
        steps = (tracks.xyxy[after] - self._tracks.xyxy[before]) / max(time - self._time, 1e-6)
        # A change of size is mostly noise, so only the centre's motion is carried on.
        usual, moved = self._velocities[before], (steps + steps[:, [2, 3, 0, 1]]) / 2
        self._velocities[before] = steps
        if self._ends_lost and self._held and len(before) < len(self._tracks):
            sizes = self._tracks.xyxy[:, 2:] - self._tracks.xyxy[:, :2]
            stays = (abs(self._velocities[:, :2]) <= _STILL_SPEED * sizes).all(axis=1)
            stays[before] = True
            self._tracks, self._velocities = self._tracks[stays], self._velocities[stays]
        final = self.flush()
        self._time, self._tracks, self._velocities = time, tracks, np.zeros_like(tracks.xyxy)
        self._velocities[after] = usual + _VELOCITY_RATE * (moved - usual)
        return [*final, (item, tracks)]

    def flush(self) -> list[tuple[Item, Tracks]]:
        """The frames still held, at the end of a source."""
        held, self._held = self._held, []
        return [(item, self._carried(time)) for item, time in held]

    def _carried(self, time: float) -> Tracks:
        tracks = self._tracks[np.arange(len(self._tracks))]  # a copy
        tracks.xyxy += self._velocities * np.float32(time - self._time)
        tracks.detection_indices[:], tracks.origins = -1, None
        return tracks
