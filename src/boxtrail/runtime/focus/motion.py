"""The camera's motion from one look to the next. A run and its replay work it out alike."""

import numpy as np

from boxtrail.boxes import Detections
from boxtrail.runtime.frames.crop import Crop
from boxtrail.runtime.frames.letterbox import Shape, fit
from boxtrail.runtime.frames.pictures import Picture
from boxtrail.trackers import camera_motion

_GREY_SIZE = 256  # not the detector's, so that a replay needs no --imgsz


class MotionBetweenLooks:
    """Takes one source's looks in order. `area` is the part of the frame that is watched, as xyxy."""

    def __init__(self, frame_shape: Shape, pixel_aspect: float, area: tuple[int, int, int, int]) -> None:
        left, top, right, bottom = area
        crop = Crop(left, top, right - left, bottom - top)
        is_whole = left == top == 0 and bottom >= frame_shape[0] and right >= frame_shape[1]
        self._letterbox = fit(frame_shape, pixel_aspect, _GREY_SIZE, 1, None if is_whole else crop)
        self._grey: camera_motion.GreyFrame | None = None

    def estimate(self, picture: Picture, detections: Detections) -> np.ndarray | None:
        letterbox, crop = self._letterbox, self._letterbox.crop
        xyxy = detections.xyxy - crop.offset if crop else detections.xyxy
        small = picture.grey(letterbox.picture_shape, letterbox.part)
        previous, self._grey = self._grey, camera_motion.prepare(small, xyxy, letterbox.frame_shape[::-1])
        motion = camera_motion.estimate(previous, self._grey) if previous else None
        return crop.motion_in_frame(motion) if crop and motion is not None else motion
