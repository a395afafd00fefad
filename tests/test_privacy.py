"""Nothing reports home: commands run with no opt-out set and no network, and their attempts are counted.

runtime/archive/test_cluster.py does the same for Ray.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import boxtrail
from boxtrail.cli.app import app
from boxtrail.scenes import BUNDLED_MODEL
from boxtrail.scenes.clips import write_clip
from boxtrail.training.dataset import DatasetOptions, GeneratedClips, build_dataset

BRIEFLY = "--scratch --epochs 1 --imgsz 64 --batch 4"
COMMANDS = [
    "doctor",
    "export {weights} --out exported.onnx",
    "track {video} --model {weights} --max-frames 5 --engine openvino --out tracked.mp4",
    "track {video} --model {weights} --max-frames 5 --engine onnxruntime --show",
    "track {video} --model {weights} --max-frames 5 --imgsz 96 --engine torch",
    "track {video} --model {weights} --max-frames 5 --imgsz 96 --precision int8 --resume",
    "demo --frames 5",
    "count {clips}/1/gt/gt.txt --line 128,0,128,256 --out paths.png",
    "eval --source {clips}/1 --model {bundled} --out report.html",
    "eval --data {dataset} --model {bundled}",
    "bench --model {bundled} --max-frames 5 --repeats 1 --seconds 0.1 --out report.html",
    "dataset --generate 3 --frames 1",
    "train {dataset} " + BRIEFLY,
    "study {clips} --model n --lr 0.01 --tracker bytetrack " + BRIEFLY,
]
NO_NETWORK = ["unshare", "--map-root-user", "--net"]
TRACE = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=connect,sendto,sendmsg,sendmmsg"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def paths(tmp_path_factory, coco_weights, data):
    clips, dataset = tmp_path_factory.mktemp("clips"), tmp_path_factory.mktemp("labelled") / "dataset"
    for seed in (1, 2, 3):
        write_clip(clips / str(seed), seed, 2)
    build_dataset(GeneratedClips(4, 1), dataset, DatasetOptions())
    video = data / "video" / "square-256.mp4"
    return {
        "weights": coco_weights,
        "video": video,
        "bundled": BUNDLED_MODEL,
        "clips": clips,
        "dataset": dataset,
    }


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
        environment["PYTHONPATH"] = str(Path(boxtrail.__file__).parents[1])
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


def test_every_command_is_watched():
    assert {command.split()[0] for command in COMMANDS} == {
        command.name for command in app.registered_commands
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_no_connection_is_attempted_and_no_identifier_is_left(attempts, command, paths, home):
    assert attempts("-m", "boxtrail", *(word.format(**paths) for word in command.split())) == []
    font_lists = set(home.glob(".cache/matplotlib/fontlist-*.json"))
    left = [path for path in home.rglob("*") if path.is_file() and path not in font_lists]
    assert [path for path in left if not path.is_relative_to(home / ".cache" / "boxtrail")] == []


def test_vendors_are_imported_only_through_the_one_door():
    vendors = "cuda|huggingface_hub|onnxruntime|onnxslim|openvino|ray|tensorrt|torch|ultralytics"
    direct_import = re.compile(rf"^\s*(import|from) ({vendors})\b", re.MULTILINE)
    sources = Path(boxtrail.__file__).parent.rglob("*.py")
    assert [path for path in sources if direct_import.search(path.read_text())] == []
