"""The part of a frame that the detector looks at."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boxtrail.errors import InputError

Part = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the upright picture
WHOLE: Part = (0.0, 0.0, 1.0, 1.0)
_SMALLEST_SIDE = 8


@dataclass(frozen=True)
class Crop:
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def read(cls, given: str | Sequence[float] | None) -> Self | None:
        if given is None:
            return None
        try:
            items = re.split(r"[\s,;]+", given.strip("()[] ")) if isinstance(given, str) else given
            crop = cls(*(round(float(item)) for item in items))
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"--crop takes X,Y,WIDTH,HEIGHT in pixels, not {given!r}") from None
        if min(crop.x, crop.y) < 0 or min(crop.shape) < _SMALLEST_SIDE:
            raise InputError(
                f"--crop needs X and Y from 0, and sides of at least {_SMALLEST_SIDE} pixels, not {given!r}"
            )
        return crop

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def offset(self) -> np.ndarray:
        """Add this to an xyxy box to move it from the crop's pixels to the frame's."""
        return np.array([self.x, self.y] * 2, np.float32)

    def part_of(self, frame_shape: tuple[int, int]) -> Part:
        height, width = frame_shape
        right, bottom = self.x + self.width, self.y + self.height
        if right > width or bottom > height:
            raise InputError(
                f"--crop X,Y,WIDTH,HEIGHT reaches to {right},{bottom}, past the {width}x{height} frame"
            )
        return self.x / width, self.y / height, right / width, bottom / height

    def motion_in_frame(self, motion: np.ndarray) -> np.ndarray:
        """Convert a 2x3 affine transform from the crop's pixels to the frame's."""
        linear, corner = motion[:, :2], self.offset[:2]
        return np.column_stack([linear, motion[:, 2] + corner - linear @ corner])


def cut(image: np.ndarray, part: Part) -> np.ndarray:
    """A view of that part, never empty. It rounds outwards, so it works on half-size chroma planes too."""
    (left, top, right, bottom), (height, width) = part, image.shape[:2]
    return image[_span(top, bottom, height), _span(left, right, width)]


def _span(start: float, stop: float, length: int) -> slice:
    return slice(math.floor(start * length + 1e-6), math.ceil(stop * length - 1e-6))
