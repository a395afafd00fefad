"""What an estimate of the camera's motion costs, beside Ultralytics', on one thread.

python benchmarks/tracker_motion.py
"""

import time
from collections.abc import Callable
from itertools import islice
from statistics import median

import cv2
import numpy as np
from recorded import Sequence, images, load, print_header, print_row

from boxtrail import defaults, vendors
from boxtrail.trackers import camera_motion

FRAMES = 150

Estimator = Callable[[np.ndarray, np.ndarray], object]  # from an image and its boxes


def ours(clip: Sequence) -> Estimator:
    size, previous = next(images(clip)).shape[1::-1], None

    def estimate(image: np.ndarray, xyxy: np.ndarray) -> None:
        nonlocal previous
        view = camera_motion.prepare(image, xyxy, size)
        camera_motion.estimate(previous or view, view)
        previous = view

    return estimate


def milliseconds(estimate: Estimator, clip: Sequence, *, is_shrunk: bool = False) -> float:
    """The median. A shrunken frame is the detector's input, which the pipeline has already."""
    seconds = []
    for image, found in islice(zip(images(clip), clip.detections, strict=True), FRAMES):
        if is_shrunk:
            scale = defaults.IMGSZ / max(image.shape)
            image = cv2.resize(image, None, fx=scale, fy=scale)
        started = time.perf_counter()
        estimate(image, found.xyxy)
        seconds.append(time.perf_counter() - started)
    return 1e3 * median(seconds)


if __name__ == "__main__":
    vendors.load("ultralytics", "benchmarking")
    from ultralytics.trackers.utils.gmc import GMC

    cv2.setNumThreads(1)
    print_header("ms per frame", "from the small frame", "from the full frame", "Ultralytics")
    for clip in load("clips"):
        small, full = milliseconds(ours(clip), clip, is_shrunk=True), milliseconds(ours(clip), clip)
        theirs = milliseconds(GMC("sparseOptFlow").apply, clip)
        print_row(clip.name, *(f"{value:.2f}" for value in (small, full, theirs)))
