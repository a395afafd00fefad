import csv
import json
import os
import resource
import signal
import subprocess
import sys

import av
import numpy as np
import pytest
import toys

from boxtrail import InputError
from boxtrail.formats.tables import read_boxes
from boxtrail.runtime.options import InputOptions
from boxtrail.runtime.sinks.drawing import colour_of


def decoded(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


def only_error(done):
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: ")
    return line


def test_every_format_at_once(cli, tmp_path, toy_video):
    names = ["=1+1", 'a "b", c']
    model = toys.write_model(tmp_path / "model.onnx", names)
    outputs = ["a.txt", "new/a.CSV", "a.jsonl", "a.mp4"]
    done = cli("track", toy_video, "--model", model, "--json", *(f"--out={name}" for name in outputs))
    summary = json.loads(done.stdout)
    assert (summary["frames"], summary["dropped"], summary["tracks"]) == (50, 0, 2)
    assert (summary["engine"], summary["input_shape"]) == ("openvino", [128, 128])
    assert summary["fps"] == pytest.approx(50 / summary["seconds"])
    assert "not a head count" in done.stderr
    assert not list(tmp_path.rglob("*partial*"))

    mot, table, lines = (read_boxes(tmp_path / name) for name in outputs[:3])
    assert len(mot) > 90
    for other in (table, lines):
        assert (other.frames.tolist(), other.ids.tolist()) == (mot.frames.tolist(), mot.ids.tolist())
        np.testing.assert_allclose(other.xyxy, mot.xyxy, atol=0.011)
        assert other.times[50] == pytest.approx(1.96)
    with (tmp_path / outputs[1]).open(newline="") as file:
        assert {row["class"] for row in csv.DictReader(file)} == {"'=1+1", names[1]}
    assert set(lines.names.values()) == set(names)

    frames = decoded(tmp_path / "a.mp4")
    assert [frame.time for frame in frames] == pytest.approx(np.arange(50) / 25)
    label = frames[-1].to_ndarray(format="bgr24")[20:31, 33:60].reshape(-1, 3).astype(int)
    assert np.abs(label - colour_of(int(table.ids[table.classes == 0][-1]))).max(axis=1).min() < 20


@pytest.mark.parametrize("name", ["variable-rate.mp4", "odd-size.webm", "anamorphic.mp4", "size-change.ts"])
def test_the_annotated_copy_keeps_the_timestamps_and_proportions(cli, tmp_path, data, toy_model, name):
    assert cli("track", data / "awkward" / name, "--model", toy_model, "--out", "a.mp4").returncode == 0
    source, copy = decoded(data / "awkward" / name), decoded(tmp_path / "a.mp4")
    assert [frame.time for frame in copy] == pytest.approx(
        [f.time - source[0].time for f in source], abs=1e-4
    )
    with av.open(tmp_path / "a.mp4") as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, copy[0].format.name) == ("h264", "yuv420p")
        assert copy[0].width * (stream.sample_aspect_ratio or 1) / copy[0].height == pytest.approx(
            4 / 3, abs=0.01
        )


def test_without_out_each_run_gets_a_new_csv(cli, tmp_path, toy_video, toy_model):
    (tmp_path / "toy-tracks.csv").write_text("mine")
    assert "Wrote toy-tracks-2.csv" in cli("track", toy_video, "--model", toy_model).stderr
    assert (tmp_path / "toy-tracks.csv").read_text() == "mine"
    assert read_boxes(tmp_path / "toy-tracks-2.csv").last_frame == 50


def test_replayed_detections_give_the_same_tracks(cli, data, coco_weights):
    command = [
        "track",
        data / "clips/MOT16-11/video.mp4",
        "--max-frames",
        40,
        "--out",
        "-",
        "--model",
        coco_weights,
    ]
    live = cli(*command, "--save-detections", "det.txt")
    assert '"class": "person"' in live.stdout
    assert cli(*command, "--detections", "det.txt").stdout == live.stdout


def test_detections_without_classes_take_the_name_given(cli, tmp_path, toy_video):
    (tmp_path / "det.txt").write_text("".join(f"{frame},-1,5,5,20,40,0.9\n" for frame in range(1, 9)))
    done = cli("track", toy_video, "--detections", "det.txt", "--classes", "person", "--json")
    assert json.loads(done.stdout)["tracks_by_class"] == {"person": 1}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out", "mine.csv"], "--overwrite"),
        (["--out", "clip.mp4", "--overwrite"], "an input"),
        (["--out", "mine.csv/a.csv"], "not a folder"),
        (["--out", "a.xlsx"], "format of a.xlsx"),
        (["--out", "a.csv", "--out", "./a.csv"], "twice"),
        (["--out", "-", "--json"], "standard output"),
        (["--out", "mine.csv", "--overwrite", "--classes", "green"], "unknown class 'green'"),
        (["--out", "mine.csv", "--overwrite", "--model", "clip.mp4"], "clip.mp4"),
        (["--out", "mine.csv", "--overwrite", "--start", "1h"], "--start"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_nothing(cli, tmp_path, toy_video, toy_model, arguments, cause):
    files = {"mine.csv": b"mine", "clip.mp4": toy_video.read_bytes()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    done = cli("track", "clip.mp4", "--model", toy_model, *arguments)
    assert done.returncode == 2
    assert cause in only_error(done)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_a_damaged_file_keeps_its_results_but_replaces_none(cli, tmp_path, data, toy_model):
    (tmp_path / "old.jsonl").write_text("whole")
    outputs = ["--out", "new.jsonl", "--out", "old.jsonl", "--overwrite"]
    done = cli("track", data / "awkward/cut-off-faststart.mp4", "--model", toy_model, *outputs)
    assert done.returncode == 1
    assert "is damaged" in done.stderr.splitlines()[-1]
    assert (tmp_path / "old.jsonl").read_text() == "whole"
    assert all(read_boxes(tmp_path / name).last_frame >= 14 for name in ("new.jsonl", "old.partial.jsonl"))


@pytest.mark.parametrize(("suffix", "room"), [("jsonl", 3000), ("mp4", 40_000)])
def test_a_full_disk(cli, tmp_path, toy_video, toy_model, suffix, room):
    (old := tmp_path / f"a.{suffix}").write_text("whole")
    command = ["track", toy_video, "--model", toy_model, "--out", old.name, "--overwrite"]
    done = cli(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert done.returncode == 1
    assert f"cannot write {old.name}" in only_error(done)
    assert old.read_text() == "whole"
    if suffix == "jsonl":
        assert read_boxes(tmp_path / "a.partial.jsonl").last_frame > 5


@pytest.mark.parametrize(
    ("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_what_was_written_opens_after_a_signal(tmp_path, toy_video, toy_model, stop, code):
    command = [sys.executable, "-m", "boxtrail", "track", "long.h264", "--model", toy_model, "--out=-"]
    bare = toys.write_video(tmp_path / "long.h264", toys.numbered_scenes(50))
    bare.write_bytes(bare.read_bytes() * 100)
    with subprocess.Popen(
        [*command, "--out=a.csv", "--out=a.mp4"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
    ) as process:
        for _ in range(100):
            process.stdout.readline()
        process.send_signal(stop)
        process.stdout.read()
    assert process.returncode == code
    assert sorted(path.name for path in tmp_path.glob("a.*")) == ["a.partial.csv", "a.partial.mp4"]
    assert read_boxes(tmp_path / "a.partial.csv").last_frame >= 99
    with av.open(tmp_path / "a.partial.mp4") as container:
        frames = container.decode(video=0)
        assert [next(frames).time for _ in range(50)] == pytest.approx(np.arange(50) / 25)


def test_an_onnx_model_tracks_without_torch(toy_video, toy_model, tmp_path):
    hidden = "import sys; sys.modules.update(torch=None, ultralytics=None, onnxruntime=None)"
    script = f"{hidden}; from boxtrail.cli import main; main()"
    command = [sys.executable, "-c", script, "track", toy_video, "--model", toy_model, "--json"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["tracks"] == 2


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1.5m", 90), ("1:30", 90), ("1:00:00.5", 3600.5), ("40 ms", 0.04)]
)
def test_times(text, seconds):
    assert InputOptions(start=text).start == seconds


@pytest.mark.parametrize("text", ["", "-1", "1,5", "nan", "1:2:3:4"])
def test_what_is_not_a_time(text):
    with pytest.raises(InputError, match="start must be a time"):
        InputOptions(start=text)


def test_a_warm_start_does_not_import_onnx(cli, toy_video, toy_model):
    words = ["track", toy_video, "--model", toy_model, "--max-frames", "1"]
    cli(*words)
    done = cli(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "openvino" in " ".join(imported) and "onnx" not in imported
