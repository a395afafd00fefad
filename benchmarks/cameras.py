"""Live cameras: 640x360 H.264 at 30 FPS, from MediaMTX on loopback, with the released YOLOv8n.

    BOXTRAIL_TEST_DATA=DATA python benchmarks/cameras.py [streams] [idle] [latency] [recovery] [soak]

Boxtrail runs its defaults, and Ultralytics runs at 256x160. For a short run:

    python benchmarks/cameras.py streams idle latency --rivals int8 --seconds 6

`mediamtx` must be on PATH. The server and the publisher share the cores with the side being measured.
"""

import argparse
import itertools
import json
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import av
import numpy as np
import psutil

from boxtrail.host import cache_folder

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))
from camera_rig import Publisher, Server, free_ports, wait_until  # noqa: E402

DATA = Path(os.environ["BOXTRAIL_TEST_DATA"]).resolve()
WEIGHTS = DATA / "models/yolov8n.pt"
FPS = 30
CORES = sorted(os.sched_getaffinity(0))
NOISE = 2  # levels of grey
EDGE = 2  # frames of a stream that the ends of a window may cut off
SIDE = [sys.executable, HERE / "camera_sides.py"]


def walkers():
    with av.open(DATA / "clips/PETS09-S2L1/video.mp4") as source:
        for frame in source.decode(video=0):
            yield np.ascontiguousarray(frame.to_ndarray(format="bgr24")[72:504])


def empty_room():
    """One picture, with a sensor's noise."""
    with av.open(DATA / "video/one-by-one-person-detection.mp4") as source:
        picture = next(source.decode(video=0)).to_ndarray(format="bgr24")
    random = np.random.default_rng(0)
    while True:
        yield (picture + random.normal(0, NOISE, (*picture.shape[:2], 1))).clip(0, 255).astype(np.uint8)


def clip(width=640, height=360, scene=walkers):
    """Ten seconds of the scene as a camera encodes it: a keyframe each second, and no B-frames."""
    path = cache_folder() / "benchmarks" / f"{scene.__name__}-{width}x{height}.mp4"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        options = {"preset": "veryfast", "g": str(FPS), "bf": "0", "b": "1000k"}
        with av.open(path, "w") as target:
            stream = target.add_stream("libx264", FPS, options, width=width, height=height)
            for picture in itertools.islice(scene(), 10 * FPS):
                target.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))
            target.mux(stream.encode())
    return path


@contextmanager
def camera(work, hls=False, scene=walkers):
    with Server(work, hls) as server, Publisher(server.url(), clip(scene=scene)) as publisher:
        yield server, publisher


def measure(jobs, seconds, cores=None):
    """Each job in its own process. Once all are running they settle, and are then timed together."""
    with ExitStack() as stack:
        processes = []
        for index, job in enumerate(jobs):
            pinning = ["taskset", "-c", str(cores[index % len(cores)])] if cores else []
            command = [*pinning, *SIDE, json.dumps(job, default=str)]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)
        for process in processes:
            assert "ready\n" in process.stdout, "a side ended before its first results"
        opens = time.time() + 2
        for process in processes:
            print(json.dumps([opens, opens + seconds]), file=process.stdin, flush=True)
        return [json.loads(next(line for line in each.stdout if line.startswith("{"))) for each in processes]


def ours(url, count, seconds):
    return measure([["boxtrail", WEIGHTS, [url] * count]], seconds)


def rival(url, count, seconds, process_count, is_pinned, is_int8=False):
    shares = [len(part) for part in np.array_split(range(count), min(process_count, count))]
    jobs = [["ultralytics", rival_model(share, is_int8), [url] * share] for share in shares]
    return measure(jobs, seconds, CORES if is_pinned else None)


def rival_model(batch, is_int8):
    model = cache_folder() / "benchmarks" / f"{WEIGHTS.stem}-batch{batch}{'_int8' * is_int8}_openvino_model"
    if not model.exists():
        job = ["export", WEIGHTS, model, batch, is_int8 and DATA / "coco128"]
        subprocess.run([*SIDE, json.dumps(job, default=str)], check=True)
    return model


RIVALS = {
    "one": ("Ultralytics, one process", lambda *trial: rival(*trial, 1, False)),
    "cores": ("Ultralytics, a process for each core", lambda *trial: rival(*trial, len(CORES), True)),
    "int8": (
        "Ultralytics, INT8, a process for each core",
        lambda *trial: rival(*trial, len(CORES), True, True),
    ),
    "streams": ("Ultralytics, a process for each stream", lambda *trial: rival(*trial, trial[1], True)),
}


def most_streams(label, trial, count, seconds):
    """From a first guess, to a number that is held with the next one not held."""
    most_held, least_lost = 0, math.inf
    while least_lost > most_held + 1:
        reports = trial(count, seconds)
        rates = [frames / seconds for report in reports for frames in report["frames"]]
        dropped = sum(report.get("dropped", 0) for report in reports)
        held = len(rates) == count and round(min(rates) * seconds) >= FPS * seconds - EDGE and not dropped
        cores = sum(report["cpu"] for report in reports) / seconds
        looks = sum(report.get("looks", sum(report["frames"])) for report in reports) / seconds
        print(
            f"  {label}, {count} streams: {sum(rates):.0f} FPS, slowest {min(rates):.1f}, {dropped} dropped, "
            f"{looks / count:.1f} looks a second each, {cores:.2f} cores: {'held' if held else 'not held'}",
            flush=True,
        )
        if held:
            most_held = count
            count = min(count + max(1, count // 4), (count + least_lost) / 2)
        else:
            least_lost = count
            count = min(sum(rates) / FPS + 1, (count + (most_held or 0.8 * count)) / 2)
        count = max(int(count), most_held + 1)
    return most_held


def streams(work, arguments):
    with camera(work) as (server, _):
        url, guess, seconds = server.url(), arguments.guess, arguments.seconds
        setups = map(RIVALS.get, arguments.rivals)
        best = max(most_streams(label, partial(trial, url), guess, seconds) for label, trial in setups)
        own = most_streams("Boxtrail", partial(ours, url), max(1, 2 * best), seconds)
    print(f"Boxtrail holds {own} streams, and Ultralytics {best} at best")


def idle(work, arguments):
    seconds = 2 * arguments.seconds
    with camera(work, scene=empty_room) as (server, _):
        own, decoding = measure([["boxtrail", WEIGHTS, [server.url()]], ["decoding", server.url()]], seconds)
    print(
        f"an idle camera takes {own['cpu'] / seconds:.3f} of a core with {own['looks'] / seconds:.1f} looks "
        f"a second, and decoding alone {decoding['cpu'] / seconds:.3f}: {own['cpu'] / decoding['cpu']:.2f}x"
    )


def latency(work, arguments):
    seconds = 5 * arguments.seconds
    with camera(work) as (server, _):
        (report,) = ours(server.url(), 1, seconds)
        (theirs,) = rival(server.url(), 1, arguments.seconds, 1, False)
    p50, p99, worst = 1e3 * np.percentile(report["latencies"], (50, 99, 100))
    print(
        f"{report['frames'][0]} frames, {report['dropped']} dropped: from decoded frame to tracks "
        f"p50 {p50:.1f} ms, p99 {p99:.1f}, worst {worst:.1f}; {report['cpu'] / seconds:.2f} of a core "
        f"(Ultralytics {theirs['cpu'] / arguments.seconds:.2f})"
    )


class Tracking:
    """`boxtrail track` in a process of its own, and when each source last had tracks."""

    def __init__(self, work, *arguments):
        command = [sys.executable, "-m", "boxtrail", "track", *arguments, "--model", WEIGHTS, "--out", "-"]
        with (work / "log.txt").open("w") as log:
            self.process = subprocess.Popen(command, cwd=work, stdout=subprocess.PIPE, stderr=log)
        self.tracked_at = {}
        self._reader = threading.Thread(target=self._read)

    def __enter__(self):
        self._reader.start()
        return self

    def __exit__(self, *error):
        started = time.monotonic()
        self.process.send_signal(signal.SIGTERM)
        self.process.wait()
        print(f"stopped in {time.monotonic() - started:.2f} s, with exit code {self.process.returncode}")
        self._reader.join()

    def seconds_to_tracks(self, source):
        started = time.monotonic()
        wait_until(lambda: self.tracked_at.get(source, 0) > started)
        return time.monotonic() - started

    def _read(self):
        for record in map(json.loads, self.process.stdout):
            if record["tracks"]:
                self.tracked_at[record["source"]] = time.monotonic()


def faults(server, publisher):
    """Each is over when it is yielded. Their lengths vary, to end at any point of the back-off."""
    sizes, random = itertools.cycle([clip(1280, 720), clip(480, 360), clip()]), np.random.default_rng(0)
    while True:
        for fault in ("killed", "frozen", "resized"):
            (server.freeze if fault == "frozen" else server.kill)()
            if fault == "resized":
                publisher.clip = next(sizes)
            time.sleep(random.uniform(5, 7) if fault == "frozen" else random.uniform(2, 4))
            (server.thaw if fault == "frozen" else server.start)()
            yield fault


def recovery(work, arguments):
    with camera(work) as (server, publisher), Tracking(work, f"cam={server.url()}") as tracking:
        tracking.seconds_to_tracks("cam")
        for fault in itertools.islice(faults(server, publisher), 6):
            print(f"{fault}: tracks {tracking.seconds_to_tracks('cam'):.2f} s after its return", flush=True)
            time.sleep(2)


def soak(work, arguments):
    """RTSP and HLS beside a camera that never answers, with counting, recordings and the page."""
    options = ["--imgsz=160", "--line=320,0,320,360", "--events=events.csv", "--segment=1m", "--show"]
    options += ["--out={source}.csv", "--out={source}.mp4"]
    samples, waits = [], []
    with camera(work, hls=True) as (server, publisher):
        dead = f"dead=rtsp://127.0.0.1:{free_ports(1)[0]}/cam"
        with Tracking(work, f"rtsp={server.url()}", f"hls={server.url('http')}", dead, *options) as tracking:
            tracking.seconds_to_tracks("rtsp")
            process, started = psutil.Process(tracking.process.pid), time.monotonic()
            for index, fault in enumerate(itertools.islice(faults(server, publisher), 3 * arguments.minutes)):
                waits.append(tracking.seconds_to_tracks("rtsp"))
                tracking.seconds_to_tracks("hls")
                time.sleep(max(0, started + 20 * (index + 1) - time.monotonic()))
                samples.append((process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()))
                figures = "{:.0f} MB, {} threads, {} descriptors".format(*samples[-1])
                print(
                    f"{(index + 1) / 3:5.1f} min, {fault}, back in {waits[-1]:.2f} s: {figures}", flush=True
                )
    for index, quarter in enumerate(np.array_split(samples, 4), 1):
        medians = np.median(quarter, axis=0)
        print("quarter {}: {:.0f} MB, {:.0f} threads, {:.0f} descriptors".format(index, *medians))
    print(f"{len(waits)} faults: RTSP back in {statistics.median(waits):.2f} s, at worst {max(waits):.2f}")
    print(*(work / "log.txt").read_text().splitlines()[-8:], sep="\n")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (streams, idle, latency, recovery, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seconds", type=int, default=8, help="of each trial")
    parser.add_argument(
        "--guess", type=int, default=3 * len(CORES), help="the streams that Ultralytics holds"
    )
    parser.add_argument(
        "--rivals", nargs="+", choices=RIVALS, default=list(RIVALS), help="its set-ups to try"
    )
    parser.add_argument("--minutes", type=int, default=20, help="of the soak")
    arguments = parser.parse_args()
    for name in arguments.parts:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as work:
            parts[name](Path(work), arguments)
