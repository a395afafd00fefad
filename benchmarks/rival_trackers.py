"""Other trackers at their defaults. Install them with `pip install --no-deps -r benchmarks/rivals.txt`."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from recorded import Contender, Sequence, Session

from boxtrail import vendors


def ultralytics_file(name: str) -> Path:
    return (
        Path(vendors.load("ultralytics", "benchmarking").__file__).parent
        / "cfg"
        / "trackers"
        / f"{name}.yaml"
    )


def _ultralytics(name: str, sequence: Sequence) -> Session:
    settings = ultralytics_file(name)
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers.track import TRACKER_MAP
    from ultralytics.utils import YAML, IterableSimpleNamespace

    tracker = TRACKER_MAP[name](IterableSimpleNamespace(**YAML.load(settings)))
    compensates = name in ("botsort", "tracktrack")
    if compensates:  # the recorded motion goes in as the image, and comes out as its estimate
        tracker.gmc = SimpleNamespace(method="recorded", apply=lambda motion, _: motion)
    arguments = [
        (
            Boxes(np.column_stack([found.xyxy, found.scores, found.classes]).astype(np.float32), (0, 0)),
            motion if compensates else None,
        )
        for found, motion in zip(sequence.detections, sequence.motions, strict=True)
    ]
    return Session(tracker.update, arguments, _read_rows)


def _roboflow(name: str, sequence: Sequence) -> Session:
    import supervision
    import trackers

    def read(out: supervision.Detections) -> tuple:
        return out.tracker_id[out.tracker_id >= 0], out.xyxy[out.tracker_id >= 0]

    arguments = [
        (supervision.Detections(found.xyxy, confidence=found.scores, class_id=found.classes),)
        for found in sequence.detections
    ]
    return Session(getattr(trackers, name)(frame_rate=sequence.frame_rate).update, arguments, read)


def _pyxtrackers(sequence: Sequence) -> Session:
    from pyxtrackers import BYTETracker

    arguments = [
        (np.column_stack([found.xyxy, found.scores]).astype(float),) for found in sequence.detections
    ]
    return Session(
        BYTETracker(track_thresh=0.5, match_thresh=0.8, track_buffer=30).update, arguments, _read_rows
    )


def _visiontrack(sequence: Sequence) -> Session:
    from visiontrack_cpp import ByteTracker, TrackerConfig

    arguments = [
        (found.xyxy.astype(float), found.scores.astype(float), found.classes) for found in sequence.detections
    ]
    return Session(ByteTracker(TrackerConfig(use_lapjv=True)).update, arguments, lambda out: out[:2])


def _trackforge(sequence: Sequence) -> Session:
    from trackforge import BOTSORT

    def listed(xyxy: list, scores: list) -> list:
        return [
            ([x, y, x2 - x, y2 - y], score, 0) for (x, y, x2, y2), score in zip(xyxy, scores, strict=True)
        ]

    def read(out: list) -> tuple:
        return [track[0] for track in out], [(x, y, x + w, y + h) for _, (x, y, w, h), *_ in out]

    arguments = [(listed(found.xyxy.tolist(), found.scores.tolist()),) for found in sequence.detections]
    tracker = BOTSORT(track_thresh=0.5, track_buffer=30, match_thresh=0.8, det_thresh=0.6)
    return Session(tracker.update, arguments, read)


def _read_rows(rows: np.ndarray) -> tuple:
    return (rows[:, 4], rows[:, :4]) if len(rows) else ([], [])


NATIVE: dict[str, Contender] = {
    "pyxtrackers-bytetrack": _pyxtrackers,
    "visiontrack-bytetrack": _visiontrack,
    "trackforge-botsort": _trackforge,
}
RIVALS: dict[str, Contender] = {
    **{
        f"ultralytics-{name}": partial(_ultralytics, name)
        for name in ("bytetrack", "botsort", "ocsort", "fasttrack", "tracktrack")
    },
    **{
        f"roboflow-{name.lower()}": partial(_roboflow, f"{name}Tracker")
        for name in ("ByteTrack", "OCSORT", "CBIoU")
    },
    **NATIVE,
}
