import gc
import inspect
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import psutil
import pytest
import toys

import boxtrail
from boxtrail import InputError
from boxtrail.runtime.archive.job import ArchiveJob
from boxtrail.runtime.detection import detector
from boxtrail.runtime.options import SourceOptions
from boxtrail.runtime.pipeline.run import Run
from boxtrail.runtime.pipeline.running_source import RunningSource
from boxtrail.runtime.pipeline.tracking import SourceTracker

OUT = "runs/{source}.csv"


@pytest.fixture(autouse=True)
def videos(tmp_path, monkeypatch, toy_video):
    monkeypatch.chdir(tmp_path)
    Path("videos").mkdir()
    for name in "ab":
        shutil.copy(toy_video, f"videos/{name}.mp4")


@pytest.fixture
def run(toy_model):
    def outcomes(videos="videos", out=OUT, **options):
        archive = boxtrail.track_archive(videos, out, **{"model": toy_model, **options})
        return {outcome.name: outcome for outcome in archive}

    return outcomes


@pytest.fixture
def redone(run):
    return lambda **options: [
        name for name, each in run(resume=True, **options).items() if not each.is_reused
    ]


def results():
    return sorted(path.name for path in Path("runs").glob("[!.]*"))


def cut_short(name):
    path = toys.write_video(Path(name), toys.numbered_scenes(50), container_options={"movflags": "faststart"})
    os.truncate(path, path.stat().st_size * 2 // 3)


def test_the_command_skips_bad_videos_and_gives_the_others_what_they_get_alone(cli, toy_model):
    Path("videos/0.mp4").write_text("not a video")
    cut_short("videos/cut.mp4")
    result = cli("track", "videos/*.mp4", "--model", toy_model, "--out", OUT, "--json")
    report = json.loads(result.stdout)
    assert result.returncode == 1 and "0.mp4 is not a readable video" in result.stderr
    assert report["videos"] == {"tracked": 2, "reused": 0, "failed": 2} and not report["complete"]
    assert report["frames"] == 100 + report["sources"]["cut"]["frames"]
    assert results() == ["a.csv", "b.csv", "cut.csv"]
    assert cli("track", "videos/b.mp4", "--model", toy_model, "--out", "alone.csv").returncode == 0
    assert Path("runs/b.csv").read_text() == Path("alone.csv").read_text()


def test_the_command_ends_with_the_counts_even_of_a_video_that_was_already_done(cli, toy_model):
    words = "track", "videos/a.mp4", "--model", toy_model, "--out", OUT, "--line=gate=64,0,64,128", "--resume"
    first, again = (cli(*words).stderr.splitlines() for _ in range(2))
    assert first[-3] == "1 video: 1 tracked, 0 already done, 0 failed" and first[-1].startswith("a, gate: ")
    assert again[-2:] == ["1 video: 0 tracked, 1 already done, 0 failed", first[-1]]


def test_only_a_verbose_command_prints_the_time_of_each_stage(cli, toy_model):
    words = "track", "videos", "--model", toy_model, "--out", OUT, "--overwrite", "--max-frames", "2"
    assert "inference" not in cli(*words).stderr
    assert "inference" in cli(*words, "--verbose").stderr


def test_the_model_is_compiled_once_and_nothing_of_a_video_is_kept(toy_model, monkeypatch, request):
    calls = []

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.append(name) or original(*given))

    count(detector, "load_model")
    count(detector.Detector, "open_sessions")
    for number in range(30):
        os.link("videos/a.mp4", f"videos/{number}.mp4")
    held = []
    gc.disable()  # a full collection can be hundreds of videos away
    request.addfinalizer(gc.enable)
    for index, outcome in enumerate(boxtrail.track_archive("videos", OUT, model=toy_model, max_frames=2)):
        assert not outcome.error
        if index in (2, 31):
            heavy = sum(
                type(each) in (Run, RunningSource, SourceTracker, av.VideoCodecContext, av.VideoFrame)
                for each in gc.get_objects()
            )
            held.append((heavy, psutil.Process().num_fds()))
    assert calls == ["load_model", "open_sessions"]
    assert held[1][0] <= held[0][0] and held[1][1] <= held[0][1]


def test_a_mistake_in_the_options_is_raised_and_not_blamed_on_the_videos(run):
    with pytest.raises(InputError, match="green"):
        run(classes=["green"])


def test_resume_redoes_only_what_changed(run, redone, toy_model):
    first = run()
    assert [each.summary for each in run(resume=True).values()] == [each.summary for each in first.values()]
    assert redone(model=shutil.copy(toy_model, "moved.onnx")) == []
    toys.write_video("videos/b.mp4", toys.numbered_scenes(9))
    shutil.copy("videos/b.mp4", "videos/c.mp4")
    assert redone() == ["b", "c"]
    Path("runs/a.csv").unlink()
    os.truncate("runs/c.csv", 10)
    Path("runs/.boxtrail/b.csv.json").write_text("")
    assert redone() == ["a", "b", "c"]
    assert redone() == []
    assert redone(objects="runs/{source}.jsonl") == ["a", "b", "c"]
    assert redone(conf=0.2) == ["a", "b", "c"]


def test_the_fingerprint_covers_every_option_and_the_content_of_files(toy_model):
    def fingerprint(**options):
        return ArchiveJob.of(SourceOptions(**{"model": toy_model, **options}), []).fingerprint

    changes = {
        **dict.fromkeys(["classes", "imgsz", "engine", "device", "precision", "crop"], "other"),
        **dict.fromkeys(["lines", "zones", "ignore", "anchor", "webcam_size"], "other"),
        **dict.fromkeys(["conf", "nms_iou", "min_score", "margin", "min_duration", "keep_lost"], 0.123),
        **dict.fromkeys(
            ["max_detections", "detect_every", "frame_rate", "start", "duration", "max_frames"], 7
        ),
        "nms": "soft",
        "focus": "off",
        "fill_gaps": True,
        "realtime": True,
    }
    names = inspect.signature(boxtrail.track).parameters.keys()
    assert changes.keys() == names - {"source", "join", "detections", "model", "tracker"}
    prints = [fingerprint(), *(fingerprint(**{name: value}) for name, value in changes.items())]
    for name in ("bytetrack", "botsort"):
        Path("tracker.yaml").write_text(f"tracker_type: {name}")
        prints.append(fingerprint(tracker="tracker.yaml"))
        prints.append(fingerprint(model=toys.write_model("model.onnx", (name, "blue"))))
    assert len(set(prints)) == len(prints)


def test_resume_replaces_nothing_that_is_not_its_own(run):
    run()
    with pytest.raises(InputError, match="pass resume"):
        run()
    shutil.copytree("videos", "others")
    with pytest.raises(InputError, match="holds the results of"):
        run("others", resume=True)
    shutil.copy("videos/a.mp4", "videos/c.mp4")
    Path("runs/c.csv").write_text("mine")
    with pytest.raises(InputError, match="no record"):
        run(resume=True)
    assert Path("runs/c.csv").read_text() == "mine"
    assert not run(resume=True, overwrite=True)["c"].error


def test_resume_keeps_a_result_that_was_edited_unless_told_to_overwrite(run, redone, caplog):
    run()
    made = Path("runs/a.csv").read_text()
    for text, overwrite in (("mine", False), ("mine too", False), ("not wanted", True)):
        Path("runs/a.csv").write_text(text)
        assert redone(overwrite=overwrite) == ["a"]
    kept = {name: Path("runs", name).read_text() for name in results()}
    assert kept == {"a.csv": made, "b.csv": made, "a.csv.bak": "mine", "a.csv-2.bak": "mine too"}
    assert "kept as a.csv.bak" in caplog.text


def test_resume_keeps_the_results_of_a_deleted_video_of_the_same_name(run, redone):
    run()
    monday = Path("runs/a.csv").read_text()
    shutil.rmtree("videos")
    Path("tuesday").mkdir()
    toys.write_video("tuesday/a.mp4", toys.numbered_scenes(9))
    assert redone(videos="tuesday") == ["a"]
    assert Path("runs/a.csv.bak").read_text() == monday != Path("runs/a.csv").read_text()


def test_after_a_failed_attempt_the_old_result_is_still_ours_and_still_old(run, redone, monkeypatch):
    run()
    with monkeypatch.context() as patch:
        patch.setattr(SourceTracker, "flush", lambda tracker: 1 / 0)
        assert run(resume=True, classes="red")["a"].error
    assert results() == ["a.csv", "a.partial.csv", "b.csv", "b.partial.csv"]
    assert redone(classes="red") == ["a", "b"]
    assert results() == ["a.csv", "b.csv"] and "blue" not in Path("runs/a.csv").read_text()


def test_a_file_that_appears_while_its_video_is_tracked_is_not_replaced(run, monkeypatch):
    end = RunningSource.end

    def make_the_file_and_end(source, is_whole):
        if source.name == "a":
            Path("runs/a.csv").touch()
        return end(source, is_whole)

    monkeypatch.setattr(RunningSource, "end", make_the_file_and_end)
    assert "appeared during the run" in (run(resume=True)["a"].error or "")
    assert results() == ["a.csv", "a.partial.csv", "b.csv"] and not Path("runs/a.csv").read_text()


def test_an_archive_that_was_moved_with_its_results_is_still_done(run, redone):
    run()
    Path("videos").rename("moved")
    assert redone(videos="moved") == []


def test_a_damaged_video_is_reported_each_time_and_never_replaces_whole_results(run):
    cut_short("videos/a.mp4")
    run()
    again = run(resume=True)["a"]
    assert again.is_reused and again.error
    whole = Path("runs/b.csv").read_text()
    cut_short("videos/b.mp4")
    for _ in range(2):
        outcomes = run(resume=True, classes="red")
    assert "blue" not in Path("runs/a.csv").read_text()
    assert Path("runs/b.csv").read_text() == whole and outcomes["b"].error
    assert results() == ["a.csv", outcomes["b"].outputs[0].name, "b.csv"]


def test_results_among_the_videos_are_not_taken_for_videos_and_no_video_is_overwritten(run, redone):
    options = {"out": "videos/{source}-boxes.mp4", "max_frames": 3}
    run(**options)
    assert redone(**options) == []
    shutil.copy("videos/a.mp4", "videos/a-2.mp4")
    with pytest.raises(InputError, match="is an input"):
        run(out="videos/{source}-2.mp4", overwrite=True)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_resume_finishes_a_run_that_was_ended(ending, toy_model, run):
    toys.write_video("videos/b.mp4", list(toys.numbered_scenes(50)) * 40, options={"preset": "ultrafast"})
    command = [sys.executable, "-m", "boxtrail", "track", "videos", "--model", toy_model, "--out", OUT]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not Path("runs/.boxtrail/b.csv.json").exists():
            time.sleep(0.002)
        process.send_signal(ending)
    assert process.returncode == (130 if ending == signal.SIGTERM else -ending)
    assert results() == ["a.csv", "b.partial.csv"]
    outcomes = run(resume=True)
    assert outcomes["a"].is_reused and outcomes["b"].summary.frames == 2000
    assert results() == ["a.csv", "b.csv"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "all.csv"}, "{source}"),
        ({"out": "-"}, "{source}"),
        ({"events": "all.csv"}, "{source}"),
        ({"out": "{source}.xyz"}, "format"),
        ({"detections": "det.txt"}, "replays one file"),
        ({"join": True}, "one recording"),
        ({"videos": "0"}, "not cameras"),
    ],
)
def test_refusals(run, options, message):
    with pytest.raises(InputError, match=message):
        run(**options)
