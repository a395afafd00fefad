"""Recorded detections with ground truth, replayed through a tracker and scored."""

import configparser
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np

from boxtrail import Detections, Tracker, defaults
from boxtrail.eval.metrics.ground_truth import GroundTruth
from boxtrail.eval.tracking import TrackingScores, combine, score_tracks
from boxtrail.formats.tables import BoxTable, read_boxes

SETS = {"MOT17": "mot/MOT17", "MOT20": "mot/MOT20", "DanceTrack": "mot/DanceTrack", "clips": "clips"}
CELLS = [(name, stride) for name in SETS for stride in (1, 4)]


@dataclass(frozen=True)
class Sequence:
    name: str
    frame_rate: float
    detections: list[Detections]
    motions: list[np.ndarray | None]
    truth: GroundTruth


@dataclass(frozen=True)
class Session:
    """A tracker, and its arguments for every frame, ready-made so that only `update` is timed."""

    update: Callable[..., Any]
    arguments: list[tuple]
    read: Callable[[Any], tuple[Any, Any]]  # from what `update` returns to ids and xyxy


Contender = Callable[[Sequence], Session]


def boxtrail(name: Any) -> Contender:
    def begin(sequence: Sequence) -> Session:
        frames = zip(sequence.detections, sequence.motions, strict=True)
        arguments = [(found, None, None, motion) for found, motion in frames]
        return Session(Tracker(name, sequence.frame_rate).update, arguments, lambda out: (out.ids, out.xyxy))

    return begin


def data(*parts: str) -> Path:
    return Path(os.environ["BOXTRAIL_TEST_DATA"], *parts)


@cache
def load(name: str, stride: int = 1) -> list[Sequence]:
    """The sequences of a set, with every `stride`-th frame."""
    folders = sorted(data(SETS[name]).iterdir())
    return [_read(folder) if stride == 1 else thin(_read(folder), stride) for folder in folders]


@cache
def _read(folder: Path) -> Sequence:
    info = configparser.ConfigParser()
    info.read(folder / "seqinfo.ini")
    length = info.getint("Sequence", "seqLength")
    table = read_boxes(folder / "det" / "det.txt")
    table = table[table.scores >= defaults.CONF]
    found = Detections(
        table.xyxy.astype(np.float32), table.scores.astype(np.float32), np.zeros(len(table), int)
    )
    bounds = np.searchsorted(table.frames, np.arange(1, length + 2))
    motions = [None] * length
    if (folder / "gmc.txt").exists():
        motions = list(np.loadtxt(folder / "gmc.txt")[:, 1:].reshape(-1, 2, 3).copy())
    return Sequence(
        folder.name,
        info.getfloat("Sequence", "frameRate"),
        [found[start:stop] for start, stop in pairwise(bounds)],
        motions,
        GroundTruth.read(folder / "gt" / "gt.txt"),
    )


def more_clips() -> list[Sequence]:
    return [_read(folder) for folder in sorted(data("more-clips").iterdir())]


def images(clip: Sequence) -> Iterator[np.ndarray]:
    with av.open(next(data().glob(f"*clips/{clip.name}/video.mp4"))) as video:
        for frame in video.decode(video=0):
            yield frame.to_ndarray(format="bgr24")


def thin(sequence: Sequence, stride: int, first: int = 0) -> Sequence:
    kept = range(first, len(sequence.detections), stride)
    steps, left_over = np.divmod(sequence.truth.table.frames - 1 - first, stride)
    truth = replace(sequence.truth, table=replace(sequence.truth.table, frames=steps + 1))
    return Sequence(
        sequence.name,
        sequence.frame_rate / stride,
        [sequence.detections[index] for index in kept],
        [_chain(sequence.motions[max(0, index - stride + 1) : index + 1]) for index in kept],
        truth[(left_over == 0) & (steps >= 0)],
    )


def _chain(motions: list[np.ndarray | None]) -> np.ndarray | None:
    if motions[0] is None:
        return None
    total = np.eye(3)
    for motion in motions:
        total[:2] = motion @ total
    return total[:2]


def replay(contender: Contender, sequence: Sequence) -> BoxTable:
    session = contender(sequence)
    ids, boxes = zip(*(session.read(session.update(*given)) for given in session.arguments), strict=True)
    frames = np.repeat(np.arange(1, len(ids) + 1), [len(part) for part in ids])
    xyxy = np.concatenate([np.reshape(part, (-1, 4)) for part in boxes], dtype=np.float64)
    ones = np.ones(len(frames), np.int64)
    return BoxTable(frames, np.concatenate(ids).astype(np.int64), xyxy, ones.astype(float), ones)


def score(contender: Contender, sequences: Iterable[Sequence]) -> TrackingScores:
    return combine(score_tracks(sequence.truth, replay(contender, sequence)) for sequence in sequences)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")
