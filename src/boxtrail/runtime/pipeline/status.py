"""How a source is doing, for whoever watches a run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Status:
    state: str  # connecting, live, reconnecting or ended; a file is live while it is read
    frames: int  # tracked so far
    dropped: int
    reconnects: int
