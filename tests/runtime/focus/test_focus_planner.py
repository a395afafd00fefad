"""The planner, a stand-in detector of red squares, and the real tracker, together."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np
import pytest

from boxtrail import Detections, Tracker
from boxtrail.runtime.focus.planner import LAG, Planner, tracker_settings
from boxtrail.runtime.frames.crop import Crop
from boxtrail.runtime.frames.letterbox import fit
from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.trackers.settings import NAMED

FRAME, RATE = (432, 768), 30
SMALLEST_FOUND = 8  # input pixels, which is 24 of the frame's in the overview
GROUND = cv2.resize(np.random.default_rng(0).integers(90, 230, (27, 96), np.uint8), (2 * FRAME[1], FRAME[0]))


def picture(squares=(), pan=0):
    image = cv2.cvtColor(GROUND[:, pan : pan + FRAME[1]], cv2.COLOR_GRAY2BGR)
    for x, y, side in squares:
        cv2.rectangle(image, (x, y), (x + side - 1, y + side - 1), (0, 0, 120), -1)
    return ArrayPicture(image)


def detect(mosaic, shown):
    pixels = np.empty((*mosaic.shape, 3), np.uint8)
    mosaic.fill(pixels, shown)
    stats = cv2.connectedComponentsWithStats(cv2.inRange(pixels, (100, 0, 0), (255, 60, 60)))[2][1:, :4]
    stats = stats[stats[:, 2:].min(axis=1) >= SMALLEST_FOUND].astype(np.float32)
    xyxy = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]])
    return Detections(xyxy, np.full(len(xyxy), 0.9, np.float32), np.zeros(len(xyxy), np.int64))


@dataclass
class Outcome:
    looks: dict  # by frame
    tracks: dict

    @property
    def ids(self):
        return {identity for tracks in self.tracks.values() for identity in tracks.ids.tolist()}

    def inferred(self, start=0, stop=10**6):
        return [frame for frame, look in self.looks.items() if look.mosaics and start <= frame < stop]


def follow(scene, length, size=256, crop=None, **options):
    """`scene` gives a frame's picture from its number."""
    letterbox = fit(FRAME, 1.0, size, 32, crop)
    planner = Planner(letterbox, FRAME, RATE, **options)
    tracker, waiting = Tracker(tracker_settings(NAMED["trail"]), RATE), deque()
    outcome = Outcome({}, {})
    for frame in range(length):
        shown = scene(frame)
        if look := planner.plan(frame / RATE, shown.grey(planner.thumbnail_shape, letterbox.part)):
            outcome.looks[frame] = look
            waiting.append((frame, look, [detect(mosaic, shown) for mosaic in look.mosaics]))
        while len(waiting) > (LAG if frame < length - 1 else 0):
            number, look, found = waiting.popleft()
            detections = planner.merge(look, found)
            outcome.tracks[number] = tracker.update(detections, look.time)
            planner.observe(look, detections, outcome.tracks[number])
    return outcome


def walker(frame):
    return picture([(100 + 3 * frame, 200, 60)])


@pytest.mark.parametrize(
    "options",
    [{"small_shape": (128, 128)}, {"size": (256, 256)}, {"crop": Crop(61, 41, 640, 360)}],
    ids=["two shapes", "static engine", "cropped"],
)
def test_a_small_walker_is_found_and_followed_with_few_looks(options):
    outcome = follow(lambda frame: picture([(100 + frame, 200, 18)]), 60, **options)
    assert outcome.ids == {1}
    assert len(outcome.inferred(20)) == 10
    for frame in outcome.inferred(20):
        assert outcome.tracks[frame].xyxy[0] == pytest.approx([100 + frame, 200, 118 + frame, 218], abs=2.5)
    if "size" in options:
        assert {mosaic.shape for look in outcome.looks.values() for mosaic in look.mosaics} == {(256, 256)}


def test_a_still_object_keeps_its_track_for_nothing_and_loses_it_when_it_goes():
    outcome = follow(lambda frame: picture([(300, 200, 18)] if frame < 125 else []), 140)
    assert outcome.inferred(80, 125) == []
    assert {len(tracks) for frame, tracks in outcome.tracks.items() if 10 < frame < 125} == {1}
    assert 125 in outcome.tracks
    assert {len(tracks) for frame, tracks in outcome.tracks.items() if frame >= 125} == {0}


def test_an_unchanged_picture_is_checked_again_now_and_then():
    still = picture()
    assert len(follow(lambda frame: still, 330).inferred(100)) == 2


def test_a_ticking_clock_is_soon_ignored_but_an_object_there_is_not():
    def scene(frame):
        image = picture([(20, 10, 40)] if frame >= 140 else []).bgr(FRAME)
        image[24:48, 24:48] = image[24:48, 24:48] if frame >= 140 else 255 * (frame // 10 % 2)
        return ArrayPicture(image)

    outcome = follow(scene, 148)
    assert outcome.inferred(20, 40)
    assert outcome.inferred(80, 140) == []
    assert outcome.ids == {1}


@pytest.mark.parametrize("first", range(20, 24))
@pytest.mark.parametrize("pan", [0, 5])
def test_an_object_that_shows_for_four_frames_is_tracked(first, pan):
    def scene(frame):
        return picture([(500, 100, 40)] if first <= frame < first + 4 else [], pan * frame)

    assert follow(scene, 32).ids == {1}


def test_a_ball_is_looked_at_in_every_frame_and_keeps_its_id():
    outcome = follow(lambda frame: picture([(40 * (frame - 21), 200, 30)] if frame > 20 else []), 39)
    assert outcome.inferred(21) == list(range(21, 39))
    assert outcome.ids == {1}


def test_a_repeated_frame_is_not_looked_at():
    outcome = follow(lambda frame: picture([(40 * (frame // 2), 200, 60)]), 34)
    assert outcome.inferred(10) == list(range(10, 34, 2))


def test_a_cut_is_looked_at_at_once_and_its_small_objects_are_found():
    outcome = follow(lambda frame: picture([(600, 300, 18)], 700) if frame >= 21 else picture(), 110)
    assert 21 in outcome.inferred()
    assert outcome.ids == {1}


@pytest.mark.parametrize(("effort", "stride"), [(0.5, 8), (1, 4), (2, 2), (4, 1)])
def test_effort_sets_how_often_it_looks(effort, stride):
    assert set(np.diff(follow(walker, 50, effort=effort).inferred(15))) == {stride}


def test_two_runs_plan_the_same_looks():
    def crops():
        looks = follow(walker, 30, small_shape=(128, 128)).looks
        return {frame: [mosaic.crops.tolist() for mosaic in look.mosaics] for frame, look in looks.items()}

    assert crops() == crops()


@pytest.mark.parametrize("frame_shape", [(1, 1), (17, 3001), (2161, 33), (241, 255), (1081, 1921)])
@pytest.mark.parametrize(
    ("size", "small"), [(32, None), (256, (128, 128)), ((256, 256), None), (640, (320, 320))]
)
def test_any_shape_clock_and_boxes_give_crops_inside_the_frame_and_the_input(frame_shape, size, small):
    random = np.random.default_rng(0)
    planner = Planner(fit(frame_shape, 1.0, size, 32), frame_shape, RATE, small_shape=small)
    tracker, thumbnail, time = Tracker(), np.zeros(planner.thumbnail_shape, np.uint8), 0.0
    for _ in range(25):
        time += random.choice([0, 1 / RATE, 0.2, -3, 1000])
        planner.effort = random.choice([0.25, 1, 4])
        thumbnail[random.random(thumbnail.shape) < random.choice([0, 0.002, 1])] = random.integers(256)
        if not (look := planner.plan(time, thumbnail)):
            continue
        found = []
        for mosaic in look.mosaics:
            assert ((mosaic.crops[:, :2] >= 0) & (mosaic.crops[:, :2] < mosaic.crops[:, 2:])).all()
            assert (mosaic.crops[:, 2:] <= frame_shape[::-1]).all()
            assert (mosaic.places[:, :2] + mosaic.places[:, 2:] <= mosaic.shape[::-1]).all()
            corners = random.uniform(0, mosaic.shape[::-1], (random.choice([0, 3, 100]), 2))
            xyxy = np.hstack([corners, corners + random.uniform(0.1, 30, corners.shape)]).astype(np.float32)
            found.append(
                Detections(xyxy, random.random(len(xyxy), np.float32), np.zeros(len(xyxy), np.int64))
            )
        detections = planner.merge(look, found)
        assert ((detections.xyxy >= 0) & (detections.xyxy <= np.add(frame_shape[::-1] * 2, 1e-3))).all()
        planner.observe(look, detections, tracker.update(detections, time))
