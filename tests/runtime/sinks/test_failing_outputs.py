"""An output that fails ends alone, and never in silence."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import av
import pytest
import toys
from camera_rig import wait_until
from recording import Recorder

import boxtrail
from boxtrail.errors import OutputError
from boxtrail.formats.tables import read_boxes
from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.runtime.sinks.text import LineFile
from boxtrail.runtime.sinks.video import VideoSink
from boxtrail.runtime.sources import Frame
from boxtrail.runtime.sources.arrays import ArraySource

LINE = "64,0,64,128"


class Camera(ArraySource):
    """Ten frames to each of its seconds, as fast as they are taken. Every two, an object changes sides."""

    is_live = True

    def __init__(self, length, before=lambda number: None):
        super().__init__([toys.scene()], 10)
        self._length, self._before = length, before

    def frames(self, start=0.0):
        for index in range(self._length):
            self._before(index + 1)
            picture = ArrayPicture(toys.scene((1 + index // 20 % 2, 1, toys.RED)))
            yield Frame(
                index + 1, index / 10, picture, clock=1.8e9 + index / 10, stale_at=time.perf_counter() + 60
            )


def lines_in(path):
    return len(path.read_text().splitlines()) if path.exists() else 0


def test_one_cameras_missing_folder_harms_no_other_and_its_events_wait(tmp_path, toy_model):
    def mend_later(number):
        if number == 100:
            wait_until(
                lambda: lines_in(tmp_path / "good/events.csv") > 3 and len(outputs.outputs.faults) == 2
            )
            (tmp_path / "bad").unlink()

    folder, cameras = tmp_path / "{source}", {"good": Camera(400), "bad": Camera(400, mend_later)}
    outputs = Recorder(
        [folder / "t.jsonl"], events=folder / "events.csv", sources=dict.fromkeys(cameras, True)
    )
    (tmp_path / "bad").write_text("a file where the folder should be")
    run = boxtrail.track(cameras, toy_model, lines=LINE)
    with pytest.raises(OutputError, match=r"cannot write .*bad.t\.jsonl"):
        list(outputs.record(run))
    assert lines_in(tmp_path / "good/t.jsonl") == 400 == read_boxes(tmp_path / "bad/t.jsonl").last_frame
    crossings = sum(run.summary("bad").counts["line1"].values())
    assert lines_in(tmp_path / "bad/events.csv") - 1 == crossings > 5


@pytest.mark.parametrize("is_live", [False, True])
def test_an_encoders_exception_ends_only_its_video(tmp_path, toy_model, monkeypatch, is_live):
    encode = VideoSink._encode
    monkeypatch.setattr(
        VideoSink, "_encode", lambda sink, result: 1 / (not 30 < result.frame < 55) and encode(sink, result)
    )
    source = Camera(200) if is_live else [toys.scene()] * 200
    outputs = Recorder([tmp_path / "t.jsonl", tmp_path / "v.mp4"], sources={"cam": is_live})
    with pytest.raises(OutputError, match=r"cannot write .*v\.mp4: ZeroDivisionError"):
        list(outputs.record(boxtrail.track({"cam": source}, toy_model)))
    assert lines_in(tmp_path / "t.jsonl") == 200
    assert sorted(tmp_path.iterdir()) == sorted(outputs.written)
    lengths = [sum(1 for _ in av.open(path).decode(video=0)) for path in outputs.written[1:]]
    assert lengths == ([30, 140] if is_live else [30])


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("name", ["t.csv", "v.mp4"])
def test_a_folder_that_is_removed_is_a_failure(tmp_path, toy_model, is_live, name):
    outputs = Recorder([tmp_path / "out" / name, tmp_path / "safe.jsonl"], sources={"cam": is_live})
    run = boxtrail.track({"cam": Camera(50) if is_live else [toys.scene()] * 50}, toy_model)
    with pytest.raises(OutputError, match=r"was removed|No such file"):
        for result in outputs.record(run):
            if result.frame == 10:
                wait_until(lambda: len(outputs.written) == 2)
                shutil.rmtree(tmp_path / "out")
    assert all(path.exists() for path in outputs.written)
    assert lines_in(tmp_path / "safe.jsonl") == 50


def test_a_stuck_output_delays_no_other_source(tmp_path, toy_model, toy_video, monkeypatch):
    write, is_free = LineFile.write, threading.Event()
    monkeypatch.setattr(
        LineFile,
        "write",
        lambda file, text: ("/stuck" not in file._file.name or is_free.wait(60)) and write(file, text),
    )
    sources = {"stuck": Camera(300), "stuck-file": toy_video, "other": Camera(300)}
    outputs = Recorder(
        [tmp_path / "{source}.jsonl"],
        sources={name: "file" not in name for name in sources},
    )
    run = boxtrail.track(sources, toy_model)
    for result in outputs.record(run):
        if (result.source, result.frame) == ("other", 300):
            assert run.status("stuck-file").frames < 25  # a file waits, and piles nothing up
            is_free.set()
    assert list(map(lines_in, outputs.written)) == [300, 50, 300]


def test_a_second_live_run_does_not_write_into_the_first_ones_file(tmp_path, toy_model, toy_video):
    def record(source, is_live):
        outputs = Recorder([tmp_path / "t.jsonl"], sources={"cam": is_live}, overwrite=True)
        return outputs.record(boxtrail.track({"cam": source}, toy_model))

    first = record(Camera(30), True)
    next(first)
    wait_until(lambda: lines_in(tmp_path / "t.jsonl"))
    list(record(Camera(20), True))
    with pytest.raises(OutputError, match="in use by another run"):
        list(record(toy_video, False))
    list(first)
    lengths = {path.name: lines_in(path) for path in tmp_path.iterdir()}
    assert lengths == {"t.jsonl": 30, "t-20270115T080000Z.jsonl": 20, "t.partial.jsonl": 50}


def test_a_rerun_replaces_all_the_old_segments_or_none(tmp_path, toy_model, toy_video):
    def record(segment, overwrite):
        outputs = Recorder(
            [tmp_path / "t.jsonl"], sources={"toy": False}, segment=segment, overwrite=overwrite
        )
        return outputs.record(boxtrail.track(toy_video, toy_model))

    def lengths():
        return [lines_in(path) for path in sorted(tmp_path.glob("t-????.jsonl"))]

    (tmp_path / "t-2026.jsonl").write_text("last year's\n")
    list(record(0.4, False))
    with pytest.raises(boxtrail.InputError, match="overwrite"):
        record(1, False)
    cut_short = record(1, True)
    while next(cut_short).frame < 40:
        pass
    cut_short.close()
    assert lengths() == [10] * 5 + [1]
    (tmp_path / "t-0001.jsonl").unlink()
    (tmp_path / "t-0003.jsonl").unlink()
    with pytest.raises(boxtrail.InputError, match=r"t-0002\.jsonl already exists"):
        record(1, False)
    list(record(1, True))
    assert lengths() == [25, 25, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_no_file_is_renamed_while_it_is_open(tmp_path, toy_model, toy_video, monkeypatch):
    """Windows refuses that."""
    replace, renamed = type(tmp_path).replace, []

    def checked(path, target):
        assert str(path) not in [os.path.realpath(each) for each in os.scandir("/proc/self/fd")]
        renamed.append(target)
        return replace(path, target)

    monkeypatch.setattr(type(tmp_path), "replace", checked)
    tables = {"events": tmp_path / "e.csv", "objects": tmp_path / "o.csv"}
    outputs = Recorder([tmp_path / "t.csv", tmp_path / "v.mp4"], segment=1, **tables)
    list(outputs.record(boxtrail.track(toy_video, toy_model, lines=LINE)))
    assert len(renamed) == 8


@pytest.mark.parametrize("how", ["closed pipe", "full disk"])
def test_a_broken_standard_error_costs_only_the_messages(cli, tmp_path, toy_video, toy_model, how):
    reading, writing = os.pipe()
    os.close(reading)
    broken = writing if how == "closed pipe" else os.open("/dev/full", os.O_WRONLY)
    words = ["track", toy_video, "--model", toy_model, "--line=0,0,0,1", "--out=-"]  # the line gets a warning
    done = cli(*words, capture_output=False, stdout=subprocess.PIPE, stderr=broken)
    list(map(os.close, {writing, broken}))
    assert (done.returncode, len(done.stdout.splitlines())) == (1, 50)


def test_a_standard_error_that_was_closed_costs_only_the_messages(cli, tmp_path, toy_video, toy_model):
    done = cli(
        "track",
        toy_video,
        "--model",
        toy_model,
        "--line=0,0,0,1",
        "--out=t.jsonl",
        preexec_fn=lambda: os.close(2),
    )
    assert (done.returncode, lines_in(tmp_path / "t.jsonl")) == (1, 50)


def test_retries_on_a_full_disk_leave_no_empty_videos(tmp_path, toy_model, monkeypatch):
    def fail_when_flushed(sink, frame):
        if sink._last_tick > 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(VideoSink, "_mux", fail_when_flushed)
    outputs = Recorder([tmp_path / "v.mp4"], sources={"cam": True})
    with pytest.raises(OutputError, match="No space left"):
        list(outputs.record(boxtrail.track({"cam": Camera(100)}, toy_model)))
    assert outputs.written == list(tmp_path.iterdir()) == []


def test_a_signal_that_comes_twice_loses_no_rows(tmp_path, toy_video, toy_model):
    """A terminal that is closed sends SIGHUP twice."""
    program = """
import os, signal
from boxtrail.cli import main
from boxtrail.runtime.sinks.outputs import Outputs
write = Outputs.write
def hanging_up(outputs, update):
    if getattr(update, "frame", 5) == 5:
        os.kill(os.getpid(), signal.SIGHUP)
    write(outputs, update)
Outputs.write = hanging_up
main()
"""
    words = ["track", toy_video, "--model", toy_model, "--objects=o.jsonl"]
    assert subprocess.run([sys.executable, "-c", program, *words], cwd=tmp_path).returncode == 130
    assert lines_in(tmp_path / "o.partial.jsonl") == 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["typer", "cv2"])
def test_a_signal_during_an_import_that_swallows_errors_still_stops_it(tmp_path, toy_model, module, stop):
    program = f"""
import os, sys, time
class Swallowing:
    def find_spec(self, name, *rest):
        if name == {module!r}:
            try:
                os.kill(os.getpid(), {int(stop)})
                time.sleep(0.01)
            except BaseException:
                pass
sys.meta_path.insert(0, Swallowing())
from boxtrail.cli import main
main()
"""
    video = toys.write_video(tmp_path / "a.mp4", toys.numbered_scenes(3))
    words = ["track", video, "--model", toy_model, "--realtime", "--frame-rate=0.05"]
    done = subprocess.run(
        [sys.executable, "-c", program, *words], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (130, False)
