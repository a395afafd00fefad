"""Many videos, one after another or on a cluster, each with results of its own."""

from boxtrail.runtime.archive.finding import FoundSources, find_sources
from boxtrail.runtime.archive.job import Outcome
from boxtrail.runtime.archive.run import Archive, track_archive

__all__ = ["Archive", "FoundSources", "Outcome", "find_sources", "track_archive"]
