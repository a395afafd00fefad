"""Updates that cover only part of the picture, and the forecast that says where to look next."""

import numpy as np
import pytest

from boxtrail import InputError, Tracker
from boxtrail.trackers.settings import NAMED
from boxtrail.trackers.tracker import TrackState

LEFT_BOX, RIGHT_BOX = [100, 100, 140, 180, 0.9, 0], [500, 100, 540, 180, 0.9, 0]
LEFT_HALF, RIGHT_HALF, PICTURE = [0, 0, 320, 360], [320, 0, 640, 360], [0, 0, 640, 360]
TENTATIVE, TRACKED, LOST = TrackState

pytestmark = pytest.mark.parametrize("name", NAMED)


def following_both(name):
    tracker = Tracker(name, frame_rate=10)
    for _ in range(3):
        tracker.update([LEFT_BOX, RIGHT_BOX])
    return tracker


def walker(frame):
    return [[100 + 5 * frame, 100, 140 + 5 * frame, 180, 0.9, 0]]


@pytest.mark.parametrize(
    ("regions", "states"),
    [
        (None, [LOST, LOST]),
        ([PICTURE], [LOST, LOST]),
        ([], [TRACKED, TRACKED]),
        ([LEFT_HALF], [LOST, TRACKED]),
        ([[0, 0, 520, 360]], [LOST, TRACKED]),  # cuts the right box in two
        ([[0, 0, 520, 360], [520, 0, 640, 360]], [LOST, LOST]),
    ],
)
def test_only_a_track_that_was_looked_at_is_missed(name, regions, states):
    tracker = following_both(name)
    assert len(tracker.update([], looked_at=regions)) == 0
    assert tracker.predict().states.tolist() == states


def test_unwatched_track_is_not_reported_and_outlives_a_lost_one(name):
    tracker = following_both(name)
    for _ in range(50):
        assert tracker.update([LEFT_BOX], looked_at=[LEFT_HALF]).ids.tolist() == [1]
    # ByteTrack gives so weak a box only to a track that is not lost.
    assert tracker.update([[*RIGHT_BOX[:4], 0.2, 0]], looked_at=[RIGHT_HALF]).ids.tolist() == [2]


@pytest.mark.parametrize(("seconds", "ids"), [(1.5, [1, 2]), (2.5, [2]), (11.5, [2]), (12.5, [])])
def test_every_track_ends_in_time_without_a_look(name, seconds, ids):
    tracker = following_both(name)
    tracker.update([RIGHT_BOX])
    for _ in range(int(10 * seconds)):
        tracker.update([], looked_at=[])
    assert tracker.predict().ids.tolist() == ids


def test_tentative_track_waits_for_its_next_look(name):
    tracker = Tracker(name)
    tracker.update([])
    tracker.update([RIGHT_BOX])
    for _ in range(5):
        tracker.update([], looked_at=[LEFT_HALF])
    assert (tracker.predict().ids.tolist(), tracker.predict().states.tolist()) == ([0], [TENTATIVE])
    assert tracker.update([RIGHT_BOX], looked_at=[RIGHT_HALF]).ids.tolist() == [1]


def test_track_that_a_region_cuts_still_takes_its_box(name):
    tracks = following_both(name).update([[500, 100, 530, 180, 0.9, 0]], looked_at=[[320, 0, 530, 360]])
    assert tracks.ids.tolist() == [2]


def test_unwatched_track_leaves_a_neighbour_alone(name):
    tracks = following_both(name).update([[145, 100, 185, 180, 0.9, 0]], looked_at=[[142, 0, 320, 360]])
    assert len(tracks) == 0


def test_object_that_leaves_the_picture_is_missed(name):
    tracker = Tracker(name, frame_rate=10)
    for frame in range(20):
        tracker.update(walker(frame), looked_at=[[0, 0, 235, 360]])
    for _ in range(15):
        tracker.update([], looked_at=[])
    assert tracker.predict().xyxy[0, 0] > 235
    tracker.update([], looked_at=[[0, 0, 235, 360]])
    assert tracker.predict().states.tolist() == [LOST]


def test_forecast_moves_on_in_seconds_and_changes_nothing(name):
    asked, left_alone = Tracker(name, frame_rate=10), Tracker(name, frame_rate=10)
    assert asked.predict().xyxy.shape == (0, 4)
    for frame in range(31):
        asked.predict(frame + 5.0)
        tracks = [tracker.update(walker(frame), frame / 10) for tracker in (asked, left_alone)]
        assert tracks[0].xyxy.tolist() == tracks[1].xyxy.tolist()
    forecast = asked.predict(4.0)
    assert forecast.xyxy[0] == pytest.approx(walker(40)[0][:4], abs=1)
    assert forecast.velocities[0] == pytest.approx([50, 0], abs=1)
    assert forecast.seconds_unseen == pytest.approx([1])
    assert len(asked.predict(60.0).ids) == 0


@pytest.mark.parametrize("regions", [PICTURE, [[0, 0, 9]], [[9, 0, 0, 9]], [[0, 0, np.nan, 9]], "all"])
def test_wrong_regions_are_refused(name, regions):
    tracker = following_both(name)
    with pytest.raises(InputError, match="looked_at"):
        tracker.update([], looked_at=regions)
    assert tracker.predict().states.tolist() == [TRACKED, TRACKED]
