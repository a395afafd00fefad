"""What the counting kernels remember between frames, as NumPy records."""

from typing import NamedTuple

import numpy as np

from boxtrail.jit import inlined
from boxtrail.trackers.state import Struct

LOST_AFTER = 3.0  # seconds unseen; a track that returns later takes up its visit again
VANISHED_WAIT = 2.8  # seconds after which a crossing no longer waits for a track that has vanished
TIME_SLACK = 1e-5  # seconds; files round their times

TRACK = np.dtype(
    [
        ("id", np.int64),
        ("label", np.int64),  # the class that leads its vote
        ("first_frame", np.int64),
        ("last_frame", np.int64),
        ("first_time", np.float64),
        ("last_time", np.float64),
        ("first_x", np.float64),  # of the anchor
        ("first_y", np.float64),
        ("x", np.float64),
        ("y", np.float64),
        ("frames", np.int64),  # 0 until it is seen, and once it is dropped
        ("shown_frame", np.int64),  # its last box, seen or carried
        ("shown_time", np.float64),
        ("size", np.float64),  # the longer side of its last box
        ("is_active", np.bool_),  # it is in `CounterState.active`
        ("has_lasted", np.bool_),  # it is at least `min_duration` old
        ("is_ready", np.bool_),  # it has lasted and its class has settled, so its crossings count
    ],
    align=True,
)

# One track's relation to one region. A side is -1 or 1, or 0 while the track has only been on the line.
RELATION = np.dtype(
    [
        ("side", np.int8),  # the side that it is counted on
        ("actual_side", np.int8),  # the side that its anchor is on now
        ("was_clear", np.bool_),  # it has been beyond the margin at some time
        ("was_just_clear", np.bool_),  # and since then, no crossing was accepted within the margin
        ("stayed", np.float64),  # seconds seen on the actual side
        ("flips", np.int64),  # changes of the actual side since it was last beyond the margin
        ("passed", np.int64),  # the sum of the sides flipped to, leaving out flips past a line's ends
        ("flip_frame", np.int64),
        ("flip_time", np.float64),
        ("visit_start", np.float64),  # NaN outside a zone
        ("dwell", np.float64),  # of its finished visits
        ("visit_dwell", np.float64),  # of the last of them
        ("is_resumed", np.bool_),  # the visit was counted when the track was lost, and only grows longer
        # How its box lies on a line; see straddling.py.
        ("began_on", np.int8),  # the anchor's side, while a track that began across the line may still count
        ("clear_side", np.int8),  # where the whole box last was
        ("clear_time", np.float64),
        ("is_passing", np.bool_),  # it would count if it vanished now
        ("presumed_side", np.int8),  # the side that it was counted onto when it vanished
    ],
    align=True,
)

FRAME = np.dtype([("number", np.int64), ("time", np.float64), ("rows_end", np.int64)])

# The kernels cannot make Python objects, so they log what happens and `Totals` reads the log.
CROSSED, VISITED, STAYED_ON, READY, DROPPED = range(5)
LOG_ENTRY = np.dtype(
    [
        *((name, np.int64) for name in ("kind", "id", "label", "is_ready", "region", "side", "frame")),
        ("time", np.float64),
        ("dwell", np.float64),
    ]
)

SCALARS = np.dtype(
    [
        ("anchor", np.float64, (2,)),
        ("margin", np.float64),
        ("min_duration", np.float64),
        ("class_wait", np.float64),
        ("active_count", np.int64),
        ("logged", np.int64),
    ]
)


class CounterState(NamedTuple):
    """Each track has a slot: its row in `tracks`, `votes` and `relations`."""

    scalars: np.ndarray  # one SCALARS
    regions: np.ndarray  # borders.REGION
    corners: np.ndarray
    tracks: np.ndarray  # TRACK
    votes: np.ndarray  # voting.VOTE
    relations: np.ndarray  # RELATION, (slots, regions)
    active: np.ndarray  # the slots of the tracks that are not lost
    log: np.ndarray  # LOG_ENTRY


@inlined
def add_log_entry(state: CounterState, kind: int, track: Struct) -> Struct:
    scalars = state.scalars[0]
    entry = state.log[scalars.logged]
    scalars.logged += 1
    entry.kind, entry.id, entry.label, entry.is_ready = kind, track.id, track.label, track.is_ready
    return entry
