import _thread
import logging
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from boxtrail import BoxtrailError, InputError
from boxtrail.export.isolation import run_isolated
from boxtrail.names import select_classes


def test_returns_the_value_from_another_process():
    assert run_isolated(os.getpid, "asking") != os.getpid()


def test_printing_goes_to_the_log_and_logging_to_the_caller(tmp_path, capfd, caplog):
    run_isolated(partial(print, "chatter"), "printing", log=tmp_path / "log")
    run_isolated(partial(logging.getLogger("boxtrail.child").warning, "epoch %d", 3), "logging")
    assert (tmp_path / "log").read_text() == "chatter\n"
    assert "chatter" not in capfd.readouterr().out
    assert caplog.messages == ["epoch 3"]


@pytest.mark.parametrize(
    ("task", "kind", "message"),
    [
        (partial(select_classes, "cat", {0: "dog"}), InputError, "^unknown class 'cat'"),
        (partial(int, "x"), BoxtrailError, "^the job failed: ValueError: invalid literal"),
        (partial(signal.raise_signal, signal.SIGKILL), BoxtrailError, "killed by signal 9"),
    ],
)
def test_a_failure_is_one_line(task, kind, message):
    with pytest.raises(kind, match=message) as raised:
        run_isolated(task, "the job")
    assert "\n" not in str(raised.value)


def _is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def _wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_child_and_its_files_end_with_the_caller(tmp_path, ending):
    note, scratch = tmp_path / "child", tmp_path / "tmp"
    scratch.mkdir()
    job = f"import os, time; print(os.getpid(), file=open({str(note)!r}, 'w'), flush=True); time.sleep(600)"
    script = (
        "import functools; from boxtrail.export.isolation import run_isolated;"
        f"run_isolated(functools.partial(exec, {job!r}), 'waiting')"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(scratch)}
    ) as caller:
        _wait_until(lambda: note.exists() and note.read_text())
        child = int(note.read_text())
        assert _is_running(child) and any(scratch.iterdir())
        caller.send_signal(ending)
    _wait_until(lambda: not _is_running(child))
    assert not any(scratch.iterdir())


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    """As in a virtual environment on Windows, the interpreter is a child of the process that was started."""
    script = tmp_path / "python"
    script.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    script.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(script))


_LINGERING = """
import os, threading, time
threading.Thread(target=time.sleep, args=(100,)).start()  # it keeps the process alive
note.write_text(f"{os.getpid()} {os.getcwd()}")
time.sleep(seconds)
note.with_suffix(".finished").touch()
"""


def _assert_all_is_gone(note):
    child, scratch = note.read_text().split(maxsplit=1)
    assert not list(Path("/proc", child).glob("fd/*"))
    assert not Path(scratch).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_child_behind_a_launcher_has_ended_when_the_call_returns(tmp_path, launcher):
    run_isolated(partial(exec, _LINGERING, {"note": tmp_path / "note", "seconds": 0}), "lingering")
    _assert_all_is_gone(tmp_path / "note")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ctrl_c_that_interrupts_no_system_call_stops_the_child(tmp_path, launcher):
    """That is how it arrives on Windows."""
    note = tmp_path / "note"

    def interrupt():
        _wait_until(lambda: note.exists() and note.read_text())
        _thread.interrupt_main()

    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(interrupt)
        run_isolated(partial(exec, _LINGERING, {"note": note, "seconds": 100}), "lingering")
    assert not note.with_suffix(".finished").exists()
    _assert_all_is_gone(note)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_process_that_the_child_forked_is_not_waited_for(tmp_path):
    job = (
        "import os, time\nif not (pid := os.fork()): time.sleep(100), os._exit(0)\nnote.write_text(str(pid))"
    )
    run_isolated(partial(exec, job, {"note": tmp_path / "note"}), "forking")
    forked = int((tmp_path / "note").read_text())
    assert _is_running(forked)
    os.kill(forked, signal.SIGKILL)
