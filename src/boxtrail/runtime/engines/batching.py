"""Many sessions on one device: whatever has been submitted when it is free runs as one batch."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Protocol

import numpy as np

from boxtrail.runtime.engines.base import Session

Unpack = Callable[[np.ndarray], np.ndarray]  # from one frame's part of a lane's output to a new array


class Lane(Protocol):
    """One batch at a time, with buffers of its own.

    It always computes all its rows, so neither its kernels nor a result depend on what else was ready.
    """

    pixels: np.ndarray  # (batch, height, width, 3) uint8 RGB

    def run(self) -> np.ndarray:
        """An output for each row, valid until the next call."""


def share_lanes(lanes: Sequence[Lane], count: int, unpack: Unpack) -> list[Session]:
    if count == len(lanes):
        return [_LoneSession(lane, unpack) for lane in lanes]
    batcher = _Batcher(lanes, unpack)
    return [_SharedSession(batcher, np.zeros_like(lanes[0].pixels[0])) for _ in range(count)]


class _LoneSession:
    def __init__(self, lane: Lane, unpack: Unpack) -> None:
        self._lane, self._unpack = lane, unpack
        self.pixels: np.ndarray = lane.pixels[0]

    def infer(self) -> np.ndarray:
        return self._unpack(self._lane.run()[0])


@dataclass(frozen=True)
class _Request:
    pixels: np.ndarray
    inbox: SimpleQueue["_Batch | np.ndarray | BaseException"]


@dataclass(frozen=True)
class _Batch:
    lane: Lane
    requests: list[_Request]


class _Batcher:
    """It has no thread: the first caller in a batch runs it, and the others wait for their part."""

    def __init__(self, lanes: Sequence[Lane], unpack: Unpack) -> None:
        self._free, self._lane_count, self._size = list(lanes), len(lanes), len(lanes[0].pixels)
        self._unpack = unpack
        self._waiting: deque[_Request] = deque()
        self._lock = threading.Lock()

    def infer(self, pixels: np.ndarray) -> np.ndarray:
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
        while self._free and len(self._waiting) >= (1 if len(self._free) == self._lane_count else self._size):
            requests = [self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))]
            requests[0].inbox.put(_Batch(self._free.pop(), requests))

    def _run(self, batch: _Batch) -> None:
        replies: Sequence[np.ndarray | BaseException]
        try:
            for row, request in enumerate(batch.requests):
                batch.lane.pixels[row] = request.pixels
            replies = [self._unpack(output) for output in batch.lane.run()[: len(batch.requests)]]
        except BaseException as error:
            replies = [error] * len(batch.requests)
        with self._lock:
            self._free.append(batch.lane)
            self._dispatch()
        for row, request in enumerate(batch.requests):
            request.inbox.put(replies[row])


@dataclass
class _SharedSession:
    batcher: _Batcher
    pixels: np.ndarray

    def infer(self) -> np.ndarray:
        return self.batcher.infer(self.pixels)
