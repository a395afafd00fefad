"""The change map, packing and merging, each alone."""

from itertools import combinations

import av
import cv2
import numpy as np
import pytest

from boxtrail import Detections
from boxtrail.runtime.focus.changes import ChangeMap, clear_under, count_under
from boxtrail.runtime.focus.layout import Layout
from boxtrail.runtime.focus.looks import Look, Mosaic
from boxtrail.runtime.focus.merging import merge
from boxtrail.runtime.focus.overview import Overview
from boxtrail.runtime.focus.packing import UNPLACED, join, pack
from boxtrail.runtime.focus.survey import Tiles
from boxtrail.runtime.frames.letterbox import fit
from boxtrail.runtime.frames.video_pictures import Orientation, VideoPicture

FRAME = (720, 1280)


def overview_of(frame=FRAME, size=256):
    return Overview(fit(frame, 1.0, size, 32), frame)


def random_regions(random, count):
    corners, sides = random.uniform(0, (216, 104), (count, 2)), random.uniform(2, 40, (count, 2))
    return np.column_stack([corners, corners + sides, random.uniform(1, 3, count)])


def holds(outer, inner):
    return (outer[..., :2] <= inner[:2] + 1e-6).all(-1) & (outer[..., 2:4] >= inner[2:4] - 1e-6).all(-1)


@pytest.mark.parametrize("seed", range(10))
def test_joined_regions_hold_every_region_at_no_less_zoom(seed):
    regions = random_regions(np.random.default_rng(seed), 30)
    joined = regions.copy()
    joined = joined[: join(joined, 160, 256)]
    assert len(joined) < len(regions)
    assert ((joined[:, 2:4] - joined[:, :2]) * joined[:, 4:] <= (256, 160)).all()
    assert all((holds(joined, region) & (joined[:, 4] >= region[4])).any() for region in regions)


@pytest.mark.parametrize("seed", range(10))
def test_packed_regions_lie_inside_their_inputs_and_apart(seed):
    regions, inputs = random_regions(np.random.default_rng(seed), 60), np.array([[160, 256], [128, 128]])
    places = pack(regions, inputs)
    is_placed = places[:, 0] != UNPLACED
    assert 10 < is_placed.sum() < len(regions)
    sides = (regions[:, 2:4] - regions[:, :2]) * regions[:, 4:]
    assert abs(places[:, 3:] - sides)[is_placed].max() <= 0.5
    places = places[is_placed]
    assert (places[:, 1:3] + places[:, 3:] <= inputs[places[:, 0], ::-1]).all()
    for one, other in combinations(places, 2):
        are_apart = (one[1:3] + one[3:] < other[1:3]).any() or (other[1:3] + other[3:] < one[1:3]).any()
        assert one[0] != other[0] or are_apart


@pytest.mark.parametrize(("size", "small"), [(256, (128, 128)), ((256, 256), None)])
@pytest.mark.parametrize(("count", "budget"), [(1, 1), (8, 0.5), (8, 2), (60, 3)])
def test_a_layout_shows_every_region_within_its_budget(size, small, count, budget):
    overview, regions = overview_of(size=size), random_regions(np.random.default_rng(count), count)
    mosaics, _ = Layout(overview, small).arrange(regions, np.empty((0, 5)), False, budget)
    assert sum(np.prod(mosaic.shape) for mosaic in mosaics) <= max(budget, 1) * np.prod(overview.input_shape)
    assert {mosaic.shape for mosaic in mosaics} <= {overview.input_shape, small}
    crops = overview.from_frame(np.concatenate([mosaic.crops for mosaic in mosaics]))
    assert all(holds(crops, region).any() for region in regions)


@pytest.mark.parametrize("frame", [(1080, 1920), (576, 768), (370, 1224), (1280, 720)])
@pytest.mark.parametrize("size", [256, (256, 256)])
def test_tiles_cover_the_picture_magnified(frame, size):
    overview = overview_of(frame, size)
    tiles, unseen = Tiles(overview).regions, np.ones((overview.height, overview.width), bool)
    clear_under(unseen, np.ascontiguousarray(tiles[:, :4]))
    assert not unseen.any()
    assert tiles[:, 4].min() > 1.3
    assert ((tiles[:, 2:4] - tiles[:, :2]) * tiles[:, 4:] < np.add(overview.input_shape[::-1], 0.5)).all()


def test_a_picture_no_larger_than_the_input_has_no_tiles():
    assert not len(Tiles(overview_of((256, 256))).regions)


def test_cells_are_counted_under_boxes_that_reach_outside():
    boxes = np.array([[-5, -5, 1.5, 1], [2.5, 1, 99, 99], [9, 9, 12, 12], [-4, -4, -1, -1]])
    assert count_under(np.ones((3, 4), bool), boxes).tolist() == [2, 4, 0, 0]


def watching(first):
    changes = ChangeMap(first.shape)
    changes.accept(first)
    return changes


@pytest.fixture
def ground():
    return cv2.resize(np.random.default_rng(0).integers(40, 160, (18, 32), np.uint8), (128, 72))


@pytest.mark.parametrize(("noise", "flicker"), [(0, 0), (4, 0), (0, 0.15), (4, 0.15)])
def test_noise_and_flicker_are_no_change_but_a_small_object_is(ground, noise, flicker):
    random = np.random.default_rng(1)

    def filmed(scene):
        lit = scene * (1 + random.uniform(-flicker, flicker))
        return (lit + random.normal(0, noise, scene.shape)).clip(0, 255).astype(np.uint8)

    changes = watching(filmed(ground))
    assert [changes.compare(filmed(ground)) for _ in range(20)] == [(False, False)] * 20
    ground[20:24, 40:44] = 240
    assert changes.compare(filmed(ground)) == (True, True)
    assert np.argwhere(changes.changed).tolist() == [[5, 10]]


def test_a_slow_change_adds_up_and_is_not_sudden(ground):
    changes, answers = watching(ground), []
    for _ in range(8):
        ground[20:28, 40:48] += 1
        answers.append(changes.compare(ground))
        changes.accept(ground)
    assert answers == [(False, False)] * 5 + [(True, False)] + [(False, False)] * 2


def test_a_steady_pan_is_a_change_but_not_a_sudden_one(ground):
    changes = watching(ground)
    answers = [changes.compare(np.roll(ground, shift, axis=1)) for shift in range(2, 20, 2)]
    assert answers[1:] == [(True, False)] * 8


def detections(*rows):
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Detections(table[:, :4].copy(), table[:, 4].copy(), table[:, 5].astype(np.int64))


def merged(in_overview=(), in_crop=(), previous=(), changed=False):
    """The overview is at a fifth of the frame's scale. The crop, of 100,100 to 200,200, is at 10,20."""
    whole = Mosaic((160, 256), FRAME, np.array([[0, 0, 1280, 720]]), np.array([[0, 0, 256, 144]]))
    crop = Mosaic((128, 128), FRAME, np.array([[100, 100, 200, 200]]), np.array([[10, 20, 100, 100]]))
    look = Look(0, [whole, crop], np.full((18, 32), changed))
    found = merge(
        look, [detections(*in_overview), detections(*in_crop)], detections(*previous), overview_of()
    )
    return np.column_stack([found.xyxy, found.scores, found.classes]).astype(float).round(2).tolist()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        pytest.param(
            {"in_overview": [[24, 24, 32, 36, 0.4, 0]], "in_crop": [[31, 41, 71, 101, 0.8, 0]]},
            [[121, 121, 161, 181, 0.8, 0]],
            id="an object seen twice keeps its stronger box",
        ),
        pytest.param(
            {"in_overview": [[24, 24, 32, 36, 0.4, 1]], "in_crop": [[30, 40, 70, 100, 0.8, 0]]},
            [[120, 120, 160, 180, 0.8, 0], [120, 120, 160, 180, 0.4, 1]],
            id="classes are kept apart",
        ),
        pytest.param(
            {"in_overview": [[30, 20, 60, 80, 0.4, 0]], "in_crop": [[60, 30, 110, 120, 0.9, 0]]},
            [[150, 100, 300, 400, 0.4, 0]],
            id="a cut part of a larger object is dropped",
        ),
        pytest.param(
            {"in_crop": [[60, 30, 115, 100, 0.8, 0]]},
            [[150, 110, 200, 180, 0.4, 0]],
            id="a lone cut box is weakened",
        ),
        pytest.param(
            {"in_overview": [[0, 0, 20, 40, 0.8, 0]]}, [[0, 0, 100, 200, 0.8, 0]], id="the frame cuts nothing"
        ),
        pytest.param({"in_crop": [[112, 0, 128, 16, 0.9, 0]]}, [], id="a box in the padding is dropped"),
        pytest.param(
            {"previous": [[600, 300, 640, 340, 0.8, 0], [700, 300, 740, 340, 0.3, 0]]},
            [[600, 300, 640, 340, 0.8, 0]],
            id="a sure, still and small object is repeated",
        ),
        pytest.param(
            {"previous": [[600, 300, 640, 340, 0.8, 0]], "changed": True}, [], id="unless it changed"
        ),
        pytest.param({"previous": [[120, 120, 160, 160, 0.8, 0]]}, [], id="or a crop shows that it has gone"),
    ],
)
def test_merging(given, expected):
    assert merged(**given) == expected


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le", "bgr24"])
@pytest.mark.parametrize("orientation", [Orientation(), Orientation(True, -1, 1)])
def test_a_video_thumbnail_shows_the_upright_part(ground, pixel_format, orientation):
    frame = av.VideoFrame.from_ndarray(cv2.cvtColor(ground, cv2.COLOR_GRAY2BGR), "bgr24")
    thumbnail = VideoPicture(frame.reformat(format=pixel_format), orientation).grey(
        (16, 24), (0, 0.5, 0.5, 1)
    )
    upright = orientation.apply(ground)
    expected = cv2.resize(upright[len(upright) // 2 :, : upright.shape[1] // 2], (24, 16))
    assert thumbnail.dtype == np.uint8
    assert np.corrcoef(thumbnail.ravel(), expected.ravel())[0, 1] > 0.99
