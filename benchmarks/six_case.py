"""Six-case IoU of a million frames of about five boxes, beside a plain Python loop.

python benchmarks/six_case.py
"""

import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

from boxtrail.eval.metrics.six_case import six_case_iou
from boxtrail.formats.tables import BoxTable

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from plain_six_case import plain_frame_scores

FRAMES = 1_000_000
MOST_SECONDS, LEAST_SPEED_UP = 1.0, 100


def generate(frames: int) -> tuple[BoxTable, BoxTable]:
    """A detector that finds nine objects in ten and adds some false boxes. No two frames are alike."""
    random = np.random.default_rng(0)
    numbers = np.repeat(np.arange(1, frames + 1), random.poisson(5.5, frames))
    corners = random.uniform(0, 220, (len(numbers), 2))
    xyxy = np.hstack([corners, corners + random.uniform(15, 60, corners.shape)])
    ones = np.ones(len(numbers), np.int64)
    truth = BoxTable(numbers, ones, xyxy, ones, ones)
    found = BoxTable(numbers, ones, xyxy + random.normal(0, 2, xyxy.shape), ones, ones)
    return truth[random.random(len(truth)) < 0.91], found[random.random(len(found)) < 0.91]


def as_lists(table: BoxTable, frames: int) -> list[list[list[float]]]:
    boxes, bounds = table.xyxy.tolist(), np.searchsorted(table.frames, np.arange(1, frames + 2)).tolist()
    return [boxes[start:stop] for start, stop in pairwise(bounds)]


def main() -> None:
    truth, found = generate(FRAMES)
    six_case_iou(truth[:9], found[:9], FRAMES)  # loads the kernel
    times = []
    for _ in range(7):
        start = time.perf_counter()
        score = six_case_iou(truth, found, FRAMES).mean
        times.append(time.perf_counter() - start)
    ours = float(np.median(times))

    lists = as_lists(truth, FRAMES), as_lists(found, FRAMES)  # ready-made, so that only the loop is timed
    start = time.perf_counter()
    plain_score = sum(score for _, score in plain_frame_scores(*lists)) / FRAMES
    plain = time.perf_counter() - start

    print(f"{FRAMES:,} frames, {len(truth):,} true boxes, {len(found):,} predicted")
    print(f"Boxtrail      {ours:7.3f} s (from {min(times):.3f} to {max(times):.3f}), score {score:.6f}")
    print(f"plain Python  {plain:7.3f} s, score {plain_score:.6f}")
    print(f"{plain / ours:.0f} times faster")
    if abs(score - plain_score) > 1e-6:
        sys.exit("the scores differ")
    if ours > MOST_SECONDS or plain / ours < LEAST_SPEED_UP:
        sys.exit(f"missed: under {MOST_SECONDS:g} s and {LEAST_SPEED_UP} times the loop")


if __name__ == "__main__":
    main()
