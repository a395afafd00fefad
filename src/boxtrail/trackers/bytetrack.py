"""The rules of ByteTrack (Zhang and others, 2022) and BoT-SORT (Aharon and others, 2022).

Their filters count time in frames.
"""

import numpy as np

from boxtrail.boxes import Box, iou
from boxtrail.jit import inlined
from boxtrail.trackers import kalman
from boxtrail.trackers.kalman import PerAxis, box_of, measure
from boxtrail.trackers.state import Struct

_STRONG, _WEAK, _TENTATIVE = range(3)  # the rounds of matching
_WEAK_MIN_IOU, _TENTATIVE_MIN_SIMILARITY, _DUPLICATE_IOU = 0.5, 0.3, 0.85

# Standard deviations for one frame, from Deep SORT: shares of the box's size, but absolute for an aspect.
_POSITION, _VELOCITY = 1 / 20, 1 / 160
_ASPECT, _ASPECT_VELOCITY, _ASPECT_MEASURED = 1e-2, 1e-5, 1e-1


@inlined
def _variances(width: float, height: float, settings: Struct, share: float, of_aspect: float) -> PerAxis:
    down = (share * height) ** 2
    across = down if settings.filters_aspect else (share * width) ** 2
    return across, down, of_aspect**2 if settings.filters_aspect else across, down


@inlined
def start(track: Struct, box: Box, settings: Struct) -> None:
    measured = measure(box, settings.filters_aspect)
    position = _variances(measured[2], measured[3], settings, 2 * _POSITION, _ASPECT)
    velocity = _variances(measured[2], measured[3], settings, 10 * _VELOCITY, _ASPECT_VELOCITY)
    kalman.start(track, measured, position, velocity)


@inlined
def predict(track: Struct, frames: float, settings: Struct) -> None:
    if track.lost:  # a lost box keeps its size, or it could shrink to nothing
        track.velocity[3] = 0.0
        if not settings.filters_aspect:
            track.velocity[2] = 0.0
    drift = _variances(track.mean[2], track.mean[3], settings, _POSITION, _ASPECT)
    acceleration = _variances(track.mean[2], track.mean[3], settings, _VELOCITY, _ASPECT_VELOCITY)
    kalman.predict(track, frames if track.id else 0.0, drift, acceleration, 0.0)


@inlined
def correct(track: Struct, box: Box, settings: Struct) -> None:
    noise = _variances(track.mean[2], track.mean[3], settings, _POSITION, _ASPECT_MEASURED)
    kalman.correct(track, measure(box, settings.filters_aspect), noise)


@inlined
def match_gain(
    track: Struct, expected: Box, detection: Struct, box: Box, appearance: float, settings: Struct
) -> tuple[int, float]:
    """The round in which a pair competes, and its gain. `appearance` is as in trail.py."""
    overlap = iou(expected, box)
    if detection.score < np.float32(settings.high_score):
        return _WEAK, overlap - _WEAK_MIN_IOU if track.id and not track.lost else 0.0
    similarity = overlap * detection.score if settings.fuses_score else overlap
    if appearance >= settings.min_appearance and overlap > settings.appearance_iou:
        similarity = max(similarity, appearance)
    if track.id:
        return _STRONG, similarity - settings.min_similarity
    return _TENTATIVE, similarity - _TENTATIVE_MIN_SIMILARITY


@inlined
def end_duplicate(lost: Struct, live: Struct, settings: Struct) -> None:
    """Of a lost track and a live one in the same place, keep the one that was followed longer."""
    if iou(box_of(lost, settings.filters_aspect), box_of(live, settings.filters_aspect)) > _DUPLICATE_IOU:
        younger = lost if live.age > lost.age else live
        younger.ended = True
