"""Where a frame sits in the detector's input."""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from boxtrail.errors import InputError
from boxtrail.runtime.frames.crop import WHOLE, Crop, Part

PADDING = 114  # the grey that YOLO models are trained with
MAX_INPUT_SIDE = 4096

Shape = tuple[int, int]  # height, width
InputSize = int | Shape  # the long side, or a fixed shape


def parse_imgsz(imgsz: int | str) -> InputSize:
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX\u00d7]\s*(\d{1,9})\s*)?", str(imgsz))
    if not match or not all(32 <= int(side) <= MAX_INPUT_SIDE for side in match.groups() if side):
        raise InputError(
            f"--imgsz takes a long side or WIDTHxHEIGHT, from 32 to {MAX_INPUT_SIDE} pixels, not {imgsz!r}"
        )
    return (int(match[2]), int(match[1])) if match[2] else int(match[1])


@dataclass(frozen=True)
class Letterbox:
    frame_shape: Shape  # or the crop's
    input_shape: Shape
    picture_shape: Shape  # the scaled frame, without its padding
    top: int
    left: int
    crop: Crop | None = None
    part: Part = WHOLE

    def picture(self, pixels: np.ndarray) -> np.ndarray:
        height, width = self.picture_shape
        return pixels[self.top : self.top + height, self.left : self.left + width]

    @property
    def scale(self) -> tuple[float, float]:
        """Frame pixels per input pixel, in x and y."""
        return self.frame_shape[1] / self.picture_shape[1], self.frame_shape[0] / self.picture_shape[0]


@lru_cache(maxsize=256)
def fit(
    frame_shape: Shape, pixel_aspect: float, size: InputSize, stride: int, crop: Crop | None = None
) -> Letterbox:
    """Centre the frame as it is meant to be seen. A long side alone is padded only up to the stride."""
    if crop:
        return replace(fit(crop.shape, pixel_aspect, size, stride), crop=crop, part=crop.part_of(frame_shape))
    shown = (frame_shape[0], frame_shape[1] * pixel_aspect)
    room = (size, size) if isinstance(size, int) else size
    gain = min(room[0] / shown[0], room[1] / shown[1])
    height, width = (max(1, round(side * gain)) for side in shown)
    padded = (height, width) if isinstance(size, int) else size
    input_height, input_width = (math.ceil(side / stride) * stride for side in padded)
    top, left = (input_height - height) // 2, (input_width - width) // 2
    return Letterbox(frame_shape, (input_height, input_width), (height, width), top, left)
