import csv
import json
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from boxtrail.errors import BoxtrailError, InputError
from boxtrail.eval.setups import combinations
from boxtrail.eval.speed import bench
from boxtrail.eval.speed.bench import official_models, run_bench
from boxtrail.eval.speed.report import best_row
from boxtrail.eval.speed.timing import LoopedSource, TimedClip, TimingBudget

BRIEF = ["--seconds", 0.05, "--repeats", 2]
DETECTOR = {"device": "cpu", "classes": None}


@pytest.fixture
def clip(data):
    return data / "clips" / "TUD-Stadtmitte"


def test_a_short_clip_loops_with_rising_numbers_and_times(clip):
    with closing(LoopedSource(TimedClip(clip / "video.mp4", max_frames=3))) as source:
        frames = list(islice(source.frames(), 7))
        images = [frame.picture.bgr(source.shape) for frame in frames]
    assert [frame.number for frame in frames] == list(range(1, 8))
    np.testing.assert_allclose([frame.time for frame in frames], np.arange(7) / source.frame_rate, atol=1e-6)
    assert [np.array_equal(image, images[0]) for image in images] == [True, False, False] * 2 + [True]


def test_rows_have_timings_and_the_accuracy_that_eval_gives(cli, clip, coco_weights, tmp_path):
    shared = ["--source", clip / "video.mp4", "--gt", clip / "gt" / "gt.txt", "--model", coco_weights]
    shared += ["--classes", "person", "--imgsz", 64, "--imgsz", 192, "--json"]
    outputs = ["--out", "rows.csv", "--out", "page.html"]
    done = cli("bench", *shared, *BRIEF, "--max-frames", 20, "--target-fps", 0.01, *outputs)
    assert done.returncode == 0, done.stderr
    report, scored = json.loads(done.stdout), json.loads(cli("eval", *shared, "--frames", 20).stdout)
    assert [row["hota"] for row in report["rows"]] == [row["hota"] for row in scored["rows"]]
    assert report["best"]["input_shape"] == [160, 192]
    assert report["hardware"]["cores"] >= 1
    for row in report["rows"]:
        assert len(row["fps_repeats"]) == 2
        assert 0 < row["fps_min"] <= row["fps"] <= row["fps_max"]
        assert 0 < row["latency_p50_ms"] <= row["latency_p95_ms"] <= row["latency_p99_ms"]
        assert min(row["engine_fps"], row["startup_seconds"], *row["stage_ms"].values()) > 0
    with (tmp_path / "rows.csv").open() as file:
        assert [float(row["fps"]) for row in csv.DictReader(file)] == [row["fps"] for row in report["rows"]]
    assert "Speed against accuracy" in (tmp_path / "page.html").read_text()


def test_an_untrained_size_on_the_generated_clip_is_marked(cli):
    options = ["--sizes", "n", "--untrained", "--imgsz", 64, "--classes", "person,car"]
    done = cli("bench", *options, *BRIEF, "--target-fps", 1e9)
    assert done.returncode == 0, done.stderr
    heading, row, *_ = done.stdout.splitlines()
    assert row.split()[:3] == ["yolov8n", "untrained", "64x64"]
    assert "HOTA" not in heading
    assert "No row holds" in done.stdout


def run_untimed(monkeypatch, clip, model, timer, engines=None, precisions=None, sizes=("64",)):
    monkeypatch.setattr(bench, "_time", timer)
    grid = combinations(
        model=[model], imgsz=sizes, engine=engines, precision=precisions, tracker=["bytetrack"], **DETECTOR
    )
    return run_bench(grid, clip, None, 3, TimingBudget(1, 0.01))


def test_max_frames_may_be_more_than_the_clip_has(monkeypatch, tmp_path, toy_model, toy_video):
    monkeypatch.setattr(bench, "_time", lambda *_: {"fps": 1})
    (tmp_path / "gt.txt").write_text("".join(f"{frame},1,32,32,32,32\n" for frame in range(1, 51)))
    grid = combinations(model=[toy_model], device="cpu", classes=["red"])
    (row,) = run_bench(grid, toy_video, tmp_path / "gt.txt", 1000, TimingBudget(1, 0.01)).rows
    assert row["idf1"] > 95


def test_a_row_finds_relative_paths_from_its_own_process(monkeypatch, tmp_path, toy_model, toy_video):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").symlink_to(toy_model)
    Path("clip.mp4").symlink_to(toy_video)
    (row,) = run_bench(
        combinations(model=["model.onnx"], **DETECTOR), Path("clip.mp4"), None, 3, TimingBudget(1, 0.01)
    ).rows
    assert (row["model"], row["input"], row["detections_per_frame"]) == ("model.onnx", "128x128", 2)


def test_a_row_that_dies_does_not_cost_the_others(monkeypatch, clip, coco_weights):
    def timer(case, *_):
        if case.setup.imgsz == "96":
            raise BoxtrailError("out of memory")
        return {"fps": 1}

    result = run_untimed(monkeypatch, clip, coco_weights, timer, sizes=["64", "96", "128"])
    assert (len(result.rows), result.failures) == (2, ["out of memory"])


def test_a_choice_that_no_row_can_use_is_an_error(monkeypatch, clip, coco_weights):
    with pytest.raises(InputError, match="onnxruntime cannot run"):
        run_untimed(monkeypatch, clip, coco_weights, None, ["onnxruntime"], ["fp32", "bf16"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sizes", "256"], "the input size is --imgsz"),
        (["--gt", "gt.txt"], "--source"),
        (["--seconds", "nan"], "--seconds must be above zero"),
        (["--untrained", "--model", "best.onnx"], "--sizes"),
    ],
)
def test_bad_options_are_refused_in_one_line(cli, arguments, message):
    done = cli("bench", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr


def test_sizes():
    assert official_models(["n, S", "yolov8x"]) == ["yolov8n", "yolov8s", "yolov8x"]


def test_the_best_row_holds_the_target_in_every_repeat():
    def row(parameters, side, fps_min, **scores):
        return {
            "parameters": parameters,
            "input_shape": (side, side),
            "fps": 99,
            "fps_min": fps_min,
            **scores,
        }

    unscored = [row(3, 256, 90), row(3, 640, 31), row(11, 256, 40), row(11, 640, 29)]
    assert best_row(unscored, 30) is unscored[1]
    assert best_row(unscored, 91) is None
    scored = [row(3, 256, 90, hota=50), row(3, 640, 31, hota=45), row(3, 999, 9, hota=60), row(99, 640, 30)]
    assert best_row(scored, 30) is scored[0]
