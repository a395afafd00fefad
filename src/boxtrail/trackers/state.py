"""What a tracker remembers and works in, as NumPy records that the kernels read by field name."""

from typing import Any, NamedTuple

import numpy as np

from boxtrail.trackers.assignment import COLUMN, PAIR
from boxtrail.trackers.overlaps import allocate_sets

Record = Any  # one element of an array of records

TRACK = np.dtype(
    [
        # One filter for each of centre x, centre y, width (or aspect) and height.
        ("mean", np.float64, (4,)),
        ("velocity", np.float64, (4,)),
        ("variance", np.float64, (4,)),
        ("covariance", np.float64, (4,)),  # of mean and velocity
        ("velocity_variance", np.float64, (4,)),
        ("origin", np.float32, (2,)),  # the first box's centre, until it has been reported
        ("id", np.int64),  # 0 until confirmed
        ("label", np.int64),
        ("label_lead", np.float64),  # recent votes for the label, less those against
        ("hits", np.int64),
        ("age", np.float64),  # seconds from the first match to the last
        ("unseen", np.float64),  # seconds since the last match
        ("unwatched", np.float64),  # how many of those it spent outside the regions looked at, and not lost
        ("usual_score", np.float64),
        ("evidence", np.float64),  # that it is a real object
        ("column", np.int64),  # of the detection matched in this update, or -1
        ("coverage", np.int8),  # how much of it was looked at in this update; see coverage.py
        ("lost", np.bool_),  # missed when it was last looked at
        ("ended", np.bool_),
    ],
    align=True,
)

DETECTION = np.dtype(
    [
        ("row", np.int64),  # in the caller's detections
        ("label", np.int64),
        ("score", np.float64),
        ("strength", np.float64),  # the score as a share of the scene's usual one; 0 for a duplicate
        ("track", np.int64),  # the index of the one that it matched or began, or -1
    ],
    align=True,
)

SCENE = np.dtype(
    [
        ("track_count", np.int64),
        ("detection_count", np.int64),
        ("last_id", np.int64),
        ("updates", np.int64),
        ("period", np.float64),  # seconds a frame, nominally
        ("time", np.float64),  # of the last update, as reckoned
        ("stated_time", np.float64),  # and as given
        ("step", np.float64),  # seconds between the last two updates
        # The tracker is not told the picture's size, so these two xyxy stand in for it.
        ("extent", np.float64, (4,)),  # around every earlier detection
        ("looked_extent", np.float64, (4,)),  # around every region looked at
        # What trail has learnt.
        ("usual_score", np.float64),
        ("strength_per_score", np.float64),
        ("unrest", np.float64, (4,)),  # squared prediction errors, as a share of what the filter expected
        ("matches", np.float64),  # how many the above rest on
    ],
    align=True,
)

PAIRS_PER_TRACK = 16  # a track keeps its best, so that no heap of boxes can exhaust memory


class Workspace(NamedTuple):
    """Every array that an update needs, with room for the tracks and the detections together."""

    scene: np.ndarray
    settings: np.ndarray
    tracks: np.ndarray
    looks: np.ndarray  # (room, length of an embedding), each track's appearance
    found: np.ndarray  # DETECTION
    boxes: np.ndarray  # (room, 4), their xyxy
    sets: np.ndarray  # their index
    near: np.ndarray  # the answer to a query of it
    starts: np.ndarray
    pairs: np.ndarray
    columns: np.ndarray
    matches: np.ndarray


def allocate(scene: np.ndarray, settings: np.ndarray, room: int, look_length: int) -> Workspace:
    return Workspace(
        scene,
        settings,
        tracks=np.zeros(room, TRACK),
        looks=np.zeros((room, look_length), np.float32),
        found=np.zeros(room, DETECTION),
        boxes=np.zeros((room, 4)),
        sets=allocate_sets(room),
        near=np.zeros(room, np.uint32),
        starts=np.zeros(room + 1, np.int64),
        pairs=np.zeros(room * PAIRS_PER_TRACK, PAIR),
        columns=np.zeros(room, COLUMN),
        matches=np.zeros(room, np.int64),
    )


def new_scene(frame_rate: float) -> np.ndarray:
    scene = np.zeros(1, SCENE)
    scene["period"], scene["time"], scene["stated_time"] = 1 / float(frame_rate), np.nan, np.nan
    scene["extent"] = scene["looked_extent"] = np.inf, np.inf, -np.inf, -np.inf
    scene["unrest"] = 1
    return scene
