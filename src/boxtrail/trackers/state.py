"""A tracker's state and scratch arrays, as NumPy records that the kernels read by field name."""

from typing import Any, NamedTuple

import numpy as np

from boxtrail.boxes import Box
from boxtrail.jit import inlined
from boxtrail.trackers.assignment import COLUMN, PAIR
from boxtrail.trackers.overlaps import allocate_bit_sets

Struct = Any  # one element of an array of records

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
        ("label_lead", np.float64),  # the scores of recent boxes with this class, less those of other classes
        ("hits", np.int64),  # how many detections it has matched
        ("age", np.float64),  # seconds from the first match to the last
        ("unseen", np.float64),  # seconds since the last match
        ("unwatched", np.float64),  # how many of those it spent outside the regions looked at, and not lost
        ("usual_score", np.float64),  # a running mean over its detections
        ("evidence", np.float64),  # that it is a real object; enough of it confirms the track
        ("lifetime", np.float64),  # seconds that it waits while it is lost
        ("last_box", np.float64, (4,)),  # of its last match, moved with the camera since
        ("last_score", np.float64),
        ("total_score", np.float64),  # of all its matches
        # What it takes to follow a hidden object; see cover.py.
        ("pace", np.float64, (2,)),  # a running mean of its velocity
        ("whole", np.float64, (4,)),  # `mean` when its box was last whole
        ("whole_pace", np.float64, (2,)),
        ("since_whole", np.float64),  # seconds from then to its last match
        ("is_dormant", np.bool_),  # lost for so long that only a new track can continue it
        ("is_guided", np.bool_),  # its lane has given it a velocity; see flow.py
        ("column", np.int32),  # the index in `detections` of its match in this update, or -1
        ("coverage", np.int8),  # how much of it was looked at in this update; see coverage.py
        ("lost", np.bool_),  # missed when it was last looked at
        ("ended", np.bool_),  # it is removed at the end of this update
    ],
    align=True,
)

DETECTION = np.dtype(
    [
        ("row", np.int64),  # in the caller's detections
        ("label", np.int64),
        ("score", np.float64),
        ("strength", np.float64),  # the score as a share of the scene's usual one
        ("is_double", np.bool_),  # a box of another class lies on it, and scores higher
        ("track", np.int64),  # the index of the track that it matched or started, or -1
    ],
    align=True,
)

SCENE = np.dtype(
    [
        ("track_count", np.int64),
        ("detection_count", np.int64),
        ("last_id", np.int64),
        ("updates", np.int64),
        ("period", np.float64),  # seconds a frame, at the nominal frame rate
        ("time", np.float64),  # of the last update, corrected if it was missing or ran backwards
        ("stated_time", np.float64),  # of the last update, as the caller gave it
        ("step", np.float64),  # seconds between the last two updates
        # The tracker is not told the picture's size, so these two xyxy stand in for it.
        ("extent", np.float64, (4,)),  # around every earlier detection
        ("looked_extent", np.float64, (4,)),  # around every region looked at
        # What trail has learnt.
        ("usual_score", np.float64),  # a running mean over matched detections
        ("strength_per_score", np.float64),
        ("noise_scale", np.float64, (4,)),  # mean squared prediction error, over what the filter expected
        ("learnt_matches", np.float64),  # how many matches those means rest on
        ("doubts_direction", np.bool_),  # see flow.py
        # Repeated pictures; see repeats.py.
        ("total_score", np.float64),  # of the last update's detections
        ("repeated", np.float64),  # seconds for which they have not changed
        ("since_jump", np.float64),  # seconds since such a run ended soon, with a jump
    ],
    align=True,
)

PAIRS_PER_TRACK = 16  # a track keeps only its best candidates, so a pile of boxes cannot exhaust memory


class Workspace(NamedTuple):
    """Every array that an update needs, with capacity for the tracks and the detections together."""

    scene: np.ndarray
    settings: np.ndarray
    tracks: np.ndarray  # TRACK
    embeddings: np.ndarray  # (capacity, length of an embedding), each track's appearance
    detections: np.ndarray  # DETECTION, the usable ones of this update
    boxes: np.ndarray  # (capacity, 4), their xyxy
    bit_sets: np.ndarray  # a spatial index of the boxes; see overlaps.py
    near: np.ndarray  # the boxes that the last query of that index returned
    candidates: np.ndarray  # the same, for a query that must outlast others
    # The matching problem and its solution; see assignment.py.
    starts: np.ndarray
    pairs: np.ndarray
    columns: np.ndarray
    matches: np.ndarray


def allocate(scene: np.ndarray, settings: np.ndarray, capacity: int, embedding_length: int) -> Workspace:
    return Workspace(
        scene,
        settings,
        tracks=np.zeros(capacity, TRACK),
        embeddings=np.zeros((capacity, embedding_length), np.float32),
        detections=np.zeros(capacity, DETECTION),
        boxes=np.zeros((capacity, 4)),
        bit_sets=allocate_bit_sets(capacity),
        near=np.zeros(capacity, np.uint32),
        candidates=np.zeros(capacity, np.uint32),
        starts=np.zeros(capacity + 1, np.int64),
        pairs=np.zeros(capacity * PAIRS_PER_TRACK, PAIR),
        columns=np.zeros(capacity, COLUMN),
        matches=np.zeros(capacity, np.int64),
    )


@inlined
def last_box(track: Struct) -> Box:
    return track.last_box[0], track.last_box[1], track.last_box[2], track.last_box[3]


def new_scene(frame_rate: float) -> np.ndarray:
    scene = np.zeros(1, SCENE)
    scene["period"], scene["time"], scene["stated_time"] = 1 / float(frame_rate), np.nan, np.nan
    scene["extent"] = scene["looked_extent"] = np.inf, np.inf, -np.inf, -np.inf
    scene["noise_scale"], scene["since_jump"] = 1, np.inf
    return scene
