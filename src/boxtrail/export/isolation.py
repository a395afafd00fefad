"""Running work in a subprocess: Ultralytics changes thread settings on import, and a vendor may crash."""

import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from logging.handlers import QueueHandler
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from boxtrail import vendors
from boxtrail.errors import BoxtrailError

Value = TypeVar("Value")
_POLL_SECONDS = 0.2


def require_export_extra(purpose: str) -> None:
    for package in ("ultralytics", "torch", "onnxslim"):
        vendors.require(package, purpose)


def run_isolated(task: Callable[[], Value], purpose: str, *, log: Path | None = None) -> Value:
    """Call `task`, a `partial` of a module's function, in a new process, and return its value.

    It runs in a scratch folder, so give it absolute paths. What it logs under "boxtrail" is logged here; what
    it prints goes to `log`, if given. Any failure is a one-line BoxtrailError. It never outlives the caller.
    """
    vendors.switch_off_reporting()
    # On Windows, a virus scanner may hold a scratch file, which is no reason to lose the value.
    with tempfile.TemporaryDirectory(prefix="boxtrail-", ignore_cleanup_errors=True) as scratch:
        Path(scratch, "task").write_bytes(pickle.dumps((task, purpose)))
        with (log or Path(os.devnull)).open("ab") as printed:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, scratch],
                env=os.environ | _environment(scratch),
                stdin=subprocess.PIPE,  # the child ends when this closes
                stdout=subprocess.PIPE,
                stderr=printed,
            )
        try:
            return _supervise(child, purpose)
        finally:
            _await_end(child)


def _supervise(child: subprocess.Popen, purpose: str) -> Any:
    """On Windows, Ctrl-C interrupts neither a read nor a wait. So a thread reads, and this one polls."""
    assert child.stdin
    with ThreadPoolExecutor(1) as reader:
        try:
            outcome = reader.submit(_await_value, child, purpose)
            while not outcome.done():
                wait([outcome], _POLL_SECONDS)
            return outcome.result()
        finally:
            child.kill()
            child.stdin.close()


def _await_end(child: subprocess.Popen) -> None:
    """In a virtual environment on Windows, `child` is only a launcher, which the interpreter outlasts.

    The pipe closes when both have ended. Until then, Windows does not let the scratch folder be deleted.
    """
    assert child.stdout
    with child.stdout:
        child.stdout.read()
    child.wait()


def _environment(scratch: str) -> dict[str, str]:
    return {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),  # so that it finds the same modules
        "ULTRALYTICS_SAFE_LOAD": "1",  # a .pt file is a pickle, which could otherwise run any code
        "YOLO_CONFIG_DIR": scratch,  # the user's own settings stay unread and unchanged
    }


def _await_value(child: subprocess.Popen, purpose: str) -> Any:
    assert child.stdout
    with suppress(EOFError, pickle.UnpicklingError):
        while isinstance(message := pickle.load(child.stdout), logging.LogRecord):
            if (logger := logging.getLogger(message.name)).isEnabledFor(message.levelno):
                logger.handle(message)
        if isinstance(message, BoxtrailError):
            raise message
        return message
    status = child.wait()
    ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    raise BoxtrailError(f"{purpose} failed: its process {ending}; it may have run out of memory")


def _serve(scratch: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends this process
    # On Windows, a read that waits on standard input itself can hang the loading of a DLL.
    lifeline = os.dup(sys.stdin.fileno())
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    threading.Thread(target=_exit_with_parent, args=(lifeline, scratch), daemon=True).start()
    channel = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if sys.platform != "win32":  # a forked data loader must not keep the parent waiting for the channel's end
        os.register_at_fork(after_in_child=lambda: os.dup2(sys.stderr.fileno(), channel.fileno()))

    def send(message: Any) -> None:
        sys.stdout.flush()
        channel.write(pickle.dumps(message))
        channel.flush()

    logger = logging.getLogger("boxtrail")
    logger.addHandler(QueueHandler(SimpleNamespace(put_nowait=send)))
    logger.setLevel(logging.INFO)
    task, purpose = pickle.loads((scratch / "task").read_bytes())
    os.chdir(scratch)
    try:
        send(task())
    except BoxtrailError as error:
        send(error)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        send(BoxtrailError(f"{purpose} failed: {type(error).__name__}: {vendors.error_line(error)}"))


def _exit_with_parent(lifeline: int, scratch: Path) -> None:
    """A parent that is killed outright cannot clean up."""
    os.read(lifeline, 1)
    os.chdir(scratch.parent)  # Windows does not delete a current folder
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
