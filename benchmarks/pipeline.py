"""The whole pipeline beside Ultralytics' `track` on its OpenVINO export.

    BOXTRAIL_TEST_DATA=DATA python benchmarks/pipeline.py [speed] [motion] [latency] [accuracy] [footprint]

The two sides take turns, each in a fresh process, with the same weights and input shape.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from time import perf_counter

import av

from boxtrail.formats.sequences import read_sequence_info
from boxtrail.host import cache_folder

HERE = Path(__file__).parent
DATA = Path(os.environ["BOXTRAIL_TEST_DATA"]).resolve()
WEIGHTS = DATA / "models/yolov8n-coco.pt"
SEQUENCES = sorted(path.name for path in (DATA / "clips").iterdir())
VIDEOS = {"square-256": DATA / "video/square-256.mp4"} | {
    name: DATA / "clips" / name / "video.mp4" for name in SEQUENCES
}
TIMED = ["square-256", "PETS09-S2L1", "MOT16-11"]
BOXTRAIL = [sys.executable, "-m", "boxtrail"]


def last_line(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def ours(clip, out, *options):
    command = [*BOXTRAIL, "track", VIDEOS[clip], "--model", WEIGHTS, "--out", out, "--overwrite", "--json"]
    return last_line(*command, *options)


def rival(job, *arguments):
    return last_line(sys.executable, HERE / "ultralytics_side.py", job, json.dumps(arguments, default=str))


@cache
def rival_setup(clip, work):
    """Its export at the shape that Boxtrail uses for this clip, the video, and that shape."""
    shape = ours(clip, work / "probe.csv", "--max-frames", 1)["input_shape"]
    folder = cache_folder() / "benchmarks"
    folder.mkdir(parents=True, exist_ok=True)
    model = folder / "{}x{}_openvino_model".format(*shape)
    return model if model.exists() else rival("export", WEIGHTS, folder, shape), VIDEOS[clip], shape


def in_turns(repeats, *sides):
    """Each side's median."""
    rounds = [[side() for side in sides] for _ in range(repeats)]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


def compare_fps(work, repeats, clip, tracker):
    setup = rival_setup(clip, work)
    theirs, default, same = in_turns(
        repeats,
        lambda: rival("track", *setup, tracker, None, work / "rival.txt"),
        lambda: ours(clip, work / "out.csv")["fps"],
        lambda: ours(clip, work / "out.csv", "--tracker", tracker)["fps"],
    )
    print(
        f"{clip} at {setup[2][1]}x{setup[2][0]}: Ultralytics {tracker} {theirs:.0f} FPS; Boxtrail's defaults "
        f"{default:.0f} ({default / theirs:.2f}x), {tracker} {same:.0f} ({same / theirs:.2f}x)"
    )


def speed(work, repeats):
    for clip in TIMED:
        compare_fps(work, repeats, clip, "bytetrack")


def motion(work, repeats):
    for clip in TIMED[1:]:
        compare_fps(work, repeats, clip, "botsort")


def latency(work, repeats):
    for clip in TIMED:
        theirs, own = in_turns(
            repeats,
            lambda clip=clip: rival("latency", *rival_setup(clip, work)),
            lambda clip=clip: last_line(sys.executable, HERE / "own_loop.py", WEIGHTS, VIDEOS[clip]),
        )
        print(
            f"{clip}: Ultralytics {theirs:.2f} ms a frame, Boxtrail {own:.2f} ms ({1 - own / theirs:.0%} less)"
        )


def accuracy(work, repeats):
    sys.path.insert(0, str(HERE.parent / "tests"))
    from trackeval_oracle import trackeval_scores

    lengths = {clip: read_sequence_info(VIDEOS[clip]).length for clip in SEQUENCES}
    sides = {
        "Ultralytics bytetrack": lambda clip, out: rival(
            "track", *rival_setup(clip, work), "bytetrack", [0], out
        ),
        "Boxtrail bytetrack": lambda clip, out: ours(
            clip, out, "--classes", "person", "--tracker", "bytetrack"
        ),
        "Boxtrail's defaults": lambda clip, out: ours(clip, out, "--classes", "person"),
    }
    for label, side in sides.items():
        folder = Path(tempfile.mkdtemp(dir=work))
        for clip in SEQUENCES:
            side(clip, folder / f"{clip}.txt")
        scores = trackeval_scores(DATA / "clips", folder, lengths, "MOT15")["combined"]
        print(f"{label}: HOTA {scores['hota']:.1f}, MOTA {scores['mota']:.1f}, IDF1 {scores['idf1']:.1f}")


def footprint(work, repeats):
    def first_result():
        command = [
            *BOXTRAIL,
            "track",
            VIDEOS["MOT16-11"],
            "--model",
            WEIGHTS,
            "--out",
            "-",
            "--max-frames",
            "30",
        ]
        started = perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            json.loads(process.stdout.readline())
            seconds = perf_counter() - started
            process.stdout.read()
        return seconds

    print(f"first result after {in_turns(repeats, first_result)[0]:.2f} s")
    for copies, outputs in ((1, ["csv"]), (20, ["csv"]), (1, ["csv", "mp4"]), (10, ["csv", "mp4"])):
        video = repeated(VIDEOS["MOT16-11"], copies, work / "long.ts")
        command = [*BOXTRAIL, "track", video, "--model", WEIGHTS, "--overwrite", "--json"]
        command += [f"--out={work}/out.{suffix}" for suffix in outputs]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            summary = json.load(process.stdout)
            peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6
        print(
            f"{summary['frames']} frames of 1080p to {outputs}: peak {peak:.0f} MB, {summary['fps']:.0f} FPS"
        )


def repeated(video, copies, path):
    """Transport streams can be joined end to end."""
    with av.open(video) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    path.write_bytes(path.read_bytes() * copies)
    return path


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, motion, latency, accuracy, footprint)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for name in arguments.parts:
            print(f"== {name}", flush=True)
            parts[name](Path(work), arguments.repeats)
