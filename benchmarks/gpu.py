"""Every GPU engine that is installed: checked against FP32 on the CPU, and timed beside Ultralytics.

    python benchmarks/gpu.py YOLOV8N.pt VIDEO [--sizes n,s,m,l] [--engines torch] [--minutes 7.5]

Size n has the given weights. The others are untrained on both sides, so they find nothing and time the
detector. Each job is a process of its own, and one that fails does not stop the rest. Jobs that do not fit in
the time are listed; exports and plans are cached, so the next run gets further.
`--device cpu --engines torch` tries the script itself with no GPU.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import monotonic

from boxtrail import BoxtrailError, vendors
from boxtrail.host import processor_name, usable_cores
from boxtrail.runtime.engines import GPU_ENGINES, choose_gpu

JOBS = Path(__file__).with_name("gpu_jobs.py")
NEAR_A_LIMIT = 0.75


class Benchmark:
    def __init__(self, arguments):
        self.settings = {name: str(getattr(arguments, name)) for name in ("weights", "video", "device")}
        self.settings["frames"] = arguments.frames
        self.sources = arguments.sources
        self.deadline = monotonic() + 60 * arguments.minutes
        self.failures = []

    def job(self, name, **settings):
        command = [JOBS, name, json.dumps(self.settings | settings)]
        return self.run(" ".join([name, *map(str, settings.values())]), *command)

    def run(self, label, *arguments):
        """The JSON on the last line that Python prints, or None."""
        try:
            if (seconds := self.deadline - monotonic()) <= 0:
                raise subprocess.TimeoutExpired(label, 0)
            command = [sys.executable, *map(str, arguments)]
            done = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            self.failures.append(f"{label}: out of time")
            return None
        if done.returncode:
            print(f"{label} failed:", *done.stderr.splitlines()[-12:], sep="\n    ", file=sys.stderr)
            self.failures.append(f"{label}: failed")
            return None
        return json.loads(done.stdout.splitlines()[-1])

    def check(self, engine):
        for precision, (verdict, detail) in (self.job("check", engine=engine) or {}).items():
            print(f"{engine} in {precision} {verdict}: {detail}")
            if verdict != "agrees":
                self.failures.append(f"{engine} in {precision}: {verdict}")

    def compare(self, engine, size):
        ours = self.job("ours", engine=engine, size=size)
        theirs = ours and self.job("ultralytics", engine=engine, size=size, shape=ours["shape"])
        if ours:
            print(f"yolov8{size} on {engine} in {ours['precision']}:")
            print(f"    Boxtrail     {ours['fps']:7.0f} FPS, the engine alone {ours['engine_fps']:.0f}")
        if theirs:
            batches = ", ".join(f"{fps:.0f} in batches of {batch}" for batch, fps in theirs["fps"].items())
            best = max(theirs["fps"].values())
            print(f"    Ultralytics  {best:7.0f} FPS ({batches}); Boxtrail is {ours['fps'] / best:.1f}x that")
            print(
                f"    a decoded frame to its tracks, Ultralytics with bytetrack: {theirs['latency']:.2f} ms"
            )
        for label, milliseconds in ours["latency"].items() if ours else ():
            print(f"    a decoded frame to its tracks, Boxtrail with {label}: {milliseconds:.2f} ms")
        return ours

    def many_sources(self, engine, alone):
        settings = self.settings
        sources = [f"camera{number}={settings['video']}" for number in range(self.sources)]
        options = ["--model", settings["weights"], "--engine", engine, "--device", settings["device"]]
        options += ["--tracker", "bytetrack", "--focus", "off", "--max-frames", settings["frames"], "--json"]
        summary = self.run(f"many sources {engine}", "-m", "boxtrail", "track", *sources, *options)
        if summary:
            decoders = min(self.sources, usable_cores())
            limits = {"the engine": alone["engine_fps"], "decoding": alone["decoding_fps"] * decoders}
            bound = min(limits, key=limits.get)
            if summary["fps"] < NEAR_A_LIMIT * limits[bound]:
                bound = "neither: the rest of each frame's work, which shares one interpreter lock"
            stated = ", ".join(f"{name} allows {fps:.0f}" for name, fps in limits.items())
            print(f"    {self.sources} sources: {summary['fps']:.0f} FPS in all; {stated}; bound by {bound}")


def main(arguments):
    gpu = choose_gpu(arguments.weights, "auto", arguments.device)
    print(f"{gpu or 'No GPU'}; {usable_cores()} cores of {processor_name()}")
    print(", ".join(f"{name} {vendors.version(name)}" for name in (*GPU_ENGINES, "ultralytics")))
    benchmark, sizes = Benchmark(arguments), arguments.sizes.split(",")
    with ThreadPoolExecutor(usable_cores()) as pool:  # the exports, before anything is timed
        list(pool.map(lambda size: benchmark.job("prepare", size=size), sizes))
    refusals = benchmark.job("refusals", engines=arguments.engines) or {}
    for engine, refusal in refusals.items():
        print(f"{engine}: {refusal or 'installed'}")
    # TensorRT last in each size, since its builds may take all the time that is left.
    engines = sorted((name for name, refusal in refusals.items() if not refusal), key="tensorrt".__eq__)
    for size in sizes:
        for engine in engines:
            if size == "n":
                benchmark.check(engine)
            if (alone := benchmark.compare(engine, size)) and size == "n":
                benchmark.many_sources(engine, alone)
    return "\n".join(benchmark.failures) or (None if engines else "no engine is installed")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("weights", type=os.path.abspath)
    parser.add_argument("video", type=os.path.abspath)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--engines", default=",".join(GPU_ENGINES))
    parser.add_argument("--sizes", default="n,s,m,l")
    parser.add_argument("--frames", type=int, default=800, help="at most, of each pass over the video")
    parser.add_argument("--sources", type=int, default=16)
    parser.add_argument("--minutes", type=float, default=7.5)
    try:
        sys.exit(main(parser.parse_args()))
    except BoxtrailError as error:
        sys.exit(str(error))
