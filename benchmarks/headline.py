"""The README's headline figures: HOTA and FPS beside Ultralytics, with the released YOLOv8n, in one run.

    BOXTRAIL_TEST_DATA=DATA python benchmarks/headline.py [--json FILE] [--plot docs/headline.png] [--redraw]

The set-ups take turns on each video. Focus is timed on whole videos, since its speed depends on what happens
in them. The others do the same work in every frame, and are timed on a video's start. All are scored on
whole clips, as `boxtrail eval` scores them. Ultralytics' exports and its tracks are cached, so the first run
needs `pip install nncf` and takes much longer. All times and Boxtrail's tracks are always new.
"""

import argparse
import json
import shutil
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import astuple
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from headline_report import METRICS, draw, print_tables
from headline_sides import Boxtrail, Ultralytics
from sides import DATA, VIDEOS, WORK, shape_of

from boxtrail import vendors
from boxtrail.eval.tracking import GroundTruth, combine, score_tracks
from boxtrail.formats.sequences import read_sequence_info
from boxtrail.formats.tables import read_boxes
from boxtrail.host import cache_folder, processor_name, usable_cores

CLIPS = {name: read_sequence_info(path) for name, path in VIDEOS.items() if path.parent != DATA / "video"}
INTEL = ["car-detection", "one-by-one-person-detection"]
PERSON = [0]
WARM_UP, SHORT_STRETCH, STRETCH = 9, 40, 150  # frames


class Runner:
    """A process that waits while the others have their turn."""

    def __init__(self, stack):
        self._process = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
        self._warm = set()

    def track(self, side, video, frames=None):
        """People in the clips, and every class in the Intel videos."""
        classes = PERSON if video in CLIPS else None
        if (key := (repr(side), shape_of(video), video in CLIPS)) not in self._warm:
            self._warm.add(key)
            self._process.submit(side.track, video, classes, WARM_UP).result()
        return self._process.submit(side.track, video, classes, frames).result()


class Setup:
    """One row of the tables. It is timed on the first `frames` of each video, or on all of them."""

    def __init__(self, runner, side, frames, passes):
        self.runner, self.side, self.frames, self.passes = runner, side, frames, passes
        self.timed = {}  # the passes over each video
        self.scores = None

    def time(self, video):
        passes = self.timed.setdefault(video, [])
        if len(passes) < self.passes:
            passes.append(self.runner.track(self.side, video, self.frames))

    def score(self):
        if isinstance(self.side, Ultralytics):
            key = *astuple(self.side), *map(vendors.version, ("ultralytics", "openvino")), processor_name()
            folder = cache_folder() / "benchmarks" / "tracks" / "-".join(map(str, key))
        else:
            shutil.rmtree(folder := WORK / "tracks", ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        scores = {}
        for clip, info in CLIPS.items():
            if not (path := folder / f"{clip}.txt").exists():
                whole = self.runner.track(self.side, clip) if self.frames else self.timed[clip][0]
                write_mot(whole.rows, path)
            truth = GroundTruth.read(VIDEOS[clip].parent / "gt/gt.txt")
            scores[clip] = score_tracks(truth, read_boxes(path), info.length)
        scores["combined"] = combine(scores.values())
        self.scores = {name: {key: each.summary()[key] for key in METRICS} for name, each in scores.items()}

    def results(self):
        rates = {video: [each.fps for each in passes] for video, passes in self.timed.items()}
        return {
            "engines": sorted({each.engine for passes in self.timed.values() for each in passes}),
            "frames": self.frames,
            "passes": self.passes,
            "fps": {video: statistics.median(each) for video, each in rates.items()},
            "fps_of_each_pass": rates,
            "scores": self.scores,
        }


def write_mot(rows, path):
    columns = np.column_stack([rows[:, :4], rows[:, 4:6] - rows[:, 2:4], rows[:, 6]])
    np.savetxt(unfinished := path.with_suffix(".part"), columns, "%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,-1,-1,-1")
    unfinished.replace(path)


def faster_export(runner, size):
    speeds = {
        export: runner.track(Ultralytics(size, export), "MOT16-09", SHORT_STRETCH).fps
        for export in ("OpenVINO", "OpenVINO INT8")
    }
    print(f"Ultralytics at {size} px:", ", ".join(f"{name} {fps:.0f} FPS" for name, fps in speeds.items()))
    return max(speeds, key=speeds.get)


def make_setups(stack, repeats):
    large, small = Runner(stack), Runner(stack)
    at_640, at_256 = faster_export(large, 640), faster_export(small, 256)
    best, strided = Ultralytics(640, "OpenVINO", "botsort"), Ultralytics(256, at_256, vid_stride=3)
    return {
        "Ultralytics 640 px, BoT-SORT": Setup(Runner(stack), best, SHORT_STRETCH, 1),
        "Ultralytics 640 px, ByteTrack": Setup(large, Ultralytics(640, at_640), SHORT_STRETCH, 1),
        "Ultralytics 256 px, ByteTrack": Setup(small, Ultralytics(256, at_256), STRETCH, repeats),
        "Ultralytics 256 px, vid_stride=3": Setup(Runner(stack), strided, STRETCH, repeats),
        "Boxtrail, focus off": Setup(Runner(stack), Boxtrail({"focus": "off"}), STRETCH, repeats),
        "Boxtrail, default": Setup(Runner(stack), Boxtrail(), None, repeats),
        "Boxtrail, INT8": Setup(Runner(stack), Boxtrail({"precision": "int8"}), None, repeats),
    }


def measure(path, repeats):
    versions = ", ".join(f"{name} {vendors.version(name)}" for name in ("ultralytics", "openvino"))
    results = {
        "machine": f"{usable_cores()} cores of {processor_name()}; {versions}",
        "cores": usable_cores(),
        "frame_rates": {clip: info.frame_rate for clip, info in CLIPS.items()},
        "unlabelled": INTEL,
    }

    def save():
        results["setups"] = {label: setup.results() for label, setup in setups.items()}
        path.write_text(json.dumps(results, indent=1))

    with ExitStack() as stack:
        setups = make_setups(stack, repeats)
        for video in [*CLIPS, *INTEL]:
            for _ in range(repeats):
                for setup in setups.values():
                    setup.time(video)
            save()
            print(f"timed {video}")
        for setup in setups.values():
            setup.score()
            save()


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", type=Path, default=cache_folder() / "benchmarks" / "headline.json")
    parser.add_argument("--plot", type=Path, help="a PNG of HOTA against FPS")
    parser.add_argument("--redraw", action="store_true", help="report what --json holds, and measure nothing")
    parser.add_argument(
        "--repeats", type=int, default=3, help="passes of each set-up, except those at 640 px"
    )
    arguments = parser.parse_args()
    if not arguments.redraw:
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
        measure(arguments.json, arguments.repeats)
    results = json.loads(arguments.json.read_text())
    print_tables(results)
    if arguments.plot:
        draw(results, arguments.plot)
