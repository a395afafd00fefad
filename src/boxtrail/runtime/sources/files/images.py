"""Frames from a folder of images."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from boxtrail.errors import InputError
from boxtrail.formats.images import IMAGE_SUFFIXES, open_header, read_samples
from boxtrail.formats.levels import Levels
from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.runtime.sources.base import TIME_SLACK, Frame, Source, evenly
from boxtrail.runtime.sources.files.ordering import in_natural_order


class ImageSource(Source):
    """An image that cannot be read keeps its frame number, so that the others keep theirs."""

    def __init__(self, path: Path, frame_rate: float) -> None:
        self.name, self.stored, self.frame_rate = str(path), path, frame_rate
        self._paths = in_natural_order(filter(_is_image, path.iterdir())) if path.is_dir() else [path]
        if not self._paths:
            raise InputError(f"{path} has no images in it")
        if not path.is_dir():
            with suppress(OSError), open_header(path) as image:
                if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # a phone's JPEG has previews
                    raise InputError(f"{path} holds several pictures; save them as a video, or in a folder")
        self.length = len(self._paths)
        if (first := next(self.frames(), None)) is None:
            raise InputError(f"{path} has no readable image")
        self.first = first.picture
        self.damage = None  # it is noted again if the run reaches it

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        for index in range(math.ceil((start - TIME_SLACK) * self.frame_rate), len(self._paths)):
            if (image := _read(self._paths[index])) is None:
                self._note_damage(f"{self._paths[index].name} is not a readable image")
                continue
            if image.dtype != np.uint8:
                image = (self._levels or Levels.of([image])).apply(image)
            yield Frame(index + 1, index / self.frame_rate, ArrayPicture(image))

    @cached_property
    def _levels(self) -> Levels | None:
        """Levels for images deeper than 8 bits. One set serves all, so that the video does not flicker."""
        images = map(_read, evenly(self._paths))
        deep = (image for image in images if image is not None and image.dtype != np.uint8)
        return None if (first := next(deep, None)) is None else Levels.of(itertools.chain([first], deep))


def _read(path: Path) -> np.ndarray | None:
    with suppress(OSError), open_header(path):  # OpenCV reads more kinds than Pillow
        pass
    try:
        return read_samples(path)
    except InputError:
        return None


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and not path.is_dir()
