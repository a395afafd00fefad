"""Nothing reports home: commands run with no opt-out set and no network, and their attempts are counted."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import boxtrail

COMMANDS = [
    "doctor",
    "export {weights} --out exported.onnx",
    "track {video} --model {weights} --max-frames 5 --engine openvino --out tracked.mp4",
    "track {video} --model {weights} --max-frames 5 --engine onnxruntime",
    "demo --frames 5",
]
NO_NETWORK = ["unshare", "--map-root-user", "--net"]
TRACE = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=connect,sendto,sendmsg,sendmmsg"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def attempts(unavailable, home, tmp_path):
    """Runs Python with these arguments, and gives each call that addressed an IP host."""
    if not (shutil.which("strace") and shutil.which("unshare")):
        unavailable("needs strace and unshare")
    if subprocess.run([*NO_NETWORK, *TRACE, "true"], capture_output=True).returncode:
        unavailable("cannot trace a process in a network namespace")

    def run(*arguments):
        # Built from nothing, since CI=true alone silences some vendors.
        environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
        command = [*NO_NETWORK, *TRACE, "--output=trace", sys.executable, *arguments]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return [line for line in (tmp_path / "trace").read_text().splitlines() if "AF_INET" in line]

    return run


def test_an_attempt_by_a_subprocess_is_counted(attempts):
    attempt = "import socket; socket.socket().connect_ex(('127.0.0.1', 9))"
    assert (
        len(attempts("-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {attempt!r}])"))
        == 1
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_no_connection_is_attempted_and_no_identifier_is_left(attempts, command, coco_weights, data, home):
    paths = {"weights": coco_weights, "video": data / "video" / "square-256.mp4"}
    assert attempts("-m", "boxtrail", *(word.format(**paths) for word in command.split())) == []
    left = [path for path in home.rglob("*") if path.is_file()]
    assert [path for path in left if not path.is_relative_to(home / ".cache" / "boxtrail")] == []


def test_vendors_are_imported_only_through_the_one_door():
    vendors = "cuda|huggingface_hub|onnxruntime|onnxslim|openvino|ray|tensorrt|torch|ultralytics"
    direct_import = re.compile(rf"^\s*(import|from) ({vendors})\b", re.MULTILINE)
    sources = Path(boxtrail.__file__).parent.rglob("*.py")
    assert [path for path in sources if direct_import.search(path.read_text())] == []
