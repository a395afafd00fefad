"""What a run hands over: each frame's result, and notices about a source between its frames."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from boxtrail.boxes import Detections, Tracks
from boxtrail.counting.counter import Counted, Counts, Event
from boxtrail.formats.tables import FocusNote
from boxtrail.names import ClassNames
from boxtrail.runtime.frames.letterbox import Shape
from boxtrail.runtime.frames.pictures import Picture


@dataclass(frozen=True, eq=False)
class Result:
    frame: int  # from 1
    time: float  # seconds since the source's first frame
    tracks: Tracks
    detections: Detections
    names: ClassNames = field(repr=False)
    latency: float  # seconds from the decoded frame to its tracks, with the wait behind earlier frames
    shape: Shape  # of the frame that the boxes refer to
    picture: Picture = field(repr=False)
    counted: Counted = field(repr=False)
    source: str = ""  # its name
    clock: float | None = None  # wall-clock seconds since the epoch, for live sources
    skipped: bool = False  # the tracker got no detections for this frame, so its tracks are carried
    dropped: int = 0  # frames just before this one, which a live source had no time for
    frame_rate: float = field(default=30.0, repr=False)  # the source's nominal one
    pixel_aspect: float = field(default=1.0, repr=False)  # a pixel's width over its height
    focus: FocusNote | None = field(default=None, repr=False)  # what a replay needs to know, under focus

    @property
    def counts(self) -> Counts:
        """The totals of each line and zone so far."""
        return self.counted.counts

    @property
    def events(self) -> list[Event]:
        """The crossings that this frame settled."""
        return self.counted.events

    @cached_property
    def image(self) -> np.ndarray:
        """The upright BGR frame, made on first use. It is the caller's to keep or draw on."""
        return self.picture.bgr(self.shape)


@dataclass(frozen=True)
class Notice:
    """A camera is down, or a source has ended. Time passing may have settled visits and crossings."""

    source: str
    time: float
    clock: float | None
    counted: Counted
    has_ended: bool = False
    is_down: bool = False  # if it is neither, the run was cut short
    is_damaged: bool = False


Update = Result | Notice


class Sink(Protocol):
    """Receives a run's updates in order. Even if the process is killed, what it has written opens."""

    def write(self, update: Update) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Status:
    """How a source is doing, for whoever watches a run."""

    state: str  # connecting, live, reconnecting or ended; a file is live while it is read
    frames: int  # tracked so far
    dropped: int
    reconnects: int
