"""What a tracker remembers, as NumPy records that the kernels read by field name."""

from typing import Any

import numpy as np

Record = Any  # one element of an array of records

TRACK = np.dtype(
    [
        # One filter for each of centre x, centre y, width (or aspect) and height.
        ("mean", np.float64, (4,)),
        ("velocity", np.float64, (4,)),
        ("variance", np.float64, (4,)),
        ("covariance", np.float64, (4,)),  # of mean and velocity
        ("velocity_variance", np.float64, (4,)),
        ("id", np.int64),  # 0 until confirmed
        ("label", np.int64),
        ("detection", np.int64),  # matched in this update, or -1
        ("score", np.float64),
        ("age", np.float64),  # seconds from the first match to the last
        ("unseen", np.float64),  # seconds since the last match
        ("lost", np.bool_),  # missed in the last update
        ("ended", np.bool_),
    ],
    align=True,
)

SCENE = np.dtype(
    [
        ("track_count", np.int64),
        ("last_id", np.int64),
        ("updates", np.int64),
        ("period", np.float64),  # seconds a frame, nominally
        ("time", np.float64),  # of the last update
        ("step", np.float64),  # seconds between the last two updates
    ],
    align=True,
)
