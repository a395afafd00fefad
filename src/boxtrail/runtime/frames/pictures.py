"""A frame's pixels, converted only as far as they are needed."""

from typing import Protocol

import cv2
import numpy as np

from boxtrail.errors import InputError
from boxtrail.limits import check_frame_size
from boxtrail.runtime.frames.crop import WHOLE, Part, cut
from boxtrail.runtime.frames.letterbox import Shape


class Picture(Protocol):
    shape: Shape  # upright

    def scale_into(self, rgb: np.ndarray, top: int, left: int, shape: Shape, part: Part = WHOLE) -> None:
        """Scale `part` of the upright picture to `shape`, and write it into `rgb` at `top`, `left`."""

    def grey(self, shape: Shape, part: Part = WHOLE) -> np.ndarray:
        """The uint8 brightness of that part of the upright picture. It may be a view: do not write to it."""

    def bgr(self, shape: Shape) -> np.ndarray:
        """A new array with the upright picture."""


class ArrayPicture:
    def __init__(self, image: np.ndarray) -> None:
        self._image = as_bgr(image)
        self.shape: Shape = self._image.shape[:2]

    def scale_into(self, rgb: np.ndarray, top: int, left: int, shape: Shape, part: Part = WHOLE) -> None:
        place = rgb[top : top + shape[0], left : left + shape[1]]
        cv2.cvtColor(resized(cut(self._image, part), shape), cv2.COLOR_BGR2RGB, dst=place)

    def grey(self, shape: Shape, part: Part = WHOLE) -> np.ndarray:
        return cv2.cvtColor(resized(cut(self._image, part), shape), cv2.COLOR_BGR2GRAY)

    def bgr(self, shape: Shape) -> np.ndarray:
        return self._image.copy() if shape == self.shape else resized(self._image, shape)


def resized(image: np.ndarray, shape: Shape) -> np.ndarray:
    # OpenCV's bilinear filter is the one that the models were trained with; others cost accuracy.
    return image if image.shape[:2] == shape else cv2.resize(image, shape[::-1])


def as_bgr(image: np.ndarray) -> np.ndarray:
    """Three channels from grey, BGR or BGRA. A BGR image is not copied."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"an image must be a NumPy array, not {type(image).__name__}")
    if image.dtype != np.uint8:
        raise InputError(f"an image must be uint8 from 0 to 255, not {image.dtype}")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise InputError(f"an image must have the shape (height, width, 3), not {image.shape}")
    check_frame_size("an image", *image.shape[:2])
    if image.shape[2:] == (3,):
        return image
    return cv2.cvtColor(image, cv2.COLOR_BGRA2BGR if image.shape[2:] == (4,) else cv2.COLOR_GRAY2BGR)
