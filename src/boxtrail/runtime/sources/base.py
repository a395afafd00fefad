"""What every source offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from boxtrail.runtime.letterbox import Shape
from boxtrail.runtime.pictures import Picture

TIME_SLACK = 1e-6  # so that rounding does not move a frame across a bound


@dataclass(slots=True)
class Frame:
    number: int  # from 1
    time: float  # seconds since the source's first frame
    picture: Picture


class Source(ABC):
    """Once opened, it has read its first frame, which sets the shape that all boxes refer to."""

    name: str
    first: Picture
    frame_rate: float
    length: int | None = None  # in frames, as far as it is known
    pixel_aspect = 1.0  # a pixel's width over its height, upright
    damage: str | None = None  # the first fault that was met, as a sentence

    @property
    def shape(self) -> Shape:
        return self.first.shape

    @abstractmethod
    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        """The frames from `start` seconds on. Call it once."""

    def close(self) -> None:  # noqa: B027 (most sources hold nothing open)
        """Call it only when no thread is reading."""

    def _note_damage(self, fault: str) -> None:
        self.damage = self.damage or f"{self.name} is damaged: {fault}"
