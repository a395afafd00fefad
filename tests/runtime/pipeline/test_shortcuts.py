"""--crop and --detect-every."""

import csv
import json

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import BLUE, RED, scene, write_video

import boxtrail
from boxtrail.runtime.frames.crop import Crop
from boxtrail.runtime.frames.video_pictures import Orientation, VideoPicture

CROP = (200, 40, 128, 128)


def wide_scene():
    image = np.full((180, 340, 3), 114, np.uint8)
    image[:150, :150] = BLUE
    image[40:168, 200:328] = scene((1, 2, RED))
    return image


@pytest.mark.parametrize("crop", [CROP, "200,40,128,128", " (200, 40, 128.0, 128) "])
@pytest.mark.parametrize("is_video", [False, True])
def test_a_crop_is_all_that_is_seen_and_boxes_stay_in_the_frame(toy_model, tmp_path, crop, is_video):
    frames = [wide_scene()] * 3
    source = write_video(tmp_path / "wide.mp4", frames) if is_video else frames
    *_, result = boxtrail.track(source, toy_model, crop=crop)
    np.testing.assert_allclose(result.tracks.xyxy, [[232, 104, 264, 136]], atol=0.01)
    assert result.image.shape == (180, 340, 3)


@given(
    st.booleans(), st.sampled_from([1, -1]), st.sampled_from([1, -1]), st.integers(0, 8), st.integers(0, 8)
)
def test_a_crop_is_of_the_upright_picture(transpose, x_step, y_step, x, y):
    grey = np.random.default_rng(0).integers(0, 255, (40, 64, 1), np.uint8).repeat(3, axis=2)
    frame = av.VideoFrame.from_ndarray(grey, "bgr24").reformat(format="yuv420p", threads=1)
    picture, crop = VideoPicture(frame, Orientation(transpose, x_step, y_step)), Crop(x, y, 21, 12)
    rgb = np.zeros((*crop.shape, 3), np.uint8)
    picture.scale_into(rgb, 0, 0, crop.shape, crop.part_of(picture.shape))
    assert np.abs(rgb - picture.bgr(picture.shape)[y : y + 12, x : x + 21].astype(int)).max() <= 3


def test_a_zoom_about_the_crops_corner_leaves_that_corner_in_place():
    motion = Crop(*CROP).motion_in_frame(np.array([[1.1, 0, 3], [0, 1.1, 0]]))
    np.testing.assert_allclose(motion @ [200, 40, 1], [203, 40])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": "1,2,3"}, "X,Y,WIDTH,HEIGHT in pixels"),
        ({"crop": "0,0,nan,9"}, "X,Y,WIDTH,HEIGHT in pixels"),
        ({"crop": "0.1,0.1,0.5,0.5"}, "at least 8 pixels"),
        ({"crop": "200,40,328,168"}, "past the 340x180 frame"),
        ({"detect_every": 0}, "from 1 to 30"),
        ({"detect_every": 1.5}, "whole number"),
    ],
)
def test_bad_values_are_named(toy_model, options, message):
    with pytest.raises(boxtrail.InputError, match=message):
        boxtrail.track([wide_scene()], toy_model, **options)


@pytest.mark.parametrize("fill_gaps", [False, True])
def test_every_frame_has_tracks_though_few_are_detected(toy_model, toy_video, fill_gaps):
    results = list(boxtrail.track(toy_video, toy_model, detect_every=3, fill_gaps=fill_gaps))
    assert [result.frame for result in results] == list(range(1, 51))
    for index, result in enumerate(results):
        assert result.tracks.ids.tolist() == [1, 2]
        assert result.tracks.carried.tolist() == [index % 3 > 0] * 2
        assert bool(len(result.detections)) == (index % 3 == 0)


def test_carried_boxes_are_marked_in_files_that_read_back(cli, toy_model, toy_video, tmp_path):
    outputs = ["--out", "a.csv", "--out", "a.jsonl"]
    cli(
        "track", toy_video, "--model", toy_model, "--detect-every", 2, "--max-frames", 2, *outputs, check=True
    )
    with (tmp_path / "a.csv").open() as file:
        assert [row["carried"] for row in csv.DictReader(file)] == ["0", "0", "1", "1"]
    lines = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert [line["tracks"][0].get("carried") for line in lines] == [None, True]
    scores = json.loads(cli("eval", "--gt", "a.jsonl", "--tracks", "a.csv", "--json", check=True).stdout)
    assert scores["hota"] == pytest.approx(100)
