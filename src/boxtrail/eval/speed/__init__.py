"""Timing models, for `boxtrail bench`."""
