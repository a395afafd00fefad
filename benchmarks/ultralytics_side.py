"""Ultralytics' side of pipeline.py: one job in one process, with its result as JSON on the last line."""

import json
import shutil
import sys
from pathlib import Path
from time import perf_counter

from own_loop import WARM_UP, median_latency

from boxtrail import vendors

YOLO = vendors.load("ultralytics", "This benchmark").YOLO


def export(weights, folder, shape):
    copy = Path(folder, "{}x{}.pt".format(*shape))
    shutil.copyfile(weights, copy)
    return str(YOLO(copy).export(format="openvino", imgsz=shape))


def track(model, video, shape, tracker, classes, out):
    """Only the frames after the warm-up are timed, and nothing is written while they are."""
    results = YOLO(model, task="detect").track(
        video, stream=True, imgsz=shape, tracker=f"{tracker}.yaml", classes=classes, verbose=False
    )
    boxes = []
    for frame, result in enumerate(results, 1):
        boxes.append(result.boxes)
        if frame == WARM_UP:
            started = perf_counter()
    fps = (len(boxes) - WARM_UP) / (perf_counter() - started)
    with Path(out).open("w") as file:
        for frame, found in enumerate(boxes, 1):
            for x1, y1, x2, y2, id_, score, _ in found.data.tolist() if found.is_track else []:
                print(frame, int(id_), x1, y1, x2 - x1, y2 - y1, score, -1, -1, -1, sep=",", file=file)
    return fps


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
