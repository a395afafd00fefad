"""Many sessions on one device: whatever has been submitted when it is free runs as one batch."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Protocol

import numpy as np

from boxtrail.runtime.engines.base import Outputs, Session

Unpack = Callable[[Sequence[np.ndarray]], Outputs]  # copies one frame's rows out of a runner's buffers


class BatchRunner(Protocol):
    """Runs one batch at a time, in buffers of its own.

    It always computes the full batch, so a frame's result does not depend on how many others were ready.
    """

    pixels: np.ndarray  # (batch, height, width, 3) uint8 RGB

    def run(self) -> Sequence[np.ndarray]:
        """The outputs, each with a row for every frame. They are valid until the next call."""


def share_runners(runners: Sequence[BatchRunner], count: int, unpack: Unpack) -> list[Session]:
    """`count` sessions whose frames run on these runners."""
    if count == len(runners):
        return [_LoneSession(runner, unpack) for runner in runners]
    batcher = _Batcher(runners, unpack)
    return [_SharedSession(batcher, np.zeros_like(runners[0].pixels[0])) for _ in range(count)]


class _LoneSession:
    def __init__(self, runner: BatchRunner, unpack: Unpack) -> None:
        self._runner, self._unpack = runner, unpack
        self.pixels: np.ndarray = runner.pixels[0]

    def infer(self) -> Outputs:
        return self._unpack([output[0] for output in self._runner.run()])


@dataclass(frozen=True)
class _Request:
    pixels: np.ndarray
    inbox: SimpleQueue["_Batch | Outputs | BaseException"]


@dataclass(frozen=True)
class _Batch:
    runner: BatchRunner
    requests: list[_Request]


class _Batcher:
    """It has no thread: the first caller in a batch runs it, and the others wait for their part."""

    def __init__(self, runners: Sequence[BatchRunner], unpack: Unpack) -> None:
        self._free, self._runner_count, self._size = list(runners), len(runners), len(runners[0].pixels)
        self._unpack = unpack
        self._waiting: deque[_Request] = deque()
        self._lock = threading.Lock()

    def infer(self, pixels: np.ndarray) -> Outputs:
        request = _Request(pixels, SimpleQueue())
        with self._lock:
            self._waiting.append(request)
            self._dispatch()
        while isinstance(reply := request.inbox.get(), _Batch):
            self._run(reply)
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def _dispatch(self) -> None:
        """An idle device takes any frames. A busy one takes only a full batch, whose upload it overlaps."""
        while self._free and len(self._waiting) >= (
            1 if len(self._free) == self._runner_count else self._size
        ):
            requests = [self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))]
            requests[0].inbox.put(_Batch(self._free.pop(), requests))

    def _run(self, batch: _Batch) -> None:
        replies: Sequence[Outputs | BaseException]
        try:
            for row, request in enumerate(batch.requests):
                batch.runner.pixels[row] = request.pixels
            outputs, rows = batch.runner.run(), range(len(batch.requests))
            replies = [self._unpack([output[row] for output in outputs]) for row in rows]
        except BaseException as error:
            replies = [error] * len(batch.requests)
        with self._lock:
            self._free.append(batch.runner)
            self._dispatch()
        for row, request in enumerate(batch.requests):
            request.inbox.put(replies[row])


@dataclass
class _SharedSession:
    batcher: _Batcher
    pixels: np.ndarray

    def infer(self) -> Outputs:
        return self.batcher.infer(self.pixels)
