"""The constant-velocity Kalman filter. Its noise is diagonal, so it is four filters of two states each."""

import numpy as np

from boxtrail.boxes import Box
from boxtrail.jit import inlined
from boxtrail.trackers.state import Struct

PerAxis = tuple[float, float, float, float]  # for centre x, centre y, width (or aspect) and height


@inlined
def box_of(track: Struct, filters_aspect: bool) -> Box:
    x, y, height = track.mean[0], track.mean[1], track.mean[3]
    width = track.mean[2] * height if filters_aspect else track.mean[2]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


@inlined
def measure(box: Box, filters_aspect: bool) -> PerAxis:
    width, height = box[2] - box[0], box[3] - box[1]
    return box[0] + width / 2, box[1] + height / 2, width / height if filters_aspect else width, height


@inlined
def start(track: Struct, measured: PerAxis, variance: PerAxis, velocity_variance: PerAxis) -> None:
    for axis in range(4):
        track.mean[axis], track.velocity[axis] = measured[axis], 0.0
        track.variance[axis], track.velocity_variance[axis] = variance[axis], velocity_variance[axis]
        track.covariance[axis] = 0.0


@inlined
def predict(track: Struct, step: float, drift: PerAxis, acceleration: PerAxis, coupling: float) -> None:
    """`drift` and `acceleration` are the variances that position and velocity gain in a unit of time.

    `coupling` is 1 if a change of velocity moves the position within the same step (trail), and 0 if it
    does so only from the next (ByteTrack).
    """
    for axis in range(4):
        gained = step * acceleration[axis]
        covariance = track.covariance[axis] + step * track.velocity_variance[axis]
        spread = track.covariance[axis] + covariance + drift[axis] + coupling * step / 3 * gained
        track.mean[axis] += step * track.velocity[axis]
        track.variance[axis] += step * spread
        track.covariance[axis] = covariance + coupling * step / 2 * gained
        track.velocity_variance[axis] += gained


@inlined
def correct(track: Struct, measured: PerAxis, noise: PerAxis) -> None:
    for axis in range(4):
        weight = 1 / (track.variance[axis] + noise[axis])
        gain, velocity_gain = track.variance[axis] * weight, track.covariance[axis] * weight
        error = measured[axis] - track.mean[axis]
        track.mean[axis] += gain * error
        track.velocity[axis] += velocity_gain * error
        track.velocity_variance[axis] -= velocity_gain * track.covariance[axis]
        track.variance[axis] *= 1 - gain
        track.covariance[axis] *= 1 - gain


@inlined
def warp(track: Struct, motion: np.ndarray, zoom: tuple[float, float]) -> None:
    """Move a width-and-height filter with the camera. One frame's zoom barely touches the variances."""
    a, b, c, d = motion[0, 0], motion[0, 1], motion[1, 0], motion[1, 1]
    x, y = track.mean[0], track.mean[1]
    track.mean[0], track.mean[1] = a * x + b * y + motion[0, 2], c * x + d * y + motion[1, 2]
    x, y = track.velocity[0], track.velocity[1]
    track.velocity[0], track.velocity[1] = a * x + b * y, c * x + d * y
    track.mean[2] *= zoom[0]
    track.mean[3] *= zoom[1]
