"""Latency in a user's own loop. Run as a script, it times Boxtrail: own_loop.py MODEL VIDEO."""

import statistics
import sys
from time import perf_counter

import cv2

WARM_UP = 20
FRAMES = 300


def median_latency(video, step):
    """Milliseconds for `step(image)`, on frames that OpenCV has already decoded."""
    capture = cv2.VideoCapture(video)
    images = [capture.read()[1] for _ in range(FRAMES)]
    seconds = []
    for image in images:
        started = perf_counter()
        step(image)
        seconds.append(perf_counter() - started)
    return 1e3 * statistics.median(seconds[WARM_UP:])


if __name__ == "__main__":
    import boxtrail

    detector, tracker = boxtrail.Detector(sys.argv[1]), boxtrail.Tracker("bytetrack")
    print(median_latency(sys.argv[2], lambda image: tracker.update(detector(image))))
