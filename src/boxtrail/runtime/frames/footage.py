"""What a detector may know about the source of its pictures."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from boxtrail.runtime.frames.pictures import Picture


@dataclass(frozen=True)
class Footage:
    name: str
    first: Picture  # boxes are in its pixels
    pixel_aspect: float  # a pixel's width over its height
    samples: Callable[[], Iterator[Picture]]  # pictures from all over the source, to calibrate INT8 on
    file: Path | None  # if the source is one file, so that its calibration can be cached
