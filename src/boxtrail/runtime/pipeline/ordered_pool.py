"""Work on several items at once, and hand the results over in order."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")

_READER_PATIENCE = 1.0  # seconds; a user's iterable may block for ever


@dataclass
class _Failure:
    error: BaseException


class OrderedPool(Generic[Item, Output]):
    """One thread reads items and each worker has its own. At most `depth` items are under way.

    The threads start when a result is asked for. `pause` ends them and loses nothing. An error is raised
    in its place in the order, after the results that came before it.

    An item for which `needs_worker` is false is its own result. `wake` is called when the threads are to
    end, and should make `items` yield if it is waiting.
    """

    def __init__(
        self,
        items: Iterator[Item],
        workers: Sequence[Callable[[Item], Output]],
        depth: int,
        needs_worker: Callable[[Item], bool] = lambda item: True,
        wake: Callable[[], None] = lambda: None,
    ) -> None:
        self._items, self._workers, self._needs_worker, self._wake = items, workers, needs_worker, wake
        self._reading = threading.Lock()
        # In these two, None only wakes a thread so that it sees the stop.
        self._room: SimpleQueue[bool | None] = SimpleQueue()
        self._jobs: SimpleQueue[tuple[Item, SimpleQueue[Any]] | None] = SimpleQueue()
        self._replies: SimpleQueue[SimpleQueue[Any]] = SimpleQueue()
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        for _ in range(depth):
            self._room.put(True)

    def __iter__(self) -> Iterator[Output]:
        return self

    def __next__(self) -> Output:
        if not self._threads:
            self._start()
        reply = self._replies.get().get()
        self._room.put(True)
        if isinstance(reply, _Failure):
            try:
                raise reply.error
            finally:
                del reply  # the error's traceback holds this frame, and the cycle would keep the source
        return reply

    def pause(self) -> bool:
        """Whether the reader ended too: it cannot while the source blocks."""
        threads, self._threads = self._threads, []
        self._stop.set()
        # Counted first: a worker may take another's wake-up, and end before its own turn here.
        for _ in range(sum(worker.is_alive() for worker in threads[1:])):
            self._jobs.put(None)
        self._room.put(None)
        self._wake()
        for index, thread in enumerate(threads):
            if thread is not threading.current_thread():  # the garbage collector may call from any thread
                thread.join(None if index else _READER_PATIENCE)
        return not self._reading.locked()

    def _start(self) -> None:
        stop = self._stop = threading.Event()
        targets: list[Callable[..., None]] = [self._read]
        for target in targets + [partial(self._work, worker) for worker in self._workers]:
            thread = threading.Thread(target=target, args=(stop,), name="boxtrail", daemon=True)
            thread.start()
            self._threads.append(thread)

    def _read(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if self._room.get() is None:
                continue
            reply: SimpleQueue[Any] = SimpleQueue()
            with self._reading:
                self._replies.put(reply)
                try:
                    if self._needs_worker(item := next(self._items)):
                        self._jobs.put((item, reply))
                    else:
                        reply.put(item)
                except BaseException as error:  # StopIteration too, which ends the consumer's loop
                    reply.put(_Failure(error))
                    return

    def _work(self, worker: Callable[[Item], Output], stop: threading.Event) -> None:
        while not stop.is_set():
            if (job := self._jobs.get()) is None:
                continue
            item, reply = job
            try:
                reply.put(worker(item))
            except BaseException as error:
                reply.put(_Failure(error))
