import logging
import os
import signal
import subprocess
import sys
import time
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
