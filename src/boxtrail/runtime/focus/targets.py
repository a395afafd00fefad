"""The objects that looks follow: where each is expected, and how fast the fastest moves."""

from collections import deque

import numpy as np

from boxtrail.boxes import Detections, Tracks, iou_matrix
from boxtrail.runtime.focus.merging import SURE_SCORE
from boxtrail.runtime.focus.overview import Overview, sizes_of

_LOST_SECONDS = 0.6  # how long a lost track is looked for
_VELOCITY_RATE = 0.5
_SAME_IOU = 0.4  # a box that overlaps a track this much is in that track's crop already
_SMALL_SIZE = 12.0  # overview pixels
_LEAST_MOVE = 0.5  # box sizes
_MARGIN = 0.25  # around a crop's object, as a share of its size
_TRAVEL_MARGIN = 0.3  # and of the distance that it is expected to have moved

_TARGET = np.dtype(
    [
        ("xyxy", np.float64, (4,)),  # overview pixels
        ("velocity", np.float64, (2,)),  # in the picture, so with the camera's own movement
        ("time", np.float64),  # when it was last seen
        ("id", np.int64),
        ("origin", np.float64, (4,)),  # its first box
        ("has_velocity", np.bool_),
        ("is_sure", np.bool_),
    ],
    align=True,
)


class Targets:
    """Tracks, tracks that were just lost, and boxes that are not tracks yet. It works with any tracker."""

    def __init__(self, overview: Overview, lag: int) -> None:
        self.top_speed = 0.0  # box sizes a second
        self._overview = overview
        self._tracks = self._all = np.zeros(0, _TARGET)
        # The looks that were under way when a box was found do not show it, so it has to outlast them.
        self._untracked: deque[np.ndarray] = deque(maxlen=lag + 1)

    def __len__(self) -> int:
        return len(self._all)

    @property
    def is_doubtful(self) -> np.ndarray:
        """Whether each needs looks even while it is still, as its last box is too weak to be repeated.

        A small, weak box that has never moved is left out. It is usually a post or a sign, which would be
        found again in each crop that was made for it.
        """
        xyxy, sizes = self._all["xyxy"], sizes_of(self._all["xyxy"])
        has_moved = abs(xyxy - self._all["origin"]).max(axis=1, initial=0) > _LEAST_MOVE * sizes
        return ~self._all["is_sure"] & (has_moved | (sizes >= _SMALL_SIZE))

    def update(self, time: float, detections: Detections, tracks: Tracks) -> None:
        old, new = self._tracks, self._seen(time, tracks.xyxy, tracks.scores)
        new["id"] = tracks.ids
        before, after = np.nonzero(old["id"][:, None] == tracks.ids)
        new["origin"][after] = old["origin"][before]
        shifts = new["xyxy"][after] - old["xyxy"][before]
        measured = (shifts[:, :2] + shifts[:, 2:]) / 2 / np.maximum(time - old["time"][before, None], 1e-6)
        usual, rates = old["velocity"][before], np.where(old["has_velocity"][before, None], _VELOCITY_RATE, 1)
        new["velocity"][after], new["has_velocity"][after] = usual + rates * (measured - usual), True

        is_lost = abs(time - old["time"]) <= _LOST_SECONDS
        is_lost[before] = old["is_sure"] = False
        self._tracks = known = np.concatenate([new, old[is_lost]])
        self.top_speed = float((np.hypot(*known["velocity"].T) / sizes_of(known["xyxy"])).max(initial=0))

        is_untracked = iou_matrix(detections.xyxy, tracks.xyxy).max(axis=1, initial=0) < _SAME_IOU
        self._untracked.append(
            self._seen(time, detections.xyxy[is_untracked], detections.scores[is_untracked])
        )
        self._all = np.concatenate([known, *self._untracked])

    def paths(self, time: float) -> np.ndarray:
        """For each target, a box around where it was last seen and where it is expected."""
        travel = self._travel(time)
        return self._all["xyxy"] + np.hstack([np.minimum(travel, 0), np.maximum(travel, 0)])

    def regions(self, time: float, chosen: np.ndarray) -> np.ndarray:
        """A region around where each chosen target is expected, tracks first."""
        xyxy, travel = self._all["xyxy"][chosen], self._travel(time)[chosen]
        sizes = sizes_of(xyxy)
        margins = _MARGIN * sizes[:, None] + _TRAVEL_MARGIN * abs(travel) + 1
        return self._overview.regions(xyxy + np.hstack([travel, travel]), margins, sizes)

    def _travel(self, time: float) -> np.ndarray:
        return self._all["velocity"] * (time - self._all["time"][:, None])

    def _seen(self, time: float, xyxy: np.ndarray, scores: np.ndarray) -> np.ndarray:
        targets = np.zeros(len(xyxy), _TARGET)
        targets["xyxy"], targets["time"] = self._overview.from_frame(xyxy), time
        targets["origin"], targets["is_sure"] = targets["xyxy"], scores >= SURE_SCORE
        return targets
