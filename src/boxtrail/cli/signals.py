"""Ctrl-C, SIGTERM and SIGHUP all end a command with KeyboardInterrupt, at a moment when that is safe."""

import math
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_RETRY_AFTER = 0.05  # seconds
_ECHO = 1.0  # seconds; a closing terminal, or a wrapper such as `timeout`, sends its signal twice
_listeners: list[Callable[[], None]] = []
_passed_on_at = -math.inf


def install() -> None:
    signal.signal(signal.SIGTERM, _on_signal)
    for name in ("SIGINT", "SIGHUP"):  # a background job ignores the first, and nohup the second
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _on_signal)
    sys.unraisablehook = _on_unraisable


def uninstall() -> None:
    """For the end of a command: a traceback from the interpreter's shutdown would help nobody."""
    for number in signal.valid_signals():
        if signal.getsignal(number) is _on_signal:
            signal.signal(
                number, signal.SIG_IGN if time.monotonic() - _passed_on_at < _ECHO else signal.SIG_DFL
            )


@contextmanager
def first_sent_to(listener: Callable[[], None]) -> Iterator[None]:
    """The listener then decides when to raise. A later signal does not wait for it."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.clear()


def _on_signal(number: int, frame: FrameType | None) -> None:
    global _passed_on_at
    if time.monotonic() - _passed_on_at < _ECHO:
        return
    # Libraries catch errors while they load, or turn them into others.
    if any(caller.f_code.co_name == "_find_and_load" for caller, _ in traceback.walk_stack(frame)):
        _send_again()
    elif _listeners:
        _passed_on_at = time.monotonic()
        _listeners.pop()()
    else:
        raise KeyboardInterrupt


def _on_unraisable(unraisable: Any) -> None:
    """Python discards what is raised in a finaliser, or in a callback from C."""
    if unraisable.exc_type is KeyboardInterrupt:
        _send_again()
    else:
        sys.__unraisablehook__(unraisable)


def _send_again() -> None:
    timer = threading.Timer(_RETRY_AFTER, _signal_main_thread)
    timer.daemon = True
    timer.start()


def _signal_main_thread() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)
    else:  # only a signal to that very thread ends its wait for a lock
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
