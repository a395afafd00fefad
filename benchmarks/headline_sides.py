"""The set-ups of headline.py. Each keeps its models loaded in a process of its own.

On both sides the clock runs from when the video is open to its last result, and nothing is written meanwhile.
Leaving out the first results would flatter a side that reads ahead.
"""

import os
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from time import perf_counter

import numpy as np
from sides import RELEASED_WEIGHTS, VIDEOS, rival_model, shape_of

from boxtrail import vendors

ROW = "frame", "id", "x1", "y1", "x2", "y2", "score"


@dataclass(frozen=True)
class Pass:
    fps: float
    rows: np.ndarray  # of ROW
    engine: str


@dataclass(frozen=True)
class Boxtrail:
    options: dict = field(default_factory=dict)

    def track(self, clip, classes, frames=None):
        from boxtrail.runtime.options import SourceOptions
        from boxtrail.runtime.pipeline.starting import start_run

        options = SourceOptions(RELEASED_WEIGHTS, classes=classes, max_frames=frames, **self.options)
        with start_run({clip: VIDEOS[clip]}, {clip: options}, _boxtrail_models()) as run:
            started = perf_counter()
            found = [(result.frame, result.tracks) for result in run]
            seconds = perf_counter() - started
        rows = _rows((frame, tracks.ids, tracks.xyxy, tracks.scores) for frame, tracks in found)
        summary = run.summary()
        return Pass(len(found) / seconds, rows, f"{summary.engine} {summary.precision}")


@dataclass(frozen=True)
class Ultralytics:
    size: int
    export: str
    tracker: str = "bytetrack"
    vid_stride: int = 1

    def track(self, clip, classes, frames=None):
        shape, step, starts = shape_of(clip, self.size), self.vid_stride, []
        model = _yolo(rival_model(self.export, shape, RELEASED_WEIGHTS))
        options = {"imgsz": shape, "classes": classes, "tracker": f"{self.tracker}.yaml", "vid_stride": step}
        results = model.track(VIDEOS[clip], stream=True, verbose=False, **options)
        model.add_callback("on_predict_start", lambda _: starts.append(perf_counter()))
        found = [result.boxes for result in islice(results, frames and frames // step)]
        seconds = perf_counter() - starts[0]
        results.close()
        rows = _rows(
            (step * number, boxes.id, boxes.xyxy, boxes.conf)  # it keeps the last frame of each step
            for number, boxes in enumerate(found, 1)
            if boxes.is_track
        )
        return Pass(step * len(found) / seconds, interpolated(rows, step), self.export)


@cache
def _boxtrail_models():
    from boxtrail.runtime.detection.model_cache import ModelCache

    return ModelCache()


@cache
def _yolo(model):
    os.environ["YOLO_VERBOSE"] = "false"
    return vendors.load("ultralytics", "This benchmark").YOLO(model, task="detect")


def _rows(frames):
    parts = [np.column_stack([np.full(len(ids), number), ids, *rest]) for number, ids, *rest in frames]
    return np.concatenate([np.empty((0, len(ROW))), *parts])


def interpolated(rows, step):
    """With the frames added between each two of a track's rows that are `step` frames apart."""
    rows = rows[np.lexsort((rows[:, 0], rows[:, 1]))]
    changes = np.diff(rows, axis=0)
    are_neighbours = (changes[:, 0] == step) & (changes[:, 1] == 0)
    before, changes = rows[:-1][are_neighbours], changes[are_neighbours]
    rows = np.concatenate([rows, *(before + changes * offset / step for offset in range(1, step))])
    return rows[np.lexsort((rows[:, 1], rows[:, 0]))]
