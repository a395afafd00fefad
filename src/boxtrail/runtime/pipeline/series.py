"""Runs that follow one another."""

from collections.abc import Collection
from dataclasses import dataclass

from boxtrail.runtime.detection.calibration import Int8Engine
from boxtrail.runtime.detection.detector import Detector
from boxtrail.runtime.detection.finders import Finders


@dataclass
class Series:
    """Runs with the same options, one at a time. The first leaves its model here, loaded and compiled."""

    names: Collection[str]  # of all their sources
    detector: Detector | None = None
    finders: Finders | None = None

    def forget_calibration(self) -> None:
        """Call it after each run. In INT8 a source has its own compiled model, which no other can use."""
        if self.detector and isinstance(self.detector.engine, Int8Engine):
            self.finders = None
