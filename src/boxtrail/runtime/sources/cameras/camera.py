"""Frames from a webcam or a network stream, without end. A lost connection is retried."""

import itertools
import logging
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from time import perf_counter

from boxtrail.errors import InputError
from boxtrail.runtime.frames.video_pictures import Orientation, VideoPicture
from boxtrail.runtime.sources.address import CameraAddress
from boxtrail.runtime.sources.base import Frame, Source, wall_clock
from boxtrail.runtime.sources.cameras import heap
from boxtrail.runtime.sources.cameras.connection import CameraHistory, Connection, ReceivedFrame
from boxtrail.runtime.sources.cameras.finished_files import FINISHED
from boxtrail.runtime.sources.cameras.webcam import WebcamMode

logger = logging.getLogger(__name__)

# Seconds from one attempt to the next. An attempt is cheap, but cameras lock accounts after wrong passwords.
_FIRST_RETRY, _SLOWEST_RETRY, _RETRY_AFTER_REFUSAL = 0.125, 1.0, 30.0
_LONGEST_SKIP = 1.0  # seconds, at most, that go to skipping old frames
_MIN_STEP = 1e-3
_DRIFT_CORRECTION = 5.0  # seconds over which a camera's clock is drawn back to ours


class Camera(Source):
    """If the frame size changes, boxes keep the first frame's coordinates, so lines and zones still fit."""

    is_live = True

    def __init__(
        self,
        name: str,
        address: CameraAddress,
        is_alone: bool,
        webcam_size: str | None = None,
        frame_rate: float | None = None,
    ) -> None:
        """`webcam_size` (`1280x720`) and `frame_rate` apply to a webcam. A network camera sets its own."""
        self._mode = WebcamMode.parse(webcam_size, frame_rate) if address.is_webcam else WebcamMode()
        self.name = f"{name} ({address.label})"
        self.state = "connecting"
        self._address, self._is_alone = address, is_alone
        self._stopped = threading.Event()
        self._connection: Connection | None = None
        self._received = self._receive()

    def connect(self) -> bool:
        return self.state != "connecting" or next(self._received, None) is not None

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        # Skip frames that arrived while the model loaded, but not for long: a slow decoder never catches up.
        limit = perf_counter() + _LONGEST_SKIP
        fresh = itertools.dropwhile(lambda item: item[0].is_behind and perf_counter() < limit, self._received)
        timeline, number = None, 0
        previous: Connection | None = None
        for connection, received, picture in fresh:
            skipped = received.skipped if number else 0
            number += 1 + skipped
            timeline = timeline or Timeline(received.arrival)
            if connection is not previous:
                if not (previous and previous.is_renewed):
                    timeline.restart()
                previous = connection
                heap.give_back()  # free the previous connection's memory
            time = timeline.time(received.timestamp, received.arrival, connection.longest_jitter)
            moment = timeline.origin + time if connection.is_hls else received.arrival
            yield Frame(
                number,
                time,
                picture,
                clock=wall_clock(moment),
                stale_at=received.arrival + connection.longest_lag,
                dropped=skipped,
                read_seconds=received.decoding_seconds,
            )

    def interrupt(self) -> None:
        self._stopped.set()
        if connection := self._connection:
            connection.end("it was stopped")

    def close(self) -> None:
        self._received.close()

    def _receive(self) -> Generator[tuple[Connection, ReceivedFrame, VideoPicture], None, None]:
        history, retry, last_fault = CameraHistory(), _FIRST_RETRY, None
        while True:
            started, orientation = perf_counter(), None
            with closing(Connection(self._address, self._mode, history)) as connection:
                self._connection = connection
                if self._stopped.is_set():
                    return
                for received in connection.frames():
                    picture = VideoPicture(received.frame, orientation or Orientation.of(received.frame))
                    if orientation is None:
                        orientation, last_fault = Orientation.of(received.frame), None
                        self._mark_live(connection, picture)
                    yield connection, received, picture
                if self._stopped.is_set():
                    return
                if connection.is_renewed:
                    continue
                self._mark_down(connection, is_new_fault=connection.fault != last_fault)
            last_fault, lasted = connection.fault, perf_counter() - started
            retry = _FIRST_RETRY if lasted > 2 * _SLOWEST_RETRY else min(2 * retry, _SLOWEST_RETRY)
            pause = _RETRY_AFTER_REFUSAL if connection.is_login_refused else retry
            if self._stopped.wait(max(0, pause - lasted)):
                return

    def _mark_live(self, connection: Connection, picture: VideoPicture) -> None:
        if self.state == "connecting":
            self.first = picture
            self.frame_rate, self.pixel_aspect = connection.timing()
        elif self.is_down:
            self.reconnects += 1
        if self.is_down:
            kept = "" if picture.shape == self.shape else "; boxes stay in {1}x{0}".format(*self.shape)
            logger.info("%s is live at %dx%d%s", self.name, *picture.shape[::-1], kept)
        self.state, self.is_down = "live", False

    def _mark_down(self, connection: Connection, is_new_fault: bool) -> None:
        was_down, self.is_down = self.is_down, True
        if self.state != "connecting":
            self.state = "reconnecting"
            if connection.is_only_a_file:
                raise InputError(f"stopped reading {self.name}: {connection.fault}")
        elif connection.fault == FINISHED or (
            not was_down and (self._is_alone or connection.is_login_refused)
        ):
            raise InputError(f"cannot open {self.name}: {connection.fault}")
        if is_new_fault:
            logger.warning("%s is down: %s; trying again", self.name, connection.fault)


class Timeline:
    """Gives each frame a time, in seconds since the first frame.

    Steps come from the camera's timestamps, so network jitter does not reach the tracker. The total follows
    this machine's clock, since a camera's clock may drift, wrap or restart.
    """

    def __init__(self, origin: float) -> None:
        self.origin = origin
        self._time, self._arrival = -_MIN_STEP, origin
        self._timestamp: float | None = None

    def restart(self) -> None:
        self._timestamp = None

    def time(self, timestamp: float | None, arrival: float, slack: float) -> float:
        """`slack` is how far arrivals may stray from the timestamps in a sound stream."""
        step = 0.0 if timestamp is None or self._timestamp is None else timestamp - self._timestamp
        if 0 < step < arrival - self._arrival + slack:
            behind = arrival - self.origin - (self._time + step)
            excess = behind - min(max(behind, -slack), slack)
            self._time += max(step + excess * min(step / _DRIFT_CORRECTION, 1), step / 10)
        else:
            self._time = max(arrival - self.origin, self._time + _MIN_STEP)
        self._timestamp, self._arrival = timestamp, arrival
        return self._time
