"""HOTA, CLEAR and IDF1 from files beside TrackEval, and how the cost grows with length.

BOXTRAIL_TEST_DATA=... python benchmarks/tracking_metrics.py [speed] [growth] [equality]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import recorded
from recorded import print_header, print_row

from boxtrail.eval.tracking import GroundTruth, TrackingScores, combine, score_tracks
from boxtrail.formats.sequences import MotSequence, find_sequences
from boxtrail.formats.tables import BoxTable, read_boxes
from boxtrail.host import usable_cores

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))
from trackeval_oracle import trackeval_scores  # noqa: E402

DATA = Path(os.environ["BOXTRAIL_TEST_DATA"])
DANCETRACK = DATA / recorded.SETS["DanceTrack"]
LEAST_SPEED_UP, TOLERANCE = 10, 1e-6


def save(table: BoxTable, path: Path, ending: str) -> None:
    rows = np.column_stack(
        [table.frames, table.ids, table.xyxy[:, :2], table.xyxy[:, 2:] - table.xyxy[:, :2]]
    )
    np.savetxt(path, rows, fmt="%d,%d,%.2f,%.2f,%.2f,%.2f," + ending)


def save_tracks(name: str, folder: Path) -> None:
    for sequence in recorded.load(name):
        tracks = recorded.replay(recorded.boxtrail("bytetrack"), sequence)
        save(tracks, folder / f"{sequence.name}.txt", "1,-1,-1,-1")


def with_boxtrail(sequence: MotSequence, folder: Path) -> TrackingScores:
    tracks = read_boxes(folder / f"{sequence.name}.txt")
    return score_tracks(GroundTruth.read(sequence.truth), tracks, sequence.info.length)


def with_trackeval(sequence: MotSequence, folder: Path) -> dict[str, float]:
    benchmark = sequence.name[:5] if sequence.name.startswith("MOT") else "MOT15"
    benchmark = "MOT17" if sequence.name.startswith("dance") else benchmark
    lengths = {sequence.name: sequence.info.length}
    return trackeval_scores(sequence.truth.parents[2], folder, lengths, benchmark)[sequence.name]


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def speed(folder: Path) -> bool:
    save_tracks("DanceTrack", folder)
    sequences = find_sequences(DANCETRACK)
    with_boxtrail(sequences[0], folder)  # loads the kernels
    ours = seconds(lambda: combine(with_boxtrail(sequence, folder) for sequence in sequences).summary(), 5)
    theirs = seconds(lambda: [with_trackeval(sequence, folder) for sequence in sequences])
    with ProcessPoolExecutor(usable_cores(), get_context("fork")) as pool:
        parallel = seconds(lambda: list(pool.map(partial(with_trackeval, folder=folder), sequences)))

    run = partial(subprocess.run, check=True, capture_output=True)
    command = [sys.executable, "-m", "boxtrail", "eval", "--gt", DANCETRACK, "--tracks", folder, "--json"]
    ours_whole = seconds(partial(run, command), 3)
    arguments = json.dumps(
        [str(DANCETRACK), str(folder), {s.name: s.info.length for s in sequences}, "MOT17"]
    )
    script = f"from trackeval_oracle import trackeval_scores; trackeval_scores(*{arguments})"
    theirs_whole = seconds(partial(run, [sys.executable, "-c", script], cwd=TESTS))

    print_header("DanceTrack, from files", "Boxtrail", "TrackEval", "times faster")
    for label, our, their in [
        ("one core each", ours, theirs),
        (f"TrackEval on {usable_cores()} cores", ours, parallel),
        ("whole process, with imports", ours_whole, theirs_whole),
    ]:
        print_row(label, f"{our:.2f} s", f"{their:.2f} s", f"{their / our:.1f}")
    return min(theirs, parallel) / ours >= LEAST_SPEED_UP


def join(tables: list[BoxTable], lengths: list[int]) -> BoxTable:
    """End to end as one sequence. Ids are not reused, so there are more of them in a longer one."""
    starts, first_ids = np.cumsum([0, *lengths]), np.cumsum([0, *(table.ids.max() + 1 for table in tables)])
    return replace(
        tables[0],
        frames=np.concatenate([table.frames + start for table, start in zip(tables, starts, strict=False)]),
        ids=np.concatenate([table.ids + first for table, first in zip(tables, first_ids, strict=False)]),
        xyxy=np.concatenate([table.xyxy for table in tables]),
    )


def resident_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(folder: Path) -> tuple[float, float, float]:
    """Seconds, seconds of user time, and the peak memory above that at start-up."""
    with_boxtrail(find_sequences(DANCETRACK)[0], folder)
    before, user_before, repeats = resident_megabytes("VmRSS"), os.times().user, 3
    taken = seconds(
        lambda: score_tracks(GroundTruth.read(folder / "gt.txt"), read_boxes(folder / "all.txt")), repeats
    )
    return taken, (os.times().user - user_before) / repeats, resident_megabytes("VmHWM") - before


def growth(folder: Path) -> None:
    """Linear growth is a ratio of 10, and a square law one of 100."""
    save_tracks("DanceTrack", folder)
    sequences = find_sequences(DANCETRACK)
    truths = [read_boxes(sequence.truth) for sequence in sequences]
    tracks = [read_boxes(folder / f"{sequence.name}.txt") for sequence in sequences]
    print_header("DanceTrack as one sequence", "frames", "time", "user time", "memory")
    costs = []
    for repeats in (1, 3, 10):
        lengths = [sequence.info.length for sequence in sequences] * repeats
        save(join(truths * repeats, lengths), folder / "gt.txt", "1,1,1")
        save(join(tracks * repeats, lengths), folder / "all.txt", "1,-1,-1,-1")
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            costs.append(pool.submit(measure, folder).result())
        taken, user, memory = costs[-1]
        print_row(f"{repeats}x", f"{sum(lengths):,}", f"{taken:.2f} s", f"{user:.2f} s", f"{memory:.0f} MB")
    ratios = np.divide(costs[-1], costs[0])
    print_row("10x over 1x", 10, *(f"{ratio:.1f}" for ratio in ratios))


def equality(folder: Path) -> bool:
    print_header("set", "sequences", "largest difference from TrackEval")
    largest = []
    for name, place in recorded.SETS.items():
        save_tracks(name, folder)
        sequences = find_sequences(DATA / place)
        pairs = [(with_boxtrail(each, folder).summary(), with_trackeval(each, folder)) for each in sequences]
        largest.append(max(abs(ours[key] - theirs[key]) for ours, theirs in pairs for key in theirs))
        print_row(name, len(sequences), f"{largest[-1]:.0e}")
    return max(largest) <= TOLERANCE


def main() -> None:
    parts = {part.__name__: part for part in (speed, growth, equality)}
    with tempfile.TemporaryDirectory() as folder:
        missed = [name for name in sys.argv[1:] or parts if parts[name](Path(folder)) is False]
    if missed:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
