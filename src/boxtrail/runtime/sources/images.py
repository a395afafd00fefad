"""Frames from a folder of images."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from boxtrail.errors import InputError
from boxtrail.formats.images import IMAGE_SUFFIXES, open_header, read_upright
from boxtrail.runtime.pictures import ArrayPicture
from boxtrail.runtime.sources.base import TIME_SLACK, Frame, Source


class ImageSource(Source):
    """An image that cannot be read keeps its frame number, so that the others keep theirs."""

    def __init__(self, path: Path, frame_rate: float) -> None:
        self.name, self.stored, self.frame_rate = str(path), path, frame_rate
        self._paths = sorted(filter(_is_image, path.iterdir()), key=natural_key) if path.is_dir() else [path]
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
            with suppress(OSError), open_header(self._paths[index]):  # OpenCV reads more kinds than Pillow
                pass
            try:
                image = read_upright(self._paths[index])
            except InputError:
                self._note_damage(f"{self._paths[index].name} is not a readable image")
                continue
            yield Frame(index + 1, index / self.frame_rate, ArrayPicture(image))


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def natural_key(path: Path) -> tuple[list[int | str], str]:
    """Puts 2.jpg before 10.jpg. Text and numbers alternate, so like is always compared with like."""
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
