"""`--show`: a page with every source, metrics for Prometheus, and tracks as server-sent events."""

from boxtrail.runtime.web.address import DEFAULT_ADDRESS, DEFAULT_PORT
from boxtrail.runtime.web.viewer import Viewer

__all__ = ["DEFAULT_ADDRESS", "DEFAULT_PORT", "Viewer"]
