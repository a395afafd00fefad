import json

import pytest
from toys import RED, scene, write_video

import boxtrail
from boxtrail.formats.tables import read_boxes
from boxtrail.scenes import BUNDLED_MODEL


@pytest.fixture
def parts(tmp_path):
    (folder := tmp_path / "door").mkdir()
    write_video(folder / "9.mp4", [scene((1, 1, RED))] * 20)
    write_video(folder / "10.mp4", [scene((2, 1, RED))] * 20)
    return folder


def test_parts_give_the_tracks_of_the_whole(tmp_path, toy_model):
    scenes = [scene((1, 1, RED))] * 40
    write_video(tmp_path / "1.mp4", scenes[:20]), write_video(tmp_path / "2.mp4", scenes[20:])
    results = list(boxtrail.track(tmp_path, toy_model, join=True, start=0.4, duration=0.8))
    assert [result.frame for result in results] == list(range(11, 31))
    assert {id_ for result in results for id_ in result.tracks.ids.tolist()} == {1}


def test_a_crossing_survives_the_cut(data):
    case = data / "cases/split-recordings"
    for source in ("whole.mp4", "parts"):
        run = boxtrail.track(case / source, BUNDLED_MODEL, join=True, lines="gate=128,0,128,128")
        list(run)
        assert (run.summary().tracks, run.summary().counts["gate"]) == (1, {"left": 0, "right": 1})


def test_an_output_neither_replaces_a_part_nor_becomes_one(cli, parts, toy_model):
    command = ["track", "front=door", "--join", "--model", toy_model, "--overwrite", "--json"]
    assert "is an input" in cli(*command, "--out", "door/10.mp4").stderr
    for _ in range(2):
        summary = json.loads(cli(*command, "--out", "door/tracked.mp4").stdout)
        assert (summary["frames"], list(summary["sources"])) == (40, ["front"])


def test_a_bad_part_sets_the_exit_code_and_ends_nothing(cli, parts, toy_model, tmp_path):
    (parts / "9b.mp4").touch()
    done = cli("track", "door", "--join", "--model", toy_model, "--frame-rate", 10)
    assert done.returncode == 1 and "9b.mp4 is empty" in done.stderr
    assert read_boxes(tmp_path / "door-tracks.csv").times[40] == pytest.approx(3.9)
