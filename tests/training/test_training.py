import csv
import json
import logging
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest

from boxtrail.errors import BoxtrailError, InputError
from boxtrail.eval.report.files import to_json
from boxtrail.scenes import BUNDLED_MODEL
from boxtrail.scenes.clips import write_clip
from boxtrail.training import train
from boxtrail.training.dataset import DatasetOptions, GeneratedClips, build_dataset
from boxtrail.training.recipe import Recipe
from boxtrail.training.study import Study

TINY = Recipe("n", scratch=True, lr=0.0123, epochs=3, batch=4, imgsz=64)


@contextmanager
def interrupted_at(words):
    class Interrupter(logging.Handler):
        def emit(self, record):
            if words in record.getMessage():
                raise KeyboardInterrupt

    logging.getLogger("boxtrail").addHandler(handler := Interrupter())
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        logging.getLogger("boxtrail").removeHandler(handler)


def test_training_resumes_uses_the_rate_and_ends_with_a_model_and_plots(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    caplog.set_level(logging.INFO, "boxtrail")
    data, out = tmp_path / "Bob's data", tmp_path / "Bob's run"
    build_dataset(GeneratedClips(10, 1), data, DatasetOptions(["$\\bad{$ 靴=shoe"]))
    photo = next((data / "images" / "train").iterdir())
    photo.write_bytes(photo.read_bytes() + b"a phone's trailer")
    before = {path: path.read_bytes() for path in data.rglob("*") if path.is_file()}

    with interrupted_at("epoch 1/3"):
        train.train(data, TINY, out)
    with pytest.raises(InputError, match="overwrite"):
        train.train(data, replace(TINY, lr=0.5), out)
    caplog.clear()
    trained = train.train(data, TINY, out)

    assert "epoch 1/3" not in caplog.text and "epoch 3/3" in caplog.text
    with (out / "epochs.csv").open() as file:
        rates = [float(row["lr/pg0"]) for row in csv.DictReader(file)]
    assert rates == pytest.approx([0.0123 * (1 - 0.99 * epoch / 3) for epoch in range(3)], rel=1e-3)
    assert trained.onnx.exists()
    assert {path.name for path in out.glob("*.png")} == {"loss-curves.png", "confusion-matrix.png"}
    assert before == {path: path.read_bytes() for path in data.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="overwrite"):
        train.train(data, TINY, out)

    kept = trained.onnx.read_bytes()
    shutil.copyfile(out / "best.pt", tmp_path / "n.pt")
    with pytest.raises(InputError, match="not those of YOLOv8s"):
        train.train(data, Recipe("s", str(tmp_path / "n.pt"), imgsz=64), out, overwrite=True)
    assert trained.onnx.read_bytes() == kept


def test_data_that_is_not_split_is_sent_to_the_dataset_command(tmp_path):
    write_clip(tmp_path / "clip", 1, 2)
    with pytest.raises(InputError, match="boxtrail dataset makes one"):
        train.train(tmp_path / "clip", TINY, tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "xl"}, "s-deep"),
        ({"model": "best.pt", "scratch": True}, "only one"),
        ({"lr": float("nan")}, "learning rate"),
        ({"epochs": 0}, "at least 1"),
        ({"imgsz": 250}, "multiple of 32"),
    ],
)
def test_a_bad_recipe_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Recipe(**options)


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ({}, "yolov8n"),
        ({"model": "yolov8s-deep"}, "yolov8s"),
        ({"scratch": True}, None),
        ({"weights": "a.pt"}, "a.pt"),
    ],
)
def test_training_fine_tunes_unless_told_otherwise(options, start):
    assert Recipe(**options).start == start


@pytest.fixture
def trainings(monkeypatch):
    """Stands in for training: the bundled model is the result, and a rate of 1 diverges."""
    asked = []

    def pretend(data, recipe, folder, device):
        asked.append(recipe.lr)
        if recipe.lr == 1:
            raise BoxtrailError("training diverged")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / train.ONNX).write_bytes(BUNDLED_MODEL.read_bytes())

    monkeypatch.setattr(train, "train", pretend)
    return asked


def test_a_study_resumes_outlives_a_failure_and_scores_unseen_videos(tmp_path, trainings, caplog):
    caplog.set_level(logging.INFO, "boxtrail")
    for seed in range(1, 5):
        write_clip(tmp_path / "in" / f"v{seed}", seed, 6)
    out = tmp_path / "study"
    recipes = [replace(TINY, lr=lr) for lr in (0.01, 1, 0.1)]
    study = Study(tmp_path / "in", DatasetOptions(), recipes, ["bytetrack"], 0.7, out)
    with interrupted_at("model 2 of 3"):
        study.run()
    report = study.run()

    assert trainings == [0.01, 1, 0.1]
    rows = json.loads(to_json(report))["rows"]
    assert [row["lr"] for row in rows] == [0.01, 0.1]
    assert all(row["map50"] > 0.8 and row["hota"] > 60 and row["fps"] > 0 for row in rows)
    page = (out / "report.html").read_text()
    assert "Winner: n at rate 0.01 with bytetrack" in page and "diverged" in page
    learnt = {path.stem.split("-")[1] for path in (out / "dataset" / "images").rglob("*.jpg")}
    held_out, _ = study._prepare(tmp_path / "scratch", overwrite=False)
    assert learnt | {video.path.name for video in held_out.videos} == {"v1", "v2", "v3", "v4"}
    assert (len(learnt), len(held_out.videos)) == (3, 1)

    assert len(replace(study, recipes=recipes[:1], trackers=["botsort"]).run().table.rows) == 3
    with pytest.raises(InputError, match=r"other settings \(min_score\)"):
        replace(study, min_score=0.5).run()
    assert len(replace(study, recipes=recipes[:1], min_score=0.5).run(overwrite=True).table.rows) == 1
    assert trainings == [0.01, 1, 0.1, 0.01]


@pytest.mark.parametrize(
    "option", [("--tracker", "bytetrack,nope"), ("--lr", "0.1,fast"), ("--model", "n,xl")]
)
def test_a_mistake_anywhere_in_the_grid_is_refused_at_once(cli, tmp_path, option):
    result = cli("study", "--scratch", *option)
    assert result.returncode == 2 and option[1].split(",")[1] in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_device_is_named_as_for_the_detector():
    devices = {"auto": "cpu", "cuda": "cuda:0", "1": "cuda:1", "cuda:2": "cuda:2"}
    assert {name: train.torch_device(name) for name in devices} == devices
