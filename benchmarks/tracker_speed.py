"""Microseconds per `update`, beside the native rivals, and how that grows with the number of objects.

python benchmarks/tracker_speed.py
"""

import time
from collections import deque
from itertools import starmap
from statistics import median

import numpy as np
from recorded import SETS, Contender, Sequence, boxtrail, load, print_header, print_row
from rival_trackers import NATIVE

from boxtrail import Detections
from boxtrail.trackers.settings import NAMED

ROUNDS = 5
CROWDS = (100, 300, 1000)


def microseconds(contender: Contender, sequences: list[Sequence]) -> float:
    seconds = 0.0
    for session in map(contender, sequences):
        started = time.perf_counter()
        deque(starmap(session.update, session.arguments), maxlen=0)
        seconds += time.perf_counter() - started
    return 1e6 * seconds / sum(len(sequence.detections) for sequence in sequences)


def compare(contenders: dict[str, Contender], columns: dict[str, list[Sequence]]) -> None:
    times = {name: {column: [] for column in columns} for name in contenders}
    for column, sequences in columns.items():
        for _ in range(ROUNDS):  # in turn, so that a slow spell falls on all alike
            for name, contender in contenders.items():
                times[name][column].append(microseconds(contender, sequences))
    medians = {name: np.array([median(rounds) for rounds in row.values()]) for name, row in times.items()}
    fastest = np.min([medians[name] for name in NATIVE], axis=0)
    print_header("us per update", *columns)
    for name, row in medians.items():
        ratios = ["" if name in NATIVE else f" ({ratio:.1f}x)" for ratio in fastest / row]
        print_row(name, *(f"{value:.1f}{ratio}" for value, ratio in zip(row, ratios, strict=True)))


def crowd(count: int, frames: int = 40) -> Sequence:
    """Walkers at a fixed density, as in MOT20: the picture grows with their number."""
    random = np.random.default_rng(0)
    places = random.uniform(0, 170 * np.sqrt(count), (count, 2))
    steps, sizes = random.normal(0, 2, (count, 2)), random.uniform(0.7, 1.3, (count, 1)) * (50, 130)
    detections = []
    for frame in range(frames):
        corners = places + frame * steps
        xyxy = np.hstack([corners, corners + sizes]) + random.normal(0, 1.5, (count, 4))
        scores = random.uniform(0.6, 0.95, count)
        found = Detections(xyxy.astype(np.float32), scores.astype(np.float32), np.zeros(count, np.int64))
        detections.append(found[random.permutation(count)[: round(0.95 * count)]])
    return Sequence(f"{count} objects", 30, detections, [None] * frames, truth=None)


if __name__ == "__main__":
    everyone = {**{name: boxtrail(name) for name in NAMED}, **NATIVE}
    compare(everyone, {name: load(name) for name in SETS})
    compare(everyone, {sequence.name: [sequence] for sequence in map(crowd, CROWDS)})
