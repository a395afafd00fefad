"""Frames from any iterable of arrays."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized

import numpy as np

from boxtrail.errors import InputError
from boxtrail.runtime.frames.pictures import ArrayPicture, as_bgr
from boxtrail.runtime.sources.base import TIME_SLACK, Frame, Source


class ArraySource(Source):
    name = "the frames"

    def __init__(self, images: Iterable[np.ndarray], frame_rate: float) -> None:
        if not isinstance(images, Iterable):
            raise InputError(f"a source must be a path or an iterable of images, not {type(images).__name__}")
        if isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4:
            raise InputError("the source is a single image; put it in a list, or use boxtrail.Detector")
        self.frame_rate = frame_rate
        self.length = len(images) if isinstance(images, Sized) else None
        self.stored = images if isinstance(images, Sequence) else None
        # Copied, because frames are read ahead and a producer may refill one buffer.
        self._pictures = (ArrayPicture(as_bgr(image).copy()) for image in images)
        if (first := next(self._pictures, None)) is None:
            raise InputError("the source has no frames")
        self.first = first

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        for index, picture in enumerate(itertools.chain([self.first], self._pictures)):
            if index / self.frame_rate >= start - TIME_SLACK:
                yield Frame(index + 1, index / self.frame_rate, picture)
