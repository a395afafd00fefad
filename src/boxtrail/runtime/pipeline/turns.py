"""Sources that are read on threads of their own, and take turns at the engine."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter

from boxtrail.runtime.focus.planner import MOST_FRAMES
from boxtrail.runtime.pipeline.detecting import Job
from boxtrail.runtime.pipeline.running_source import RunningSource
from boxtrail.runtime.sources import Frame
from boxtrail.runtime.sources.cameras.camera import Camera

_FRAMES_WAITING = 3  # for each source
_TICK, _OUTAGE_TICK = 0.1, 0.25  # seconds
_CLOSING_PATIENCE = 1.0
_CATCHING_UP = 0.95  # a burst is spread over this share of its own duration, so that any lag shrinks


@dataclass(frozen=True)
class Pause:
    """Comes in place of a source's frames: once at its end, and again and again while it is down."""

    source: str
    is_end: bool


class _Reader:
    """A file waits for room. A live frame waits only until it is due, and then pushes the oldest out."""

    def __init__(self, running: RunningSource, lock: "threading.RLock", arrived: threading.Condition) -> None:
        self.running = running
        # The frames that the detector will skip cost it nothing, so they must not push others out.
        step = MOST_FRAMES if running.options.is_focused else running.options.detect_every or 1
        self._capacity = _FRAMES_WAITING + (step - 1) * running.source.is_live
        self.frames: deque[tuple[Frame, float]] = deque()  # each with when it is due, by perf_counter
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
        self.running.source.interrupt()

    def _run(self) -> None:
        try:
            due, last_time = -math.inf, 0.0
            for frame in self.running.frames():
                patience = None
                if frame.stale_at is not None:
                    due = max(frame.read_at, due + _CATCHING_UP * (frame.time - last_time))
                    due, last_time = min(due, frame.stale_at), frame.time
                    patience = max(0, due - frame.read_at)
                if not self._put(frame, due, patience):
                    break
        except BaseException as error:
            if isinstance(error, Exception) and isinstance(self.running.source, Camera):
                self.running.give_up(error)
            else:
                self.error = error
        with self._arrived:
            self.is_over = True
            self._arrived.notify()
        self.running.source.close()

    def _put(self, frame: Frame, due: float, patience: float | None) -> bool:
        frames = self.frames
        with self.room:
            if not self.room.wait_for(lambda: len(frames) < self._capacity, patience):
                oldest, _ = frames.popleft()
                frames[0][0].dropped += 1 + oldest.dropped
            if not self.is_over:
                frames.append((frame, due))
                self._arrived.notify()
            return not self.is_over


class Turns:
    """The next job is from the source that has waited longest for its turn, among those with a frame.

    Files alone keep strictly to their turns, so that their results always come in the same order.
    """

    def __init__(self, sources: Sequence[RunningSource], is_held_up: Callable[[str], bool]) -> None:
        lock = threading.RLock()  # the garbage collector may close the run on a thread that holds it
        self._arrived = threading.Condition(lock)
        self._readers = [_Reader(each, lock, self._arrived) for each in sources]
        self._turns = deque(self._readers)
        self._is_strict = not any(each.source.is_live for each in sources)
        self._is_held_up = is_held_up
        self._started = math.inf

    def start(self) -> None:
        self._started = perf_counter()
        for reader in self._readers:
            reader.thread.start()

    def items(self) -> Iterator[Job | Pause | None]:
        """None comes while all is quiet, so that no thread waits long."""
        while self._turns:
            with self._arrived:
                reader = self._arrived.wait_for(self._whose_turn, _TICK)
                frame, due = self._take(reader) if reader else (None, 0.0)
                self._give_up_on_the_dead()
                outages = self._outages()
            if reader is None:
                yield None
            elif frame:
                yield from reader.running.jobs.jobs(frame, perf_counter() - due)
            elif reader.error:
                raise reader.error
            else:
                yield Pause(reader.running.name, is_end=True)
            yield from outages

    def close(self) -> None:
        with self._arrived:
            for reader in self._readers:
                reader.stop()
            self._arrived.notify()
        deadline = perf_counter() + _CLOSING_PATIENCE
        for reader in self._readers:
            if reader.thread.ident is None:
                reader.running.source.close()
            elif reader.thread is not threading.current_thread():
                reader.thread.join(max(0, deadline - perf_counter()))

    def _whose_turn(self) -> _Reader | None:
        for reader in [self._turns[0]] if self._is_strict else self._turns:
            if not self._is_held_up(reader.running.name) if reader.frames else reader.is_over:
                return reader
        return None

    def _outages(self) -> list[Pause]:
        now, outages = perf_counter(), []
        for reader in self._turns:
            is_down = reader.running.source.state == "reconnecting" and reader.taken and not reader.frames
            if is_down and now >= reader.outage_due:
                reader.outage_due = now + _OUTAGE_TICK
                outages.append(Pause(reader.running.name, is_end=False))
        return outages

    def _take(self, reader: _Reader) -> tuple[Frame | None, float]:
        self._turns.remove(reader)
        if not reader.frames:
            return None, 0.0
        self._turns.append(reader)
        frame, due = reader.frames.popleft()
        reader.room.notify()
        reader.taken += 1
        if reader.taken == reader.running.options.max_frames:
            frame.is_last = True
            reader.stop()
        return frame, due

    def _give_up_on_the_dead(self) -> None:
        """A camera that sends nothing would never reach --duration or --max-frames."""
        turns, seconds = self._turns, perf_counter() - self._started
        are_others_done = all(reader.running.source.is_down for reader in turns) and any(
            reader.taken == reader.running.options.max_frames for reader in self._readers
        )
        for reader in turns:
            options = reader.running.options
            is_due = seconds > (options.duration or math.inf) or (options.max_frames and are_others_done)
            if is_due and reader.running.source.state != "live" and not reader.frames:
                reader.stop()
