import random
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail.formats.images import read_upright
from boxtrail.runtime.sources import open_source
from boxtrail.runtime.sources.files.ordering import in_natural_order

RAMP = np.tile(np.arange(256).repeat(3), (8, 1))


def assert_sorts(stems):
    paths = [Path(f"{stem}.jpg") for stem in stems]
    assert in_natural_order(random.Random(0).sample(paths, len(paths))) == paths


@pytest.mark.parametrize(
    "stems",
    [
        [1714566600 + index / 8 for index in range(20)],
        [f"cam2_{index / 4}s" for index in range(50)],
        [f"{index / 4:g}" for index in range(12)],
        [f"{index / 25:.2f}" for index in range(300)],
        [f"2024-05-01 12.30.{second}" for second in ("05.125", "05.25", "05.5", "06.0")],
        [f"1714566600.{milliseconds}" for milliseconds in range(0, 1000, 40)],
        [f"frame.{index}" for index in range(12)],
        [f"cam1.{index}" for index in range(12)],
        [f"cam1.{index}" for index in range(1, 200, 10)],
        [f"take3.{index:02}" for index in range(120)],
        ["v1.2", "v1.9", "v1.11", "v2.1"],
        ["2024.5.9", "2024.5.11", "2024.5.25", "2024.11.1"],
        ["9.5.7", "9.5.31", "9.12.1", "10.1.1"],
        ["a2", "A10", "b1"],
    ],
    ids=lambda stems: str(stems[1]),
)
def test_names_sort_as_they_were_written(stems):
    assert_sorts(stems)


@given(st.floats(1e9, 2e9), st.floats(3, 60), st.integers(2, 6))
def test_names_that_are_times_sort_by_time(start, rate, digits):
    assert_sorts([round(start + index / rate, digits) for index in range(40)])


def frames_of(folder, start=0.0):
    source = open_source(folder, 1)
    return [frame.picture.bgr(source.shape) for frame in source.frames(start)]


def test_a_folder_is_read_in_the_order_of_its_times(tmp_path):
    for index in range(12):
        cv2.imwrite(tmp_path / f"{1714566600 + index / 8}.png", np.full((4, 4), index, np.uint8))
    assert [image[0, 0, 0] for image in frames_of(tmp_path)] == list(range(12))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    ("black", "white"), [(0, 2**bits - 1) for bits in (8, 10, 12, 14, 16)] + [(7000, 8020)]
)
def test_deep_images_look_like_their_8_bit_twins(tmp_path, suffix, channels, black, white):
    planes = [black + RAMP * (white - black) // 255] * min(channels, 3) + [0 * RAMP + 65535] * (channels == 4)
    cv2.imwrite(path := tmp_path / f"1.{suffix}", np.dstack(planes).astype(np.uint16))
    for image in (read_upright(path), *frames_of(tmp_path)):
        assert (image.dtype, image.shape) == (np.uint8, (*RAMP.shape, 3))
        assert np.abs(image - RAMP[..., None]).max() <= 1


@pytest.mark.parametrize(("black", "white"), [(0, 1), (0, 255), (-10, 35)])
def test_images_of_floats_are_scaled_too(tmp_path, black, white):
    cv2.imwrite(path := tmp_path / "1.tif", np.float32(black + RAMP * (white - black) / 255))
    assert np.abs(read_upright(path) - RAMP[..., None]).max() <= 1


def test_deep_images_do_not_flicker_and_a_hot_pixel_does_not_darken_them(tmp_path):
    for index in range(40):
        image = np.uint16(7000 + RAMP)
        image[:, :30] = 7000 + 20 * index  # something warms up
        image[4, 400] = 65535
        cv2.imwrite(tmp_path / f"{index}.png", image)
    frames = frames_of(tmp_path)
    assert all((image[:, 30:] == frames[0][:, 30:]).all() for image in frames)
    assert frames[-1][0, 0, 0] == 255 and np.ptp(frames[0][0]) > 60
    assert (frames_of(tmp_path, start=33)[0] == frames[33]).all()
