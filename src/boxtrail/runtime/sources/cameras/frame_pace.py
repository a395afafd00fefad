"""Learns how often a camera sends frames, so that a slow camera is not taken for a dead one."""

import math
from collections import deque

_GAPS_NEEDED, _GAPS_KEPT = 3, 8
_GAPS_IN_AN_OUTAGE = 2.5  # so one lost frame is no outage
_LONGEST_TIMEOUT = 150.0  # seconds


class FramePace:
    """The gaps between one connection's frames. Times are in seconds, and arrivals by perf_counter."""

    def __init__(self, first_timeout: float) -> None:
        self.timeout = self._first_timeout = first_timeout  # the silence allowed until the pace is known
        self.last_arrival, self.shortest_gap = -math.inf, 0.0
        self._last_timestamp: float | None = None
        self._gaps: deque[float] = deque(maxlen=_GAPS_KEPT)

    def add(self, timestamp: float | None, arrival: float) -> None:
        if self.last_arrival > -math.inf:
            # The frames that FFmpeg read while opening come all at once. Their timestamps show the pace.
            previous = self._last_timestamp
            step = 0 if timestamp is None or previous is None else timestamp - previous
            self._gaps.append(max(arrival - self.last_arrival, step if step < self.timeout else 0))
            self.shortest_gap = min(self._gaps)
        self._last_timestamp, self.last_arrival = timestamp, arrival

    @property
    def longest_silence(self) -> float:
        """A silence longer than this is an outage."""
        learnt = min(_GAPS_IN_AN_OUTAGE * max(self._gaps, default=0.0), _LONGEST_TIMEOUT)
        return learnt if len(self._gaps) >= _GAPS_NEEDED else max(learnt, self.timeout)

    def for_next_connection(self, now: float) -> "FramePace":
        """A camera that fell silent after its first frames may just be slower, so it gets twice as long."""
        following = FramePace(self._first_timeout)
        following.timeout = max(self._first_timeout, self.longest_silence)
        if len(self._gaps) < _GAPS_NEEDED and 0.9 * self.timeout < now - self.last_arrival < math.inf:
            following.timeout = min(2 * self.timeout, _LONGEST_TIMEOUT)
        return following
