"""What each release wrote still opens, whole."""

import numpy as np
import pytest

import boxtrail
from boxtrail.formats.tables import read_boxes

LINE = "128,0,128,128"


@pytest.fixture(params=["d113cb3"])
def stored(data, request):
    return data / "stored" / request.param


@pytest.mark.parametrize("name", ["tracks.csv", "tracks.jsonl", "tracks.txt"])
def test_tracks(stored, name):
    table = read_boxes(stored / name)
    assert (table.frames.tolist(), set(table.ids)) == ([*range(1, 25)], {1})
    np.testing.assert_allclose(table.xyxy, read_boxes(stored / "tracks.csv").xyxy, atol=0.011)
    assert boxtrail.count(stored / name, LINE).counts == {"line1": {"left": 0, "right": 1}}


def test_a_recording_replays_whole(cli, tmp_path, stored):
    outputs = ["--out=tracks.csv", "--events=events.csv", "--save-detections=detections.csv"]
    recording = ["--detections", stored / "detections.csv"]
    cli("track", stored / "clip.mp4", *recording, "--line", LINE, *outputs, check=True)
    assert (tmp_path / "events.csv").read_text() == (stored / "events.csv").read_text()
    # A later tracker may smooth its boxes differently, but it gets the very same detections.
    for name, pixels in (("detections.csv", 0), ("tracks.csv", 0.5)):
        new, old = read_boxes(tmp_path / name), read_boxes(stored / name)
        assert (new.ids.tolist(), new.times, new.names) == (old.ids.tolist(), old.times, old.names)
        assert new.scores.tolist() == old.scores.tolist()
        np.testing.assert_allclose(new.xyxy, old.xyxy, rtol=0, atol=pixels)


def test_stored_tracks_give_the_stored_events_and_objects(cli, tmp_path, stored):
    cli(
        "count",
        stored / "tracks.csv",
        "--line",
        LINE,
        "--events=events.csv",
        "--objects=objects.csv",
        check=True,
    )
    for name in ("events.csv", "objects.csv"):
        assert (tmp_path / name).read_text() == (stored / name).read_text()
