"""Loading focus's kernels before a run, so that no frame waits for them."""

from functools import cache

import numpy as np

from boxtrail.boxes import Detections, Tracks
from boxtrail.runtime.focus.planner import Planner
from boxtrail.runtime.frames.letterbox import fit
from boxtrail.trackers import camera_motion

_FRAME_SHAPE = (512, 512)


@cache
def rehearse() -> None:
    """Plans the looks at a picture that changes, with one object in it."""
    planner = Planner(fit(_FRAME_SHAPE, 1.0, 256, 32), _FRAME_SHAPE, 30.0, lag=0)
    box = Detections(np.array([[8, 8, 24, 24]], np.float32), np.ones(1, np.float32), np.zeros(1, np.int64))
    tracks = Tracks(box.xyxy, np.ones(1, np.int64), box.scores, box.classes, np.zeros(1, np.int64))
    for number in range(3):
        thumbnail = np.zeros(planner.thumbnail_shape, np.uint8)
        thumbnail[:16, :16] = 100 * number
        if look := planner.plan(number / 30, thumbnail):
            planner.observe(look, planner.merge(look, [box] * len(look.mosaics)), tracks)
    grey = camera_motion.prepare(thumbnail, box.xyxy, _FRAME_SHAPE)
    camera_motion.estimate(grey, grey)
