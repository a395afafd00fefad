"""Ultralytics' side of pipeline.py: one job in one process, with its result as JSON on the last line."""

import json
import shutil
import sys
from pathlib import Path
from time import perf_counter

from own_loop import WARM_UP, median_latency

from boxtrail import vendors

YOLO = vendors.load("ultralytics", "This benchmark").YOLO


def export(weights, shape, options):
    return str(YOLO(weights).export(imgsz=shape, **options))


def track(model, video, shape, options, out=None, in_fp32=False):
    """Only the frames after the warm-up are timed, and no text is written while they are."""
    if in_fp32:
        hold_openvino_to_fp32()
    results = YOLO(model, task="detect").track(video, stream=True, imgsz=shape, verbose=False, **options)
    boxes = []
    for frame, result in enumerate(results, 1):
        boxes.append(result.boxes)
        if frame == WARM_UP:
            started = perf_counter()
    fps = (len(boxes) - WARM_UP) / (perf_counter() - started)
    if options.get("save"):
        shutil.rmtree(result.save_dir)
    if out:
        with Path(out).open("w") as file:
            for frame, found in enumerate(boxes, 1):
                for x1, y1, x2, y2, id_, score, _ in found.data.tolist() if found.is_track else []:
                    print(frame, int(id_), x1, y1, x2 - x1, y2 - y1, score, -1, -1, -1, sep=",", file=file)
    return {"fps": fps}


def hold_openvino_to_fp32():
    """As on a CPU without BF16. Ultralytics has no option for it."""
    openvino = vendors.load("openvino", "This benchmark")
    core = openvino.Core()
    core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    openvino.Core = lambda: core


def latency(model, video, shape):
    yolo = YOLO(model, task="detect")
    return median_latency(
        video,
        lambda image: yolo.track(image, persist=True, imgsz=shape, tracker="bytetrack.yaml", verbose=False),
    )


def many(model, videos, shape):
    """The seconds for each video, with the model loaded once and nothing written."""
    yolo, seconds = YOLO(model, task="detect"), []
    for video in videos:
        started = perf_counter()
        list(yolo.track(video, stream=True, imgsz=shape, tracker="bytetrack.yaml", verbose=False))
        seconds.append(perf_counter() - started)
    return seconds


if __name__ == "__main__":
    job = {"export": export, "track": track, "latency": latency, "many": many}[sys.argv[1]]
    print(json.dumps(job(*json.loads(sys.argv[2]))))
