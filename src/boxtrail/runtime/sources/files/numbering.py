"""Numbers a video's frames so that those after a damaged stretch keep their true numbers."""

import heapq
import math
import statistics
from collections import deque
from dataclasses import dataclass

_PACKETS_AFTER_A_HOLE = 8  # frames are stored out of order, so those that were lost lie among these
_STEPS_REMEMBERED, _LOST_REMEMBERED = 31, 1024
MOST_REORDERED = 16  # frames that a decoder may hold back
_RATE_TOLERANCE = 0.1  # Matroska rounds timestamps to milliseconds


@dataclass(slots=True)
class _Hole:
    start: float
    end: float = -math.inf
    packets_due: int = _PACKETS_AFTER_A_HOLE


class FrameNumbers:
    """Call `add_packet` for each packet read, and `next` for each frame shown. Timestamps are in ticks.

    A packet that gave no frame uses up a number. Where packets are missing (a "hole"), the time that passed
    says how many frames were lost. Any other pause is a varying frame rate, and skips no number.
    """

    def __init__(self, period: float) -> None:
        self.number = 0  # of the last frame
        self.packets = 0
        self.has_holes = False
        self._period = period
        self._unshown: list[int] = []  # a heap
        self._holes: deque[_Hole] = deque()
        self._steps: deque[int] = deque(maxlen=_STEPS_REMEMBERED)
        self._passed_over: deque[int] = deque(maxlen=_LOST_REMEMBERED)
        self._last: int | None = None
        self._read_up_to = self._skipped_up_to = self._timed_up_to = -math.inf
        # Packets that gave no frame in a file that seemed sound, as when each field has its own.
        self._spare_packets = self._first_spare_at = 0

    def add_packet(self, stamp: int, decoding_stamp: int | None) -> None:
        heapq.heappush(self._unshown, stamp)
        self.packets += 1
        if decoding_stamp is not None:
            self._read_up_to = decoding_stamp
        if self._holes and (hole := self._holes[-1]).packets_due:
            hole.end = max(hole.end, stamp)
            hole.packets_due -= 1

    def note_hole(self, is_late: bool = False) -> None:
        """Packets may be missing before the next one; or, if it `is_late`, anywhere after the last frame."""
        self.has_holes = True
        start = self._last if is_late and self._last is not None else self._read_up_to
        if self._holes and (hole := self._holes[-1]).packets_due:
            hole.start, hole.packets_due = min(hole.start, start), _PACKETS_AFTER_A_HOLE
        else:
            self._holes.append(_Hole(start))

    def note_skip(self, stamp: int) -> None:
        """The frames before this one are not decoded."""
        self._skipped_up_to = stamp

    def start_before(self, stamp: int) -> int:
        """Count the packets ahead of the first frame that is shown, too. Returns the stamp of frame 1."""
        if self._unshown and self._unshown[0] < stamp:
            stamp = self._unshown[0]
            self._advance(stamp)
        return stamp

    def next(self, stamp: int | None, is_damaged: bool) -> int | None:
        """None for a frame that has missed its turn: after damage, a decoder may give one out late."""
        if stamp is None:
            self.number, self._last = self.number + 1, None
            return self.number
        if self._last is not None and stamp < self._last and stamp in self._passed_over:
            return None
        if is_damaged and self._spare_packets and self.number - self._first_spare_at < MOST_REORDERED:
            self.number, self._spare_packets = self.number + self._spare_packets, 0  # lost, after all
        is_by_time = False
        while self._unshown and self._unshown[0] <= stamp:
            unshown, last = heapq.heappop(self._unshown), self._last
            if last is None or unshown in (last, stamp):
                continue
            is_lost = is_damaged and not self._spare_packets
            if unshown > last and (is_lost or unshown < self._skipped_up_to):
                self._advance(unshown)
                self._passed_over.append(unshown)
            elif unshown > last:
                self._first_spare_at = self._first_spare_at or self.number
                self._spare_packets, is_by_time = self._spare_packets + 1, is_damaged
            elif is_lost and unshown > max(self._timed_up_to, last - MOST_REORDERED * self._period):
                self.number += 1  # the decoder gave a later frame before this packet was read
        self._advance(stamp, is_by_time)
        return self.number

    def _advance(self, stamp: int, is_by_time: bool = False) -> None:
        last, self._last = self._last, stamp
        self.number += 1
        if last is None or stamp <= last:
            return
        holes = self._holes
        while holes and not holes[0].packets_due and holes[0].end <= last:
            holes.popleft()
        if is_by_time or (holes and holes[0].start < stamp):
            if (lost := round((stamp - last) / self._usual_step()) - 1) > 0:
                self.number, self._timed_up_to = self.number + lost, stamp
        else:
            self._steps.append(stamp - last)

    def _usual_step(self) -> float:
        """Ticks between frames. The declared period is more exact, unless the frames so far contradict it."""
        seen = statistics.median(self._steps or [self._period])
        return self._period if math.isclose(seen, self._period, rel_tol=_RATE_TOLERANCE) else seen
