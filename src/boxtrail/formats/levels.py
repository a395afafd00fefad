"""From samples of more than 8 bits to the 8 that models take."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
_LEAST_CONTRAST = 0.25  # of the range of its bits; thermal and depth cameras use far less of theirs


@dataclass(frozen=True)
class Levels:
    """The values that become black and white. A file does not say how many of its 16 bits are used."""

    black: float
    white: float

    @classmethod
    def of(cls, images: Iterable[np.ndarray]) -> Self:
        darkest, brightest, is_whole = np.inf, -np.inf, True
        for image in images:
            values = cv2.medianBlur(_finite(image), 3)  # a dead or hot pixel has no say
            darkest, brightest = min(darkest, float(values.min())), max(brightest, float(values.max()))
            is_whole &= image.dtype.kind != "f"
        whites = _WHITES if is_whole else (1, *_WHITES)
        white = next((white for white in whites if brightest <= white), None)
        if white and darkest >= 0 and brightest - darkest >= _LEAST_CONTRAST * white:
            return cls(0, white)
        # Whole numbers are not spread further apart, which in an empty scene would only magnify noise.
        span = max(brightest - darkest, 255 if is_whole else 0) or white or 1
        black = max((darkest + brightest - span) / 2, min(darkest, 0))
        return cls(black, black + span)

    def apply(self, image: np.ndarray) -> np.ndarray:
        above_black = _finite(image).clip(self.black, self.white) - np.float32(self.black)
        return cv2.convertScaleAbs(above_black, alpha=255 / (self.white - self.black))


def _finite(image: np.ndarray) -> np.ndarray:
    values = image.astype(np.float32)
    return np.nan_to_num(values, copy=False, posinf=0, neginf=0) if image.dtype.kind == "f" else values
