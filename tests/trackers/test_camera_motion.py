import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail import Tracker
from boxtrail.trackers.camera_motion import _background_tiles, estimate, prepare

NO_BOXES = np.empty((0, 4), np.float32)
SIZE = (640, 360)


def scenery(seed, size=SIZE):
    random = np.random.default_rng(seed)
    layers = [
        random.integers(0, 256, (size[1] // cell, size[0] // cell, 3), np.uint8) for cell in (8, 20, 60)
    ]
    return np.mean([cv2.resize(layer, size, interpolation=cv2.INTER_CUBIC) for layer in layers], 0).astype(
        np.uint8
    )


def moved(image, motion):
    return cv2.warpAffine(image, np.array(motion, float), image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def between(before, after, boxes=(NO_BOXES, NO_BOXES)):
    views = [
        prepare(image, xyxy, image.shape[1::-1]) for image, xyxy in zip((before, after), boxes, strict=True)
    ]
    return estimate(*views)


def corner_error(motion, expected):
    corners = np.array([[0, 0, 1], [SIZE[0], 0, 1], [0, SIZE[1], 1], [*SIZE, 1]]).T
    return np.abs((motion - expected) @ corners).max()


@pytest.mark.parametrize(
    ("shift", "degrees", "zoom"),
    [((1, 0), 0, 1), ((-6, 3), 0, 1), ((45, -20), 0, 1), ((0, 0), 2, 1), ((4, 0), -1, 1.04)],
)
def test_pan_turn_and_zoom_are_measured(shift, degrees, zoom):
    motion = cv2.getRotationMatrix2D((320, 180), degrees, zoom)
    motion[:, 2] += shift
    assert corner_error(between(scenery(0), moved(scenery(0), motion)), motion) < 0.6


def test_motion_is_in_pixels_of_the_full_frame():
    small = scenery(0, (256, 144))
    views = [prepare(image, NO_BOXES, (2560, 720)) for image in (small, moved(small, [[1, 0, 3], [0, 1, 2]]))]
    assert estimate(*views)[:, 2] == pytest.approx([30, 10], abs=0.5)


@pytest.mark.parametrize("seed", range(8))
def test_hard_cut_gives_no_motion(seed):
    assert between(scenery(seed), scenery(seed + 100)) is None


def test_black_frames_size_changes_and_specks_give_no_motion():
    picture = scenery(0)
    black, speck = np.zeros_like(picture), picture[:1, :1]
    for before, after in [(picture, black), (black, picture), (black, black), (speck, speck)]:
        assert between(before, after) is None
    for size in [(320, 180), (640, 480)]:
        assert between(picture, cv2.resize(picture, size)) is None


@pytest.mark.parametrize("contrast", [1, 0.02])
def test_noise_and_flicker_give_no_motion(contrast):
    random = np.random.default_rng(0)
    frames = [scenery(0) * contrast + random.normal(offset, 5, (360, 640, 3)) for offset in (20, 35, 20, 21)]
    frames = [frame.clip(0, 255).astype(np.uint8) for frame in frames]
    assert [between(frames[index], frames[index + 1]) for index in range(3)] == [None] * 3


def with_object(background, left, width):
    image = background.copy()
    image[20:340, left : left + width] = scenery(1)[20:340, :width]
    return image, np.array([[left, 20, left + width, 340]], np.float32)


@pytest.mark.parametrize(("width", "is_detected"), [(200, False), (420, False), (420, True), (600, True)])
def test_large_object_crossing_a_still_camera_gives_no_motion(width, is_detected):
    images, boxes = zip(*(with_object(scenery(0), left, width) for left in (10, 22)), strict=True)
    assert between(*images, boxes if is_detected else (NO_BOXES, NO_BOXES)) is None


@pytest.mark.parametrize(("width", "is_detected"), [(320, False), (330, True), (450, True), (560, True)])
@pytest.mark.parametrize("left", [10, 16, 22, 28, 34, 40])
def test_large_object_before_a_blank_wall_gives_no_motion(width, is_detected, left):
    wall = np.full((360, 640, 3), 60, np.uint8)
    images, boxes = zip(*(with_object(wall, left + step, width) for step in (0, 6)), strict=True)
    assert between(*images, boxes if is_detected else (NO_BOXES, NO_BOXES)) is None


def test_undetected_object_that_fills_most_of_the_picture_gives_no_motion():
    assert between(*(with_object(scenery(0), left, 520)[0] for left in (10, 22))) is None


def test_pan_is_measured_behind_a_timestamp():
    pan = np.array([[1, 0, -10], [0, 1, 0]])
    before, after = scenery(0), moved(scenery(0), pan)
    after[:45, :200] = before[:45, :200] = scenery(2)[:45, :200]
    assert corner_error(between(before, after), pan) < 0.6


def test_pan_that_follows_a_large_object_is_measured_on_the_background():
    pan = np.array([[1, 0, -10], [0, 1, 0]])
    images, boxes = zip(
        *(with_object(back, 150, 340) for back in (scenery(0), moved(scenery(0), pan))), strict=True
    )
    assert corner_error(between(*images, boxes), pan) < 0.6


@given(st.integers(0, 1000), st.integers(60, 120), st.integers(60, 120), st.floats(0, 0.2))
def test_survey_equals_its_twin(seed, width, height, shift):
    before = (scenery(seed, (width, height))[..., 0] * np.linspace(0.1, 1, width)).astype(np.uint8)
    after = moved(before, [[1, 0, shift], [0, 1, 0]])
    down, across = np.gradient(before.astype(float))
    points, still_count = [], 0
    for top in range((height - (height - 2) // 16 * 16) // 2, height - 16, 16):
        for left in range((width - (width - 2) // 16 * 16) // 2, width - 16, 16):
            tile = np.s_[top : top + 16 : 2, left : left + 16]
            gradients = np.column_stack([across[tile].ravel(), down[tile].ravel()])
            change = after[tile].ravel() - before[tile].ravel().astype(float)
            change -= change.mean()
            if np.linalg.eigvalsh(gradients.T @ gradients)[0] > 4 * len(change):
                points.append([left + 7.5, top + 7.5])
                is_alike = np.square(change).sum() < np.square(gradients).sum() / 2
                still_count += is_alike and np.linalg.norm(np.linalg.lstsq(gradients, change)[0]) < 0.08
    found, found_still = _background_tiles(before, after, np.empty((0, 4)), np.empty((0, 4)))
    assert (found.tolist(), found_still.sum()) == (points, still_count)


@pytest.mark.parametrize("name", ["trail", "botsort"])
def test_update_estimates_motion_from_images_in_a_reused_buffer(name):
    def last_ids(with_images):
        tracker, buffer = Tracker(name), np.empty((360, 640, 3), np.uint8)
        for shake in (0, 0, 0, 45, 0, 45):
            buffer[:] = moved(scenery(0), [[1, 0, shake], [0, 1, 0]])
            tracks = tracker.update(
                [[300 + shake, 100, 316 + shake, 140, 0.9]], image=buffer if with_images else None
            )
        return tracks.ids.tolist()

    assert last_ids(with_images=True) == [1]
    assert last_ids(with_images=False) != [1]
