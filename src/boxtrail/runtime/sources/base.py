"""A frame, and the base class of every source of frames."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from boxtrail.runtime.frames.letterbox import Shape
from boxtrail.runtime.frames.pictures import Picture

TIME_SLACK = 1e-6  # so that rounding does not move a frame across a bound
SAMPLE_COUNT = 16

Item = TypeVar("Item")


@dataclass(frozen=True)
class JoinedFiles:
    """Video files that are one recording, in order."""

    paths: tuple[Path, ...]

    def __str__(self) -> str:
        return str(self.paths[0]) if len(self.paths) == 1 else f"{self.paths[0]} to {self.paths[-1].name}"


@dataclass(slots=True)
class Frame:
    number: int  # from 1
    time: float  # seconds since the source's first frame
    picture: Picture
    read_at: float = 0.0  # by perf_counter
    read_seconds: float = 0.0
    is_last: bool = False  # whether the run ends with this frame, if that is known in advance
    # The rest is for live frames.
    clock: float | None = None  # seconds since the epoch
    stale_at: float | None = None  # by perf_counter; the frame is dropped if it waits past this
    dropped: int = 0  # frames that were dropped just before this one


class Source(ABC):
    """A source whose state is "live" has read its first frame. All boxes are in that frame's pixels."""

    name: str
    first: Picture
    frame_rate: float
    length: int | None = None  # in frames, as far as it is known
    pixel_aspect = 1.0  # a pixel's width over its height, upright
    damage: str | None = None  # the first fault that was met, as a sentence
    stored: Path | JoinedFiles | Sequence[np.ndarray] | None = None  # its frames, if they can be read again
    is_live = False  # a live source does not wait for the tracker, so frames may be dropped
    # These change only for a camera.
    state = "live"
    is_down = False  # the last attempt to connect failed
    reconnects = 0

    @property
    def shape(self) -> Shape:
        return self.first.shape

    def connect(self) -> bool:
        """Wait for the first frame. False if the wait was interrupted."""
        return True

    @abstractmethod
    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        """The frames from `start` seconds on. Call it once."""

    def interrupt(self) -> None:  # noqa: B027 (only live sources wait)
        """Make a thread that waits for a frame return soon."""

    def close(self) -> None:  # noqa: B027 (most sources hold nothing open)
        """Call it only when no thread is reading."""

    def _note_damage(self, fault: str) -> None:
        self.damage = self.damage or f"{self.name} is damaged: {fault}"


def evenly(items: Sequence[Item]) -> list[Item]:
    """Up to SAMPLE_COUNT items, evenly spaced."""
    count = min(SAMPLE_COUNT, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def timed(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Note when each frame was read, and how long that took, unless the source has measured it."""
    started = time.perf_counter()
    for frame in frames:
        frame.read_at = time.perf_counter()
        frame.read_seconds = frame.read_seconds or frame.read_at - started
        yield frame
        started = time.perf_counter()


def wall_clock(moment: float) -> float:
    """A perf_counter reading as seconds since the epoch. Follows corrections of the system's clock."""
    return time.time() + moment - time.perf_counter()
