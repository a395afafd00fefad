"""How the objects and the camera move. Lengths are in pixels at zoom 1, and time is in frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

CAMERAS = ("linear", "orbit", "fixed")
_ARENA_RADIUS = 122
_SOLID_SHARE = 0.45  # objects bounce when their centres are this share of their mean length apart
_LINEAR_REACH = 30  # the linear camera turns back this far from the arena's centre


@dataclass(frozen=True)
class CameraPose:
    """An orthographic camera that looks down at the ground at a slant."""

    target: np.ndarray  # the point on the ground in the middle of the frame
    heading: float  # radians
    zoom: float
    foreshortening: float

    def ground_to_frame(self, side: int) -> np.ndarray:
        linear = self.zoom * np.diag([1, self.foreshortening]) @ rotation(self.heading)
        return np.column_stack([linear, side / 2 - linear @ self.target])


def rotation(angle: float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])


def camera_path(rng: np.random.Generator, camera: str) -> Iterator[CameraPose]:
    heading, course, zoom, foreshortening, pace, phase = rng.uniform(
        (0, 0, 0.9, 0.8, 1, 0), (2 * np.pi, 2 * np.pi, 1.1, 1, 2.5, 4)
    )
    direction = rotation(course)[:, 0]
    turn = np.radians(pace) * rng.choice((-1, 1)) if camera == "orbit" else 0
    for frame in count():
        travelled = frame * pace / _LINEAR_REACH if camera == "linear" else 0
        offset = (abs((phase + travelled) % 4 - 2) - 1) * _LINEAR_REACH * (1 if camera == "linear" else 0.5)
        yield CameraPose(direction * offset, heading + turn * frame, zoom, foreshortening)


def object_paths(rng: np.random.Generator, lengths: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each frame's centres (n, 2) and angles (n,). Objects slide, spin, and bounce off each other."""
    clearance = _SOLID_SHARE * (lengths[:, None] + lengths) / 2
    centres = _scatter(rng, clearance)
    angles, courses, speeds, spins = rng.uniform(
        (0, 0, 0.5, -0.07), (2 * np.pi, 2 * np.pi, 3, 0.07), (len(lengths), 4)
    ).T
    velocities = speeds * np.exp(1j * courses)
    while True:
        yield np.column_stack([centres.real, centres.imag]), angles
        apart = centres[:, None] - centres
        push = (np.sign(apart) * (abs(apart) < clearance)).sum(axis=1)
        push -= np.sign(centres) * (abs(centres) > _ARENA_RADIUS)
        # A push steers an object and leaves its speed alone, so speeds stay the same in a long clip.
        velocities = speeds * np.sign(velocities + push * speeds * 0.6)
        centres, angles = centres + velocities, angles + spins


def _scatter(rng: np.random.Generator, clearance: np.ndarray) -> np.ndarray:
    """Starting points in the arena, as complex numbers, each clear of those before it."""
    centres = np.empty(len(clearance), complex)
    placed = 0
    while placed < len(centres):
        centres[placed] = _ARENA_RADIUS * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
        placed += bool((abs(centres[:placed] - centres[placed]) >= clearance[placed, :placed]).all())
    return centres
