import json
import re
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import ray_rig
import toys

import boxtrail
from boxtrail.runtime.archive.cluster import worker_needs

PATIENCE = 180
TRACE = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=connect,sendto,sendmsg,sendmmsg"]
OPTIONS = {"tracker": "tracker.yaml", "lines": ["b:gate=64,0,64,128"]}


@pytest.fixture(scope="module")
def home():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def cluster(unavailable, home):
    if not (ray_rig.can_run() and shutil.which("strace")):
        unavailable("needs strace, iproute2 and network namespaces")
    with ray_rig.two_nodes(home, [*TRACE, f"--output={home}/nodes.trace"]) as nodes:
        yield nodes


def kill_the_writer_of(cluster, folder, name, command):
    deadline = time.monotonic() + PATIENCE
    while command.poll() is None and time.monotonic() < deadline:
        partial = folder / f"{name}.partial.csv"
        if partial.exists() and partial.stat().st_size > 2000:
            for process in cluster.processes():
                with suppress(psutil.Error):
                    if str(partial) in [file.path for file in process.open_files()]:
                        process.kill()
                        return True
        time.sleep(0.01)
    return False


@pytest.fixture(scope="module")
def remote(cluster, home, toy_model, toy_video):
    """One run, traced, in which the worker of the long video is killed."""
    folder = home / "work"
    (folder / "videos").mkdir(parents=True)
    toys.write_video(
        folder / "videos/a.mp4", list(toys.numbered_scenes(50)) * 60, options={"preset": "ultrafast"}
    )
    for name in "bcd":
        shutil.copy(toy_video, folder / f"videos/{name}.mp4")
    (folder / "videos/bad.mp4").write_text("not a video")
    # Relative paths mean nothing in a worker's folder, so these two have to travel.
    shutil.copy(toy_model, folder / "toy.onnx")
    (folder / "tracker.yaml").write_text("tracker_type: bytetrack\n")
    command = cluster.start(
        *TRACE,
        f"--output={home}/driver.trace",
        *(sys.executable, "-m", "boxtrail", "track", "videos", "--model=toy.onnx", "--tracker=tracker.yaml"),
        *("--line", *OPTIONS["lines"], "--out=remote/{source}.csv", "--json", "--cluster", cluster.address),
        cwd=folder,
    )
    was_killed = kill_the_writer_of(cluster, folder / "remote", "a", command)
    listeners = cluster.start("ss", "--listening", "--numeric", "--tcp", "--udp", "--no-header", cwd=folder)
    output, errors = command.communicate(timeout=PATIENCE)
    assert was_killed and command.returncode == 1, errors
    return folder, json.loads(output), listeners.communicate()[0]


def test_results_equal_the_local_runs_although_a_worker_was_killed(remote, monkeypatch):
    folder, report, _ = remote
    monkeypatch.chdir(folder)
    local = list(boxtrail.track_archive("videos", "local/{source}.csv", model="toy.onnx", **OPTIONS))

    def contents(name):
        return {path.name: path.read_text() for path in (folder / name).glob("*.csv")}

    assert sorted(contents("remote")) == ["a.csv", "b.csv", "c.csv", "d.csv"]
    assert contents("remote") == contents("local")
    assert report["videos"] == {"tracked": 4, "reused": 0, "failed": 1}
    assert "not a readable video" in report["sources"]["bad"]["error"]
    assert report["frames"] == sum(outcome.summary.frames for outcome in local if outcome.summary) == 3150
    assert [name for name, source in report["sources"].items() if source.get("counts")] == ["b"]


def test_a_local_run_resumes_from_the_clusters_results(remote, monkeypatch):
    monkeypatch.chdir(remote[0])
    again = boxtrail.track_archive("videos", "remote/{source}.csv", model="toy.onnx", resume=True, **OPTIONS)
    assert [outcome.name for outcome in again if not outcome.is_reused] == ["bad"]


def test_nothing_listens_or_calls_beyond_loopback(remote, home):
    listeners = [line.split()[4].rpartition(":")[0] for line in remote[2].splitlines()]
    assert set(listeners) <= {"127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"} and listeners
    for name in ("driver", "nodes"):
        calls = [line for line in (home / f"{name}.trace").read_text().splitlines() if "AF_INET" in line]
        hosts = {re.search(r'(?:inet_addr\(|AF_INET6, )"(.+?)"', line)[1] for line in calls}
        assert hosts and hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        assert [line for line in calls if "htons(53)" in line] == []


def test_a_mistake_in_the_options_ends_the_run_with_its_own_message(cluster, remote):
    words = ["videos", "--model=toy.onnx", "--classes=green", "--cluster", cluster.address]
    command = cluster.start(sys.executable, "-m", "boxtrail", "track", *words, cwd=remote[0])
    errors = command.communicate(timeout=PATIENCE)[1]
    assert command.returncode == 2 and "green" in errors.splitlines()[-1] and "Traceback" not in errors


def test_a_worker_that_the_command_started_names_options_by_their_flags(cluster, remote):
    words = ["videos/b.mp4", "--model=toy.onnx", "--start=1h", "--cluster", cluster.address]
    command = cluster.start(sys.executable, "-m", "boxtrail", "track", *words, cwd=remote[0])
    assert "no frame to track from --start" in command.communicate(timeout=PATIENCE)[1]


@pytest.mark.parametrize(
    ("nodes", "on_gpu", "needs"),
    [
        ([{"CPU": 8, "GPU": 1}], False, {"num_cpus": 1, "num_gpus": 0}),
        ([{"CPU": 2}, {"CPU": 16, "GPU": 1}, {"CPU": 32, "GPU": 4}], True, {"num_cpus": 8, "num_gpus": 1}),
    ],
)
def test_a_worker_declares_what_it_needs(nodes, on_gpu, needs):
    assert worker_needs(nodes, on_gpu) == needs


def test_a_cluster_with_no_gpu_is_refused_rather_than_waited_for():
    with pytest.raises(boxtrail.InputError, match="has a GPU"):
        worker_needs([{"CPU": 4}], on_gpu=True)


@pytest.mark.parametrize("address", ["local", "", "127.0.0.1", "127.0.0.1:99999"])
def test_only_a_running_cluster_is_joined(address, toy_video, toy_model, tmp_path):
    with pytest.raises(boxtrail.InputError, match="HOST:PORT"):
        list(boxtrail.track_archive(toy_video, tmp_path / "a.csv", model=toy_model, cluster=address))
