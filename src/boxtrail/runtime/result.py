"""One frame's outcome."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from boxtrail.boxes import Detections, Tracks
from boxtrail.names import ClassNames
from boxtrail.runtime.letterbox import Shape
from boxtrail.runtime.pictures import Picture
from boxtrail.trackers.counter import Counted, Counts, Event


@dataclass(eq=False)
class Result:
    frame: int  # from 1
    time: float  # seconds since the source's first frame
    tracks: Tracks
    detections: Detections
    names: ClassNames = field(repr=False)
    latency: float  # seconds from the decoded frame to its tracks, with the wait behind earlier frames
    shape: Shape  # of the frame that the boxes refer to
    picture: Picture = field(repr=False)
    source: str = ""  # its name
    clock: float | None = None  # wall-clock seconds since the epoch, for live sources
    counted: Counted | None = field(default=None, repr=False)

    @property
    def counts(self) -> Counts:
        """The totals of each line and zone so far."""
        return self.counted.counts if self.counted else {}

    @property
    def events(self) -> list[Event]:
        return self.counted.events if self.counted else []

    @cached_property
    def image(self) -> np.ndarray:
        """The upright BGR frame, made on first use. It is the caller's to keep or draw on."""
        return self.picture.bgr(self.shape)
