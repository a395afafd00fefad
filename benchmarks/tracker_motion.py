"""What an estimate of the camera's motion costs, beside Ultralytics', on one thread.

python benchmarks/tracker_motion.py
"""

import time
from itertools import islice

import cv2
import numpy as np
from recorded import Sequence, images, load, print_header, print_row

from boxtrail import defaults, vendors
from boxtrail.trackers import camera_motion

FRAMES = 150


def measure(sequence: Sequence) -> np.ndarray:
    """Median milliseconds: ours from the detector's small frame, ours from the full frame, and theirs."""
    from ultralytics.trackers.utils.gmc import GMC

    theirs, views, seconds = GMC("sparseOptFlow"), {}, []

    def ours(kind: str, image: np.ndarray, xyxy: np.ndarray, size: tuple[int, int]) -> None:
        view = camera_motion.prepare(image, xyxy, size)
        camera_motion.estimate(views.get(kind, view), view)
        views[kind] = view

    for full, found in islice(zip(images(sequence), sequence.detections, strict=True), FRAMES):
        size = full.shape[1], full.shape[0]
        small = cv2.resize(full, None, fx=defaults.IMGSZ / max(size), fy=defaults.IMGSZ / max(size))
        marks = [time.perf_counter()]
        for kind, image in ("small", small), ("full", full):
            ours(kind, image, found.xyxy, size)
            marks.append(time.perf_counter())
        theirs.apply(full, found.xyxy)
        seconds.append(np.diff([*marks, time.perf_counter()]))
    return 1e3 * np.median(seconds, axis=0)


if __name__ == "__main__":
    vendors.load("ultralytics", "benchmarking")
    cv2.setNumThreads(1)
    print_header("ms per frame", "from the small frame", "from the full frame", "Ultralytics")
    for sequence in load("clips"):
        print_row(sequence.name, *(f"{value:.2f}" for value in measure(sequence)))
