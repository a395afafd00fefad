"""Tells a finished file on an HTTP server from a live stream, so that no file is counted twice.

A file gives itself away in one of three ways: by a size or a duration, by arriving much faster than it
plays, or by sending the same packets again after a reconnect.
"""

import zlib

import av
from av.container import InputContainer

from boxtrail import defaults

FINISHED = "it is a finished recording, not a live stream; download it, and track the file"
TRIAL_SECONDS = 0.5  # for which the first frames are held back, in case the stream ends at once

_ENDLESS_SIZE = 2**31 - 1  # some live servers give a Content-Length of this or more
_LONGEST_BACKLOG = 60.0  # seconds of video that a live server may send at once
_FILE_SPEED = 5.0  # times real time; a camera's timestamps are never this far out
_LONGEST_STEP = 10.0  # seconds; a longer step between timestamps is a jump of the camera's clock
_PACKETS_CHECKED = 10_000  # at the start of each connection


def declares_an_end(container: InputContainer) -> bool:
    has_size = container.format.name != "hls" and 0 < (container.size or 0) < _ENDLESS_SIZE
    return has_size or (container.duration or 0) > av.time_base


class ReplayCheck:
    """Watches the packets of each connection to one URL. Times are by perf_counter."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int | None, int], None] = {}  # timestamps and checksums, oldest first
        self._new_packets = 0  # over all connections
        self.start_connection(0.0)

    def start_connection(self, now: float, is_multipart: bool = False) -> None:
        """Multipart MJPEG has no timestamps, so its speed says nothing, and nor does a still picture."""
        self._is_multipart = self._is_still = is_multipart
        self._first_checksum: int | None = None
        self._started, self._packets, self._video_seconds = now, 0, 0.0
        self._last_timestamp: float | None = None
        self._is_repeating = True

    def is_repeat(self, packet: av.Packet, timestamp: float | None) -> bool:
        """Call it for each packet. True for as long as a connection sends only what an earlier one sent."""
        self._packets += 1
        if self._packets <= _PACKETS_CHECKED:
            checksum = zlib.crc32(packet)
            if self._packets == 1:
                self._first_checksum = checksum
            if self._is_multipart:
                self._is_still &= checksum == self._first_checksum
            elif timestamp is None:  # a bare stream
                self._video_seconds += 1 / defaults.FRAME_RATE
            elif self._last_timestamp is not None:
                step = timestamp - self._last_timestamp
                self._video_seconds += step if abs(step) < _LONGEST_STEP else 0
            self._last_timestamp = timestamp
            key = packet.pts, checksum
            self._is_repeating &= key in self._seen
            self._seen[key] = None
            if len(self._seen) > 2 * _PACKETS_CHECKED:
                del self._seen[next(iter(self._seen))]
        self._new_packets += not self._is_repeating
        # A still picture is let through from its second frame, when it is known to be still.
        return self._is_repeating if self._packets == 1 else self._is_replay

    @property
    def _is_replay(self) -> bool:
        return self._is_repeating and not self._is_still

    def is_file(self, now: float) -> bool:
        """The verdict while packets still come."""
        is_too_fast = self._video_seconds > _LONGEST_BACKLOG + _FILE_SPEED * (now - self._started)
        return is_too_fast or (self._is_replay and self._packets >= _PACKETS_CHECKED)

    def was_file(self, now: float, is_on_trial: bool) -> bool:
        """The verdict once the server has closed the connection."""
        came_at_once = is_on_trial and self._video_seconds > now - self._started + TRIAL_SECONDS
        return came_at_once or (self._is_replay and self._packets > 0)

    @property
    def has_sent_nothing_else(self) -> bool:
        """Whether this connection holds all that the URL ever sent. If not, a camera may come back there."""
        return self._packets >= self._new_packets > 0
