"""Runs that follow one another."""

from collections.abc import Collection
from dataclasses import dataclass

from boxtrail.runtime.detector import Detector
from boxtrail.runtime.finders import Finders


@dataclass
class Series:
    """Runs with the same options, one at a time. The first leaves its model here, loaded and compiled."""

    names: Collection[str]  # of all their sources
    detector: Detector | None = None
    finders: Finders | None = None
