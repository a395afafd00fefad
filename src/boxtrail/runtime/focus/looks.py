"""A look at one frame: the crops that fill the detector's inputs."""

from dataclasses import dataclass

import numpy as np

from boxtrail.runtime.frames.letterbox import PADDING, Letterbox, Shape, fit
from boxtrail.runtime.frames.pictures import Picture


@dataclass(frozen=True, slots=True)
class Mosaic:
    """One input of the detector. Any thread may fill it."""

    shape: Shape
    frame_shape: Shape
    crops: np.ndarray  # (n, 4) int64, xyxy in frame pixels
    places: np.ndarray  # (n, 4) int64, each crop's left, top, width and height in the input

    @property
    def letterbox(self) -> Letterbox:
        """With this, `Detector.decode` leaves the boxes in the input's pixels."""
        return fit(self.shape, 1.0, self.shape, 1)

    def fill(self, pixels: np.ndarray, picture: Picture) -> None:
        pixels.fill(PADDING)
        parts = (self.crops / (self.frame_shape[::-1] * 2)).tolist()
        for part, (left, top, width, height) in zip(parts, self.places.tolist(), strict=True):
            picture.scale_into(pixels, top, left, (height, width), tuple(part))


@dataclass(frozen=True, slots=True)
class Look:
    """A frame on which the tracker is updated."""

    time: float
    mosaics: list[Mosaic]  # empty if the picture is as it was, and the last boxes still hold
    changed: np.ndarray  # bool, by cell of the thumbnail

    @property
    def pixels(self) -> int:
        """How many go through the network."""
        return sum(mosaic.shape[0] * mosaic.shape[1] for mosaic in self.mosaics)
