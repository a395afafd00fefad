"""Keeping an output that fails, or is slow, from harming the rest of a run."""

import logging
import threading
import time
from collections import deque
from dataclasses import replace
from queue import Queue

from boxtrail.errors import BoxtrailError
from boxtrail.runtime.pipeline.result import Notice, Result, Sink, Update
from boxtrail.runtime.sinks.base import NO_PICTURE
from boxtrail.runtime.sinks.output_file import OutputFile

logger = logging.getLogger(__name__)

_FIRST_RETRY, _SLOWEST_RETRY = 1.0, 30.0  # seconds
_MOST_WAITING = 20_000  # updates, without their pictures: 11 minutes at 30 FPS
_MOST_PIXELS_WAITING = 64 << 20
_FILE_FRAMES_WAITING = 4


class GuardedOutput:
    """A failure ends this output alone. A live one is tried again, and its events and objects wait."""

    def __init__(self, file: OutputFile, faults: list[Exception]) -> None:
        self.has_given_up = False
        self._file, self._faults = file, faults
        self._waiting: deque[Update] = deque(maxlen=_MOST_WAITING)
        self._retry_at, self._pause = 0.0, 0.0

    def write(self, update: Update) -> None:
        if self.has_given_up:
            return
        is_last_chance = isinstance(update, Notice) and not update.is_down
        now = update.clock or time.time()
        if self._pause and self._retry_at - self._pause <= now < self._retry_at and not is_last_chance:
            self._keep(update)
            return
        try:
            while self._waiting:
                self._file.write(self._waiting[0])
                self._waiting.popleft()
            self._file.write(update)
        except Exception as error:  # of any kind: an encoder has its own
            self._fail(error)
            self._keep(update)
            self._pause = min(max(2 * self._pause, _FIRST_RETRY), _SLOWEST_RETRY)
            self._retry_at = now + self._pause
        else:
            if self._pause and isinstance(update, Result) and now > self._retry_at + self._pause:
                logger.info("writing %s again", self._file.written[-1])
                self._pause = 0.0

    def close(self) -> None:
        try:
            self._file.close()
        except Exception as error:
            self._fail(error)

    def _keep(self, update: Update) -> None:
        if self._file.has_rows_in(update):
            self._waiting.append(without_picture(update))

    def _fail(self, error: Exception) -> None:
        file = self._file
        file.abandon()
        self.has_given_up = file.is_standard or not file.is_live
        if not isinstance(error, BoxtrailError | BrokenPipeError):
            name = "standard output" if file.is_standard else file.target
            error = BoxtrailError(f"cannot write {name}: {getattr(error, 'strerror', None) or repr(error)}")
        if not self._pause:  # a retry that fails is no news
            self._faults.append(error)


class OutputThread:
    """Writes on a thread of its own. With `blocks`, the caller waits for it; otherwise a backlog builds up.

    A live backlog first loses its pictures, and then the results that have no events or objects.
    """

    def __init__(self, sink: Sink, file: OutputFile, blocks: bool, faults: list[Exception]) -> None:
        self._sink, self._file, self._faults = sink, file, faults
        self._queue: Queue[Update | None] = Queue(_FILE_FRAMES_WAITING if blocks else 0)
        self._has_lost_pictures = self._has_lost_results = False
        self._thread = threading.Thread(target=self._run, name="boxtrail", daemon=True)

    def is_behind(self) -> bool:
        return self._queue.qsize() > _FILE_FRAMES_WAITING

    def write(self, update: Update) -> None:
        file = self._file
        if file.is_live and isinstance(update, Result):
            backlog = self._queue.qsize()
            if backlog > _MOST_WAITING and not file.has_rows_in(update):
                if not self._has_lost_results:
                    self._faults.append(BoxtrailError(f"{file.target} is stuck, so results were left out"))
                self._has_lost_results = True
                return
            if backlog * update.shape[0] * update.shape[1] > _MOST_PIXELS_WAITING:
                if file.suffix == ".mp4" and not self._has_lost_pictures:
                    logger.warning("%s cannot keep up, so it leaves frames out", file.target)
                self._has_lost_pictures = True
                update = without_picture(update)
        self._put(update)

    def close(self) -> None:
        """Call `join` next. Several can thus close side by side."""
        self._put(None)

    def join(self) -> None:
        self._thread.join()

    def _put(self, update: Update | None) -> None:
        if self._thread.ident is None:
            self._thread.start()
        self._queue.put(update)

    def _run(self) -> None:
        while (update := self._queue.get()) is not None:
            self._sink.write(update)
        self._sink.close()


def without_picture(update: Update) -> Update:
    return replace(update, picture=NO_PICTURE) if isinstance(update, Result) else update
