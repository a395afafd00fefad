"""Sequences beside those of the main comparison. Only the generated ones were seen while trail was tuned."""

from dataclasses import replace

import numpy as np
from recorded import SETS, Sequence, data, images, load, thin

import boxtrail
from boxtrail.eval.metrics.ground_truth import GroundTruth
from boxtrail.formats.tables import BoxTable
from boxtrail.scenes.clips import FRAME_RATE, SIDE, generate_clip

IMGSZ = 416
SCENES, SCENE_FRAMES = 12, 96


def unseen() -> dict[str, list[Sequence]]:
    return {
        **{f"{name}, every 8th": [thin(sequence, 8, first=3) for sequence in load(name)] for name in SETS},
        f"clips at {IMGSZ} px": [_detected_again(sequence) for sequence in load("clips")],
        "generated": [_generated(seed) for seed in range(SCENES)],
    }


def _detected_again(clip: Sequence) -> Sequence:
    model = data("models", "yolov8n-coco.pt")
    detector = boxtrail.Detector(model, classes=["person"], imgsz=IMGSZ, precision="fp32")
    return replace(clip, detections=list(map(detector, images(clip))))


def _generated(seed: int) -> Sequence:
    """Shoes that spin and bounce. Their true boxes are jittered and dropped, and false alarms are added."""
    random = np.random.default_rng(seed)
    frames, detections = list(generate_clip(seed, SCENE_FRAMES)), []
    for frame in frames:
        sizes = np.tile(frame.xyxy[:, 2:] - frame.xyxy[:, :2], 2)
        scores = frame.visibility * random.uniform(0.6, 1, len(sizes))
        rows = np.column_stack([frame.xyxy + sizes * random.normal(0, 0.04, sizes.shape), scores])
        corners = random.uniform(0, SIDE - 50, (random.poisson(0.3), 2))
        alarms = np.column_stack([corners, corners + 50, random.uniform(0.1, 0.6, len(corners))])
        rows = np.vstack([rows[(scores > 0.1) & (random.random(len(rows)) < 0.9)], alarms], dtype=np.float32)
        detections.append(boxtrail.Detections(rows[:, :4], rows[:, 4], np.zeros(len(rows), np.int64)))
    numbers = np.repeat(np.arange(1, len(frames) + 1), [len(frame.ids) for frame in frames])
    ids = np.concatenate([frame.ids for frame in frames])
    xyxy = np.concatenate([frame.xyxy for frame in frames], dtype=np.float64)
    truth = GroundTruth.of(BoxTable(numbers, ids, xyxy, np.ones(len(ids)), np.ones_like(ids)))
    return Sequence(f"scene {seed}", FRAME_RATE, detections, [None] * len(frames), truth)
