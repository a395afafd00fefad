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


def report(results, stream_count, totals=dict):
    """`results` gives each result's stream and latency. `totals` gives counts that only grow, by name."""
    window, seen, frames, latencies, before = [], set(), Counter(), [], None
    threading.Thread(target=lambda: window.extend(json.loads(sys.stdin.readline()))).start()
    for stream, latency in results:
        if stream not in seen:
            seen.add(stream)
            if len(seen) == stream_count:
                print("ready", flush=True)
        if not window or time.time() < window[0]:
            continue
        before = before or totals() | {"cpu": time.process_time()}
        if time.time() >= window[1]:
            break
        frames[stream] += 1
        latencies.append(latency)
    after = {"cpu": time.process_time()} | totals()
    figures = {"frames": list(frames.values()), "latencies": latencies}
    print(json.dumps(figures | {name: after[name] - before[name] for name in after}), flush=True)


def own(weights, urls):
    def totals():
        summary = run.summary()
        return {"dropped": summary.dropped, "looks": summary.looked_share * summary.frames}

    with boxtrail.track(urls, weights) as run:
        report(((result.source, result.latency) for result in run), len(urls), totals)


def decoding(url):
    with av.open(url, options={"rtsp_transport": "tcp"}) as camera:
        camera.streams.video[0].codec_context.thread_count = 1  # which costs least
        report(((url, None) for _ in camera.decode(video=0)), 1)


def ultralytics(model, urls):
    """With its fastest tracker, and with the buffer that keeps it from dropping frames."""
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "rtsp_transport;tcp"
    with tempfile.TemporaryDirectory() as folder:
        (listing := Path(folder, "cameras.streams")).write_text("\n".join(urls))
        options = {"stream_buffer": True, "imgsz": SHAPE, "tracker": "bytetrack.yaml", "verbose": False}
        results = yolo(model, task="detect").track(str(listing), stream=True, **options)
        report(((index % len(urls), None) for index, _ in enumerate(results)), len(urls))


if __name__ == "__main__":
    side, *arguments = json.loads(sys.argv[1])
    {"export": export, "boxtrail": own, "decoding": decoding, "ultralytics": ultralytics}[side](*arguments)
