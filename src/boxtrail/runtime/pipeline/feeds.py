"""Sources that are read on threads of their own, and take turns at the engine."""

import math
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from time import perf_counter

from boxtrail.runtime.pipeline.stream import Job, Outage, Stream, Tracking
from boxtrail.runtime.sources import Frame
from boxtrail.runtime.sources.camera import Camera

_FRAMES_WAITING = 3  # for each source
_TICK, _OUTAGE_TICK = 0.1, 0.25  # seconds
_CLOSING_PATIENCE = 1.0
_CATCHING_UP = 0.95  # a burst is spread over this share of its own duration, so that any lag shrinks


class _Feed:
    """A file waits for room. A live frame waits only until it is due, and then pushes the oldest out."""

    def __init__(
        self, stream: Stream, detect_every: int, lock: "threading.RLock", arrived: threading.Condition
    ) -> None:
        self.stream = stream
        # The frames that the detector will skip cost it nothing, so they must not push others out.
        self._capacity = _FRAMES_WAITING + (detect_every - 1) * stream.source.is_live
        self.frames: deque[Frame] = deque()
        self.taken = 0
        self.is_over = False
        self.outage_due = 0.0  # by perf_counter
        self.error: BaseException | None = None
        self.room, self._arrived = threading.Condition(lock), arrived
        self.thread = threading.Thread(target=self._run, name="boxtrail", daemon=True)

    def stop(self) -> None:
        """Call it with the lock held."""
        self.is_over = True
        self.frames.clear()
        self.room.notify()
        self.stream.source.interrupt()

    def _run(self) -> None:
        try:
            due, last_time = -math.inf, 0.0
            for frame in self.stream.frames():
                patience = None
                if frame.stale_at is not None:
                    due = max(frame.read_at, due + _CATCHING_UP * (frame.time - last_time))
                    due, last_time = min(due, frame.stale_at), frame.time
                    patience = max(0, due - frame.read_at)
                if not self._put(frame, patience):
                    break
        except BaseException as error:
            if isinstance(error, Exception) and isinstance(self.stream.source, Camera):
                self.stream.give_up(error)
            else:
                self.error = error
        with self._arrived:
            self.is_over = True
            self._arrived.notify()
        self.stream.source.close()

    def _put(self, frame: Frame, patience: float | None) -> bool:
        frames = self.frames
        with self.room:
            if not self.room.wait_for(lambda: len(frames) < self._capacity, patience):
                oldest = frames.popleft()
                frames[0].dropped += 1 + oldest.dropped
            if not self.is_over:
                frames.append(frame)
                self._arrived.notify()
            return not self.is_over


class Feeds:
    """The next job is from the source that has waited longest for its turn, among those with a frame.

    Files alone keep strictly to their turns, so that their results always come in the same order.
    """

    def __init__(self, streams: Sequence[Stream], tracking: Tracking) -> None:
        lock = threading.RLock()  # the garbage collector may close the run on a thread that holds it
        self._arrived = threading.Condition(lock)
        self._feeds = [_Feed(stream, tracking.detect_every, lock, self._arrived) for stream in streams]
        self._turns = deque(self._feeds)
        self._is_strict = not any(stream.source.is_live for stream in streams)
        self._bounds = tracking.bounds
        self._started = math.inf

    def start(self) -> None:
        self._started = perf_counter()
        for feed in self._feeds:
            feed.thread.start()

    def items(self) -> Iterator[Job | Outage | Stream | None]:
        """A stream stands for its own end. None comes while all is quiet, so that no thread waits long."""
        while self._turns:
            with self._arrived:
                feed = self._arrived.wait_for(self._whose_turn, _TICK)
                frame = self._take(feed) if feed else None
                self._give_up_on_the_dead()
                outages = self._outages()
            if feed is None:
                yield None
            elif frame:
                yield feed.stream.job(frame)
            elif feed.error:
                raise feed.error
            else:
                yield feed.stream
            yield from outages

    def close(self) -> None:
        with self._arrived:
            for feed in self._feeds:
                feed.stop()
            self._arrived.notify()
        deadline = perf_counter() + _CLOSING_PATIENCE
        for feed in self._feeds:
            if feed.thread.ident is None:
                feed.stream.source.close()
            elif feed.thread is not threading.current_thread():
                feed.thread.join(max(0, deadline - perf_counter()))

    def _whose_turn(self) -> _Feed | None:
        for feed in [self._turns[0]] if self._is_strict else self._turns:
            if not feed.stream.is_held_up() if feed.frames else feed.is_over:
                return feed
        return None

    def _outages(self) -> list[Outage]:
        now, outages = perf_counter(), []
        for feed in self._turns:
            is_down = feed.stream.source.state == "reconnecting" and feed.taken and not feed.frames
            if is_down and now >= feed.outage_due:
                feed.outage_due = now + _OUTAGE_TICK
                outages.append(Outage(feed.stream))
        return outages

    def _take(self, feed: _Feed) -> Frame | None:
        self._turns.remove(feed)
        if not feed.frames:
            return None
        self._turns.append(feed)
        frame = feed.frames.popleft()
        feed.room.notify()
        feed.taken += 1
        if feed.taken == self._bounds.max_frames:
            frame.is_last = True
            feed.stop()
        return frame

    def _give_up_on_the_dead(self) -> None:
        """A camera that sends nothing would never reach --duration or --max-frames."""
        bounds, turns = self._bounds, self._turns
        is_late = perf_counter() - self._started > (bounds.duration or math.inf)
        are_others_done = (
            bounds.max_frames
            and all(feed.stream.source.is_down for feed in turns)
            and any(feed.taken == bounds.max_frames for feed in self._feeds)
        )
        for feed in turns if is_late or are_others_done else ():
            if feed.stream.source.state != "live" and not feed.frames:
                feed.stop()
