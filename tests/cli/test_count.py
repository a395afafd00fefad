import csv
import json

import cv2
import numpy as np
import pytest
import toys

import boxtrail
from boxtrail.runtime.sinks.drawing import colour_of

LINE, ZONE = "=door=64,0,64,128", "bay=70,40,110,40,110,125,70,125"
FRAMES = 50


def write_detections(path):
    """A car goes right, taken at first for a truck. Another goes left, and crosses before it is confirmed.

    A short-lived one crosses too, a poster stands at the top, and a bus is left out.
    """
    rows = ["frame,x1,y1,x2,y2,score,class"]
    for frame in range(1, FRAMES + 1):
        places = [(55 + 1.4 * frame, 60, "truck" if frame < 9 else "car"), (20, 22, "car"), (110, 22, "bus")]
        places += [(65 - 2 * (frame - 10), 90, "car")] * (10 <= frame < 36)
        places += [(56 + 3 * (frame - 20), 120, "car")] * (20 <= frame < 27)
        rows += [f"{frame},{x - 8},{y - 20},{x + 8},{y},0.9,{name}" for x, y, name in places]
    path.write_text("\n".join(rows))
    return path


def read(path):
    lines = path.read_text().splitlines()
    return list(csv.DictReader(lines) if path.suffix == ".csv" else map(json.loads, lines))


@pytest.fixture
def saved(tmp_path):
    rows = [f"{n},{id_},{x + step * n},13,20,40,1,{label},1" for id_, x, step, label in
            [(1, 20, 8, 2), (2, 90, -8, 7)] for n in range(1, 11)]  # fmt: skip
    (tmp_path / "saved.txt").write_text("\n".join(rows))
    return tmp_path / "saved.txt"


def test_track_and_count_agree_on_every_format(cli, tmp_path, toy_video):
    detections = write_detections(tmp_path / "detections.csv")
    regions = "--line", LINE, "--zone", ZONE, "--min-duration", "500ms", "--json"
    outputs = [f"--out=tracks.{suffix}" for suffix in ("csv", "jsonl", "txt", "png", "mp4")]
    choices = "--classes", "car,truck", "--ignore", "0,0,40,0,40,30,0,30"
    tables = "--events", "events.csv", "--objects", "objects.jsonl"
    tracked = cli("track", toy_video, "--detections", detections, *choices, *regions, *tables, *outputs)
    assert tracked.returncode == 0, tracked.stderr
    summary = json.loads(tracked.stdout)
    assert summary["counts"]["=door"] == {"left": 1, "right": 1}
    assert summary["counts_by_class"]["=door"] == {"left": {"car": 1}, "right": {"car": 1}}
    assert "=door: left 1 (car 1), right 1 (car 1)" in tracked.stderr
    assert "dropped 1 of the tracks" in tracked.stderr

    events, objects = read(tmp_path / "events.csv"), read(tmp_path / "objects.jsonl")
    crossings = [(row["frame"], row["class"], row["direction"]) for row in events if row["name"] == "'=door"]
    assert crossings == [("7", "car", "right"), ("11", "car", "left")]
    assert [(row["class"], row["frames"]) for row in objects] == [("car", 25), ("car", FRAMES)]
    assert {int(row["id"]) for row in read(tmp_path / "tracks.csv")} == {row["id"] for row in objects}

    counted = cli("count", "tracks.csv", *regions, "--events", "again.csv", "--objects", "again.jsonl")
    assert json.loads(counted.stdout)["counts"] == summary["counts"]
    assert (read(tmp_path / "again.csv"), read(tmp_path / "again.jsonl")) == (events, objects)
    assert boxtrail.count(tmp_path / "tracks.jsonl", LINE, ZONE).counts == summary["counts"]
    assert boxtrail.count(tmp_path / "tracks.txt", LINE, ZONE, frame_rate=25).counts == summary["counts"]

    paths = cv2.imread(tmp_path / "tracks.png")
    drawn = {id_ for id_ in range(1, 6) if (paths == colour_of(id_)).all(axis=2).any()}
    assert drawn == {row["id"] for row in objects}
    assert (abs(paths - 74.0) < 4).all(axis=2).sum() > toys.SIDE**2 / 10  # the frame's grey, dimmed
    frame = cv2.VideoCapture(tmp_path / "tracks.mp4").read()[1]
    assert frame[70:90, 64].min() > 200 > frame[70:90, 40].max()


def test_results_carry_the_counts_so_far_and_the_new_events(tmp_path, toy_video):
    detections = write_detections(tmp_path / "detections.csv")
    results = list(boxtrail.track(toy_video, detections=detections, lines={"door": (64, 0, 64, 128)}))
    assert results[0].counts == {"door": {"left": 0, "right": 0}}
    assert results[-1].counts == {"door": {"left": 1, "right": 2}}
    assert [event.direction for result in results for event in result.events] == ["right", "left", "right"]


def test_sources_are_counted_apart_and_share_a_file_of_events(cli, tmp_path, toy_model):
    scenes = [toys.scene((column, 1, toys.RED)) for column in (1, 2) for _ in range(5)]
    for name, order in (("east", 1), ("west", -1)):
        toys.write_video(tmp_path / f"{name}.mp4", scenes[::order])
    lines = "--line", "64,0,64,128", "--line", "west:gate=60,0,60,128"
    tracked = cli("track", "e=east.mp4", "west=west.mp4", "--model", toy_model, *lines, "--events", "all.csv")
    assert tracked.returncode == 0, tracked.stderr
    assert sorted((row["source"], row["name"], row["direction"]) for row in read(tmp_path / "all.csv")) == [
        ("e", "line1", "right"),
        ("west", "line1", "left"),
        ("west", "west:gate", "left"),
    ]


def test_count_draws_the_paths_and_prints_the_events(cli, tmp_path, saved):
    cv2.imwrite(tmp_path / "frame.png", toys.scene((3, 3, toys.RED)))
    counted = cli("count", saved, "--line=64,0,64,99", "--events=-", "--out=paths.png", "--source=frame.png")
    events = [json.loads(line) for line in counted.stdout.splitlines()]
    assert [(event["frame"], event["direction"]) for event in events] == [(5, "right"), (5, "left")]
    assert "taking --frame-rate 30" in counted.stderr
    paths = cv2.imread(tmp_path / "paths.png")
    top, left = (np.array(paths.shape[:2]) - toys.SIDE) // 2
    assert tuple(paths[top + 54, left + 105]) != tuple(paths[top + 53, left + 105]) == colour_of(1)
    assert paths[top + 105, left + 105].tolist() == [0, 0, 166]
    assert paths[:top].min() < 100


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"left": {"7": 1}, "right": {"2": 1}}),
        ({"classes": "7"}, {"left": {"7": 1}, "right": {}}),
        ({"classes": "vehicle=7+2"}, {"left": {"vehicle": 1}, "right": {"vehicle": 1}}),
        ({"ignore": "0,0,64,0,64,99,0,99"}, {"left": {}, "right": {}}),
    ],
)
def test_choices_among_saved_tracks(saved, options, expected):
    assert boxtrail.count(saved, "64,0,64,99", **options).counts_by_class == {"line1": expected}


def test_a_class_that_the_file_lacks_is_no_mistake_unless_all_are(saved, caplog):
    caplog.set_level("INFO", "boxtrail")
    counted = boxtrail.count(saved, "64,0,64,99", classes="vehicle=bus+7,bicycle")
    assert counted.counts_by_class == {"line1": {"left": {"vehicle": 1}, "right": {}}}
    assert "no track of the class 'bus' or 'bicycle'" in caplog.text
    assert "left out these tracks: 2 1" in caplog.text
    with pytest.raises(boxtrail.InputError, match="unknown class 'bus'"):
        boxtrail.count(saved, "64,0,64,99", classes="bus")


def test_an_empty_file_counts_nothing(tmp_path):
    (tmp_path / "empty.txt").touch()
    assert boxtrail.count(tmp_path / "empty.txt", "1,2,3,40").counts == {"line1": {"left": 0, "right": 0}}


def test_shares_of_the_frame_get_a_warning(saved, caplog):
    boxtrail.count(saved, "0.5,0,0.5,1")
    assert "coordinates are pixels" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a --line or a --zone"),
        (["--events=events.csv"], "--events needs a --line"),
        (["--objects=objects.xlsx"], "end it in .csv, .jsonl"),
        (["--objects=-", "--json"], "standard output"),
        (["--objects=old.csv"], "pass --overwrite"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(cli, tmp_path, saved, arguments, message):
    (tmp_path / "old.csv").write_text("old")
    refused = cli("count", saved, *arguments)
    assert (refused.returncode, message in refused.stderr) == (2, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.csv", "saved.txt"]
    assert (tmp_path / "old.csv").read_text() == "old"
