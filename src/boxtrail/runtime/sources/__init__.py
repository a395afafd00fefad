"""Where frames come from."""

from boxtrail.runtime.sources.base import Frame, Source
from boxtrail.runtime.sources.files.opening import open_source

__all__ = ["Frame", "Source", "open_source"]
