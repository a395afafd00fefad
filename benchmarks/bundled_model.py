"""The bundled model's scores on seeds that no dataset can have, and the demo's time from cold caches.

python benchmarks/bundled_model.py scores --clips 90
python benchmarks/bundled_model.py cold-demo
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from recorded import print_header, print_row

from boxtrail import defaults
from boxtrail.scenes import BUNDLED_MODEL
from boxtrail.training.held_out import HeldOutSet
from boxtrail.training.study import held_out_clips


def print_scores(folder: Path, clips: int) -> None:
    held_out = HeldOutSet(held_out_clips(folder, clips), {1: 0}, ["shoe"])
    print("mAP50 {map50:.3f}, mAP50-95 {map50_95:.3f}".format(**held_out.score_detector(BUNDLED_MODEL)))
    print_header("tracker", "--min-score", "six-case IoU", "without case 1", "HOTA")
    for tracker in (defaults.TRACKER, "bytetrack"):
        for min_score in (0, 0.7):
            row = held_out.score_tracker(BUNDLED_MODEL, tracker, min_score)
            keys = "six_case_iou", "six_case_iou_without_case_1", "hota"
            print_row(tracker, min_score, *(f"{row[key]:.1f}" for key in keys))


def time_demo(folder: Path) -> None:
    caches = {name: str(folder / name) for name in ("BOXTRAIL_CACHE", "NUMBA_CACHE_DIR")}
    for state in ("cold", "warm"):
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "boxtrail", "demo"], cwd=folder, env=os.environ | caches, check=True
        )
        print(f"{state} caches: {time.perf_counter() - started:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("scores", "cold-demo"))
    parser.add_argument("--clips", type=int, default=90)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "scores":
            print_scores(Path(scratch), arguments.clips)
        else:
            time_demo(Path(scratch))
