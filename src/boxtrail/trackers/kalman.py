"""The constant-velocity Kalman filter. Its noise is diagonal, so it is four filters of two states each."""

import numpy as np

from boxtrail.boxes import Box
from boxtrail.jit import inlined
from boxtrail.trackers.state import Record

Four = tuple[float, float, float, float]

# Standard deviations for one frame, from Deep SORT: shares of the box's size, but absolute for an aspect.
_POSITION, _VELOCITY = 1 / 20, 1 / 160
_ASPECT, _ASPECT_VELOCITY, _ASPECT_MEASURED = 1e-2, 1e-5, 1e-1


@inlined
def box_of(track: Record, settings: Record) -> Box:
    x, y, height = track.mean[0], track.mean[1], track.mean[3]
    width = track.mean[2] * height if settings.filters_aspect else track.mean[2]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


@inlined
def _measure(box: Box, settings: Record) -> Four:
    width, height = box[2] - box[0], box[3] - box[1]
    shape = width / height if settings.filters_aspect else width
    return box[0] + width / 2, box[1] + height / 2, shape, height


@inlined
def _deviations(track: Record, settings: Record, share: float, of_aspect: float) -> Four:
    across, down = share * track.mean[2], share * track.mean[3]
    return (down, down, of_aspect, down) if settings.filters_aspect else (across, down, across, down)


@inlined
def start(track: Record, box: Box, settings: Record) -> None:
    measured = _measure(box, settings)
    for axis in range(4):
        track.mean[axis] = measured[axis]
    position = _deviations(track, settings, 2 * _POSITION, _ASPECT)
    velocity = _deviations(track, settings, 10 * _VELOCITY, _ASPECT_VELOCITY)
    for axis in range(4):
        track.velocity[axis] = track.covariance[axis] = 0.0
        track.variance[axis] = position[axis] * position[axis]
        track.velocity_variance[axis] = velocity[axis] * velocity[axis]


@inlined
def predict(track: Record, frames: float, settings: Record) -> None:
    if track.lost:  # or it would shrink to nothing
        track.velocity[3] = 0.0
        if not settings.filters_aspect:
            track.velocity[2] = 0.0
    position = _deviations(track, settings, _POSITION, _ASPECT)
    velocity = _deviations(track, settings, _VELOCITY, _ASPECT_VELOCITY)
    for axis in range(4):
        covariance = track.covariance[axis] + frames * track.velocity_variance[axis]
        track.mean[axis] += frames * track.velocity[axis]
        track.variance[axis] += frames * (
            track.covariance[axis] + covariance + position[axis] * position[axis]
        )
        track.covariance[axis] = covariance
        track.velocity_variance[axis] += frames * velocity[axis] * velocity[axis]


@inlined
def correct(track: Record, box: Box, settings: Record) -> None:
    measured = _measure(box, settings)
    noise = _deviations(track, settings, _POSITION, _ASPECT_MEASURED)
    for axis in range(4):
        weight = 1 / (track.variance[axis] + noise[axis] * noise[axis])
        gain, velocity_gain = track.variance[axis] * weight, track.covariance[axis] * weight
        surprise = measured[axis] - track.mean[axis]
        track.mean[axis] += gain * surprise
        track.velocity[axis] += velocity_gain * surprise
        track.velocity_variance[axis] -= velocity_gain * track.covariance[axis]
        track.variance[axis] *= 1 - gain
        track.covariance[axis] *= 1 - gain


@inlined
def warp(track: Record, motion: np.ndarray) -> None:
    """Move a width-and-height filter with the camera. The covariance that a turn adds between x and y is dropped."""
    a, b, c, d = motion[0, 0], motion[0, 1], motion[1, 0], motion[1, 1]
    _mix(track.mean, (a, b, c, d))
    _mix(track.velocity, (a, b, c, d))
    squared = (a * a, b * b, c * c, d * d)
    _mix(track.variance, squared)
    _mix(track.covariance, squared)
    _mix(track.velocity_variance, squared)
    track.mean[0] += motion[0, 2]
    track.mean[1] += motion[1, 2]


@inlined
def _mix(values: np.ndarray, matrix: Four) -> None:
    a, b, c, d = matrix
    x, y, width, height = values[0], values[1], values[2], values[3]
    values[0], values[1] = a * x + b * y, c * x + d * y
    values[2], values[3] = abs(a) * width + abs(b) * height, abs(c) * width + abs(d) * height
