"""Tracking a generated clip with the bundled model."""

import tempfile
from pathlib import Path
from typing import Any

from boxtrail.errors import InputError
from boxtrail.eval.metrics.ground_truth import GroundTruth
from boxtrail.eval.tracking import score_tracks
from boxtrail.formats.tables import BoxTable
from boxtrail.runtime.pipeline.starting import track
from boxtrail.runtime.sinks.outputs import Outputs
from boxtrail.scenes import BUNDLED_MODEL
from boxtrail.scenes.clips import FRAME_RATE, write_clip
from boxtrail.training.dataset import HELD_OUT_SEEDS

SOURCE = "demo"
_MOST_FRAMES = 100_000


def run_demo(outputs: Outputs, *, seed: int, frames: int, **options: Any) -> dict[str, Any]:
    """Returns the run's summary and scores. The clip's seed is never one that a dataset is made from."""
    if not 1 <= frames <= _MOST_FRAMES:
        raise InputError(f"--frames must be from 1 to {_MOST_FRAMES}")
    with tempfile.TemporaryDirectory(prefix="boxtrail-") as scratch:
        clip = Path(scratch)
        write_clip(clip, HELD_OUT_SEEDS + seed, frames)
        with track({SOURCE: clip / "img1"}, BUNDLED_MODEL, frame_rate=FRAME_RATE, **options) as run:
            run.send_to(outputs)
            tracks = BoxTable.stack((result.frame, result.tracks) for result in run)
        truth = GroundTruth.read(clip / "gt" / "gt.txt")
    shoes = len(set(truth.table.ids.tolist()))
    return {**vars(run.summary()), **score_tracks(truth, tracks, frames).summary(), "shoes": shoes}
