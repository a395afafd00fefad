"""Scoring a detector on labelled images, for `boxtrail eval --data`."""
