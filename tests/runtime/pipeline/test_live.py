"""Several sources, dropping and clocks, with no server."""

import itertools
import json
import subprocess
import sys
import threading
import time
from dataclasses import replace

import av
import numpy as np
import pytest
import toys
from camera_rig import wait_until
from recording import Recorder
from toys import RED, index_shown, numbered_scenes, scene

import boxtrail
from boxtrail.formats.tables import read_boxes
from boxtrail.runtime.detection.detector import Detector
from boxtrail.runtime.sources import Frame, open_source
from boxtrail.runtime.sources.arrays import ArraySource
from boxtrail.runtime.sources.cameras.camera import Timeline


@pytest.fixture
def slow_engine(monkeypatch):
    decode = Detector.decode
    monkeypatch.setattr(Detector, "decode", lambda *arguments: time.sleep(0.04) or decode(*arguments))


def rows(results):
    return [(r.frame, r.time, r.tracks.ids.tolist(), r.tracks.xyxy.tolist()) for r in results]


def test_files_take_turns_and_each_gets_the_results_that_it_gets_alone(data, coco_weights):
    videos = {"wide": data / "clips/MOT16-11/video.mp4", "square": data / "video/square-256.mp4"}
    run = boxtrail.track(videos, coco_weights, max_frames=12, focus="off")
    together = list(run)
    assert [result.source for result in together] == ["wide", "square"] * 12
    assert (run.summary().frames, run.summary("wide").input_shape) == (24, (160, 256))
    for name, video in videos.items():
        alone = rows(boxtrail.track(video, coco_weights, max_frames=12, focus="off"))
        assert alone[-1][2]
        assert rows(result for result in together if result.source == name) == alone


@pytest.mark.parametrize(
    ("focus", "first"), [("off", ["toy", "toy-2", "toy"]), ("auto", ["toy", "toy", "toy-2"])]
)
def test_closing_a_run_of_several_ends_its_threads(toy_video, toy_model, focus, first):
    before = set(threading.enumerate())
    with boxtrail.track([toy_video, toy_video], toy_model, focus=focus) as run:
        assert [next(run).source for _ in range(3)] == first
    wait_until(lambda: set(threading.enumerate()) <= before)
    assert run.status("toy").state == "ended"


def test_a_slow_engine_drops_the_oldest_frames_and_keeps_up(toy_model, slow_engine):
    started = time.time()
    run = boxtrail.track(list(numbered_scenes(200)), toy_model, frame_rate=100, realtime=True)
    results = list(run)
    numbers = [result.frame for result in results]
    assert [index_shown(result.image) + 1 for result in results] == numbers
    assert numbers[-1] == 200 == run.summary().frames + run.summary().dropped
    assert run.summary().dropped > 100
    assert [result.time for result in results] == pytest.approx([(number - 1) / 100 for number in numbers])
    assert started < results[0].clock < results[-1].clock < time.time()
    assert results[-1].clock - results[0].clock == pytest.approx(results[-1].time - results[0].time, abs=0.2)


def test_max_frames_counts_results_not_drops(toy_model, slow_engine):
    assert (
        len(list(boxtrail.track([scene()] * 9000, toy_model, frame_rate=300, realtime=True, max_frames=9)))
        == 9
    )


class Scripted(ArraySource):
    """A live source whose frames come all at once, with these times."""

    is_live = True

    def __init__(self, times):
        super().__init__([scene((1, 1, RED))], 25)
        self._times = times

    def frames(self, start=0.0):
        for number, moment in enumerate(self._times, 1):
            yield Frame(number, moment, self.first, clock=1.8e9 + moment, stale_at=time.perf_counter() + 60)


def test_a_burst_loses_nothing_if_the_engine_keeps_up_on_average(toy_model, slow_engine):
    assert [result.frame for result in boxtrail.track(Scripted(range(15)), toy_model)] == [*range(1, 16)]


def test_a_fast_source_cannot_crowd_out_a_slower_one(toy_model, slow_engine):
    sources = {"fast": Scripted(np.arange(1e5) / 1000), "slow": Scripted(range(1000))}
    with boxtrail.track(sources, toy_model) as run:
        names = itertools.dropwhile(lambda name: name == "fast", (result.source for result in run))
        assert list(itertools.islice(names, 20)).count("slow") >= 9


def test_a_tracker_that_counts_frames_still_forgets_over_an_outage(toy_model, tmp_path):
    (settings := tmp_path / "tracker.yaml").write_text("tracker_type: bytetrack\ntrack_buffer: 30\n")
    results = list(boxtrail.track(Scripted([0, 0.5, 1, 600, 600.5, 601]), toy_model, tracker=settings))
    assert [results[index].tracks.ids.tolist() for index in (2, 5)] == [[1], [2]]


def test_a_recording_lasts_through_an_outage_and_rolls_over_after_a_long_one(toy_model, tmp_path):
    outputs = Recorder([tmp_path / "a.mp4"], sources={"cam": True})
    list(outputs.record(boxtrail.track({"cam": Scripted([0, 1, 2, 300, 90_000, 90_001])}, toy_model)))
    assert [path.name for path in outputs.written] == ["a.mp4", "a-20270116T090000Z.mp4"]
    for path, times in zip(outputs.written, ([0, 1, 2, 300], [0, 1]), strict=True):
        with av.open(path) as container:
            assert container.duration / av.time_base == pytest.approx(times[-1] + 0.04)
            assert [frame.time for frame in container.decode(video=0)] == times


def times_of(stamps, arrivals):
    timeline = Timeline(arrivals[0])
    return np.array(
        [timeline.time(stamp, arrival, 1.0) for stamp, arrival in zip(stamps, arrivals, strict=True)]
    )


def test_network_jitter_does_not_reach_the_time_steps():
    true = np.arange(500) / 25
    arrivals = np.maximum.accumulate(true + np.random.default_rng(0).uniform(0, 0.3, 500))
    np.testing.assert_allclose(times_of(true + 77, arrivals), true, atol=1e-9)


@pytest.mark.parametrize(
    "clock",
    [
        lambda true: true % 95_443.7,  # MPEG-TS wraps
        lambda true: true * 1.001,
        lambda true: true * 0.8,
        lambda true: true * 1.2,
        lambda true: true + 1e4 * (true > 5e4),
        lambda true: true * 0,
        lambda true: [None] * len(true),
    ],
)
def test_time_rises_and_keeps_to_our_clock_for_days_whatever_the_camera_says(clock):
    true = np.arange(0, 100_000, 2.0)
    times = times_of(list(clock(true)), true.tolist())
    assert np.abs(times - true).max() < 3
    assert 0 < np.diff(times).min() <= np.diff(times).max() < 3


def test_each_source_has_its_own_outputs(cli, tmp_path, toy_video, toy_model):
    short = toys.write_video(tmp_path / "short.mp4", numbered_scenes(7))
    command = ["track", f"..={toy_video}", short, "--model", toy_model]
    assert "{source}" in cli(*command, "--out=a.csv").stderr
    summary = json.loads(cli(*command, "--out=runs/{source}/a.jsonl", "--objects=all.csv", "--json").stdout)
    assert summary["outputs"] == ["runs/_./a.jsonl", "runs/short/a.jsonl", "all.csv"]
    assert [read_boxes(tmp_path / name).last_frame for name in summary["outputs"][:2]] == [50, 7]
    assert (summary["frames"], summary["sources"]["short"]["frames"]) == (57, 7)
    assert len((tmp_path / "all.csv").read_text().splitlines()) == 1 + 4


def test_a_file_in_segments(toy_video, toy_model, tmp_path):
    outputs = Recorder([tmp_path / "a.csv"], objects=tmp_path / "o.csv", segment=0.8)
    list(outputs.record(boxtrail.track(toy_video, toy_model)))
    assert sorted(tmp_path.iterdir()) == [tmp_path / f"{stem}-000{n}.csv" for stem in "ao" for n in (1, 2, 3)]
    assert [read_boxes(path).last_frame for path in outputs.written[:3]] == [20, 40, 50]
    assert [len(path.read_text().splitlines()) for path in outputs.written[3:]] == [1, 1, 3]


def test_live_segments_are_named_by_their_start(toy_model, tmp_path):
    outputs = Recorder([tmp_path / "{source}.jsonl"], sources={"cam": True}, segment=60)
    list(outputs.record(boxtrail.track({"cam": Scripted([0, 59, 60, 200, 239, 240])}, toy_model)))
    lengths = {path.name: len(path.read_text().splitlines()) for path in tmp_path.iterdir()}
    starts = {"080000": 2, "080100": 1, "080320": 2, "080400": 1}
    assert lengths == {f"cam-20270115T{start}Z.jsonl": count for start, count in starts.items()}


@pytest.mark.parametrize(("overwrite", "name"), [(False, "a-20270115T080000Z.csv"), (True, "a.csv")])
def test_a_live_output_has_its_final_name_at_once_and_spares_an_old_one(toy_model, tmp_path, overwrite, name):
    (old := tmp_path / "a.csv").write_text("old")
    outputs = Recorder([old], sources={"cam": True}, overwrite=overwrite)
    for _ in outputs.record(boxtrail.track({"cam": Scripted([0, 1, 2])}, toy_model)):
        wait_until(lambda: outputs.written and ",clock\n" in (tmp_path / name).read_text())
    assert (old.read_text() == "old") != overwrite
    assert (tmp_path / name).read_text().endswith(",1800000002.000\n")
    assert read_boxes(tmp_path / name).last_frame == 3


def test_other_commands_do_not_repeat_a_url():
    with pytest.raises(boxtrail.InputError, match=r"not a URL$"):
        open_source("rtsp://me:secret@127.0.0.1/live")


def test_frames_that_the_detector_skips_push_no_others_out(toy_model, monkeypatch):
    is_read, is_asked = threading.Event(), threading.Event()

    class Prompt(Scripted):
        def frames(self, start=0.0):
            for frame in super().frames():
                yield replace(frame, stale_at=0)
                is_asked.wait(60)
            is_read.set()

    run = boxtrail.track(Prompt(np.arange(11) / 25), toy_model, detect_every=10)
    decode = Detector.decode
    monkeypatch.setattr(
        Detector, "decode", lambda *given: is_asked.set() or (is_read.wait(60) and decode(*given))
    )
    assert [result.frame for result in run] == [*range(1, 12)]


def test_a_camera_that_the_model_cannot_be_set_up_for_does_not_stop_the_others(
    toy_video, toy_model, monkeypatch
):
    late, for_footage = Scripted([0]), Detector.for_footage
    late.state = "connecting"

    def fail_for_one(detector, footage, letterbox):
        if footage.first is late.first:
            raise boxtrail.BoxtrailError("int8 disagrees")
        return for_footage(detector, footage, letterbox)

    monkeypatch.setattr(Detector, "for_footage", fail_for_one)
    frames = []
    with pytest.raises(boxtrail.BoxtrailError, match="disagrees"):
        frames.extend(boxtrail.track({"late": late, "file": toy_video}, toy_model))
    assert len(frames) == 50


def test_a_shared_file_rolls_over_by_the_clock(toy_model, tmp_path):
    class Late(Scripted):
        """It connects when the other has died, after an hour."""

        def frames(self, start=0.0):
            wait_until(lambda: run.status("early").state == "ended")
            return (replace(frame, clock=frame.clock + 3600) for frame in super().frames())

    run = boxtrail.track({"early": Scripted([0, 3599]), "late": Late([1, 61])}, toy_model)
    sources = dict.fromkeys(run.sources, True)
    outputs = Recorder([tmp_path / "{source}.txt"], objects=tmp_path / "all.csv", sources=sources, segment=60)
    list(outputs.record(run))
    starts = ["080000", "085959", "090001", "090101"]
    assert sorted(path.stem for path in tmp_path.glob("all*")) == [f"all-20270115T{at}Z" for at in starts]


def test_stopping_does_not_wait_for_the_kernels_to_compile(toy_video, toy_model, tmp_path):
    program = """
import os, signal, threading
from boxtrail import cli
from boxtrail.runtime.pipeline import starting
starting.Tracker = lambda settings: (os.kill(os.getpid(), signal.SIGTERM), threading.Event().wait())
cli.main()
"""
    command = [sys.executable, "-c", program, "track", toy_video, "--model", toy_model]
    assert subprocess.run(command, cwd=tmp_path, timeout=120).returncode == 130
