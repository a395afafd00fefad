import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boxtrail.formats.sequences import find_sequences
from boxtrail.formats.tables import read_boxes
from boxtrail.scenes.clips import OBJECTS, SIDE, camera_of, generate_clip, write_clip
from boxtrail.scenes.motion import CAMERAS, camera_path
from boxtrail.scenes.painting import paint_sprite
from boxtrail.scenes.shapes import KINDS, SHOE


@pytest.fixture(scope="module")
def first_frames():
    return [next(generate_clip(seed)) for seed in range(200)]


def test_a_seed_fixes_the_clip_whatever_its_length():
    short, long = list(generate_clip(7)), list(generate_clip(7, 30))
    assert (len(short), len(long)) == (24, 30)
    assert short[0].image.shape == (256, 256, 3)
    assert all(np.array_equal(a.image, b.image) for a, b in zip(short, long, strict=False))
    assert not np.array_equal(short[0].image, next(generate_clip(8)).image)


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_boxes_are_tight_around_the_visible_pixels(seed):
    for frame in generate_clip(seed, 3):
        for id_, box, visibility in zip(frame.ids, frame.xyxy, frame.visibility, strict=True):
            ys, xs = np.nonzero(frame.id_map == id_)
            assert box.tolist() == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
            assert 0 < visibility <= 1


def test_the_masks_are_where_the_objects_are_drawn(monkeypatch):
    def white_sprite(*arguments):
        return np.repeat(paint_sprite(*arguments)[..., 3:], 4, axis=2)

    monkeypatch.setattr("boxtrail.scenes.clips.paint_sprite", white_sprite)
    monkeypatch.setattr("boxtrail.scenes.clips.paint_ground", lambda rng: np.zeros((9, 9, 3), np.uint8))
    for frame in generate_clip(1, 5):
        drawn, labelled = frame.image[..., 0] > 127, frame.id_map > 0
        assert (drawn ^ labelled).sum() < 0.01 * labelled.sum()  # two soft edges can add up


def test_a_fifth_of_the_shoes_are_hidden_by_other_objects(first_frames):
    visibility = np.concatenate(
        [frame.visibility[((frame.xyxy > 0) & (frame.xyxy < SIDE)).all(axis=1)] for frame in first_frames]
    )
    assert (visibility < 0.9).mean() > 0.2


def test_clips_hold_no_shoes_or_several_among_sixteen_objects(first_frames):
    assert {0, 1, 5} <= {len(frame.ids) for frame in first_frames}
    assert np.median([len(np.unique(frame.id_map)) - 1 for frame in first_frames]) == OBJECTS == 16


def test_colour_does_not_give_a_shoe_away(first_frames):
    colours, is_shoe = [], []
    for frame in first_frames:
        hsv = cv2.cvtColor(frame.image, cv2.COLOR_BGR2HSV)
        for id_ in np.unique(frame.id_map)[1:].tolist():
            mask = cv2.inRange(frame.id_map, id_, id_)
            colours.append([*cv2.mean(frame.image, mask)[:3], *cv2.mean(hsv, mask)[:3]])
            is_shoe.append(id_ in frame.ids)
    colours, is_shoe = np.array(colours), np.array(is_shoe)
    gap = abs(colours[is_shoe].mean(axis=0) - colours[~is_shoe].mean(axis=0))
    assert (gap < 0.25 * colours.std(axis=0)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_an_object_has_room_to_turn_in_its_sprite(kind):
    rng = np.random.default_rng(0)
    for _ in range(200 if kind == SHOE else 40):
        sprite = paint_sprite(rng, kind, rng.uniform(36, 72))
        reach = np.hypot(*(np.array(np.nonzero(sprite[..., 3] > 127)) - len(sprite) // 2)).max()
        assert reach < len(sprite) / 2 + 1


@pytest.mark.parametrize(
    ("camera", "travels", "turns"), [("linear", True, False), ("orbit", False, True), ("fixed", False, False)]
)
def test_each_camera_moves_in_its_own_way(camera, travels, turns):
    views = camera_path(np.random.default_rng(0), camera)
    first, second = next(views), next(views)
    assert (not np.allclose(first.target, second.target)) == travels
    assert (first.heading != second.heading) == turns
    assert {camera_of(seed) for seed in range(3)} == set(CAMERAS)


def test_objects_stay_in_view_through_a_long_clip():
    *_, last = generate_clip(2, 300)
    assert len(np.unique(last.id_map)) > 12


def test_a_written_clip_reads_back_as_a_mot_sequence(tmp_path):
    write_clip(tmp_path, 4, 5)
    (sequence,) = find_sequences(tmp_path)
    truth = read_boxes(sequence.truth)
    assert len(truth) and sequence.info.length == len(list(sequence.source.iterdir())) == 5
    for number, frame in enumerate(generate_clip(4, 5), 1):
        assert np.array_equal(truth.in_frame(number).xyxy, frame.xyxy)
        assert np.array_equal(truth.in_frame(number).ids, frame.ids)
