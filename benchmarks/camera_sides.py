"""One side of cameras.py, in a process of its own. Standard input says which seconds to report on."""

import json
import os
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import av

import boxtrail
from boxtrail import vendors

SHAPE = 160, 256


def yolo(*arguments, **options):
    return vendors.load("ultralytics", "This benchmark").YOLO(*arguments, **options)


def export(weights, model, batch, calibration):
    """In INT8 if there are images to calibrate on. They are copied, since it writes beside them."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"format": "openvino", "imgsz": SHAPE, "batch": batch}
        if calibration:
            images = shutil.copytree(calibration, Path(folder, "images"))
            options |= {"quantize": 8, "data": images / "coco128.yaml", "fraction": 0.25}
        shutil.move(yolo(shutil.copy(weights, folder)).export(**options), model)


def report(results, stream_count, dropped=None):
    """`results` gives each result's stream, its latency, and whether the detector looked at its frame."""
    window, seen, frames, latencies, looks, before = [], set(), Counter(), [], 0, None
    threading.Thread(target=lambda: window.extend(json.loads(sys.stdin.readline()))).start()
    for stream, latency, has_looked in results:
        if stream not in seen:
            seen.add(stream)
            if len(seen) == stream_count:
                print("ready", flush=True)
        if not window or time.time() < window[0]:
            continue
        before = before or (time.process_time(), dropped and dropped())
        if time.time() >= window[1]:
            break
        frames[stream] += 1
        looks += has_looked
        latencies.append(latency)
    figures = {
        "frames": list(frames.values()),
        "latencies": latencies,
        "looks": looks,
        "cpu": time.process_time() - before[0],
    }
    print(json.dumps(figures | ({"dropped": dropped() - before[1]} if dropped else {})), flush=True)


def own(weights, urls):
    with boxtrail.track(urls, weights) as run:
        results = ((result.source, result.latency, not result.skipped) for result in run)
        report(results, len(urls), lambda: run.summary().dropped)


def decoding(url):
    with av.open(url, options={"rtsp_transport": "tcp"}) as camera:
        camera.streams.video[0].codec_context.thread_count = 1  # which costs least
        report(((url, None, False) for _ in camera.decode(video=0)), 1)


def ultralytics(model, urls):
    """With its fastest tracker, and with the buffer that keeps it from dropping frames."""
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "rtsp_transport;tcp"
    with tempfile.TemporaryDirectory() as folder:
        (listing := Path(folder, "cameras.streams")).write_text("\n".join(urls))
        options = {"stream_buffer": True, "imgsz": SHAPE, "tracker": "bytetrack.yaml", "verbose": False}
        results = yolo(model, task="detect").track(str(listing), stream=True, **options)
        report(((index % len(urls), None, True) for index, _ in enumerate(results)), len(urls))


if __name__ == "__main__":
    side, *arguments = json.loads(sys.argv[1])
    {"export": export, "boxtrail": own, "decoding": decoding, "ultralytics": ultralytics}[side](*arguments)
