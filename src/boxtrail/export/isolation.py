"""Runs work that needs Ultralytics in a subprocess, since importing it changes thread settings."""

import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import QueueHandler
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from boxtrail import vendors
from boxtrail.errors import BoxtrailError

Value = TypeVar("Value")
_PARENT_POLL_SECONDS = 0.2


def require_export_extra(purpose: str) -> None:
    for package in ("ultralytics", "torch", "onnxslim"):
        vendors.require(package, purpose)


def run_isolated(task: Callable[[], Value], purpose: str, *, log: Path | None = None) -> Value:
    """Call `task`, a `partial` of a module's function, in a new process, and return its value.

    It runs in a scratch folder, so give it absolute paths. What it logs under "boxtrail" is logged here; what
    it prints goes to `log`, if given. Any failure is a one-line BoxtrailError. It never outlives the caller.
    """
    vendors.switch_off_reporting()
    with tempfile.TemporaryDirectory(prefix="boxtrail-") as scratch:
        Path(scratch, "task").write_bytes(pickle.dumps((task, purpose)))
        with (log or Path(scratch, "log")).open("ab") as printed:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, scratch, str(os.getpid())],
                env=os.environ | _environment(scratch),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=printed,
            )
        with child:
            try:
                return _await_value(child, purpose)
            finally:
                child.kill()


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


def _serve(scratch: Path, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends this process
    threading.Thread(target=_exit_with_parent, args=(parent, scratch), daemon=True).start()
    channel = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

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
        cause = str(error).strip().partition("\n")[0]
        send(BoxtrailError(f"{purpose} failed: {type(error).__name__}: {cause}"))


def _exit_with_parent(parent: int, scratch: Path) -> None:
    """A parent that is killed outright cannot clean up."""
    while os.name != "posix" or os.getppid() == parent:
        time.sleep(_PARENT_POLL_SECONDS)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), int(sys.argv[2]))
