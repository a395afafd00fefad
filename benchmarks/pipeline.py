"""The whole pipeline beside Ultralytics' `track`. The sides take turns, and figures are medians.

Both look at every frame at 256 px, so focus is off. headline.py measures the default.

BOXTRAIL_TEST_DATA=DATA python benchmarks/pipeline.py [PART ...] [--repeats N]
"""

import argparse
import compileall
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from time import perf_counter

import av
from recorded import print_header, print_row
from sides import (
    BOXTRAIL,
    DATA,
    EXPORTS,
    HERE,
    SEQUENCES,
    VIDEOS,
    WEIGHTS,
    WORK,
    in_turns,
    ours,
    rival,
    rival_model,
    run,
    shape_of,
    theirs,
)

import boxtrail
from boxtrail.formats.sequences import read_sequence_info
from boxtrail.host import usable_cores

MAIN = ["square-256", "PETS09-S2L1", "MOT16-11"]
ALL = ["square-256", "TUD-Stadtmitte", "car-detection", "PETS09-S2L1", "MOT16-11"]
SHORT = "movi_e_1"  # 24 frames


def fps(side, *arguments, **options):
    return lambda: side(*arguments, **options).answer["fps"]


def lead(own, other):
    return f"{own:.0f} ({own / other:.2f}x)"


def limit(clip):
    milliseconds = run(sys.executable, HERE / "limit.py", WEIGHTS, VIDEOS[clip], "auto").answer
    return 1e3 * usable_cores() / sum(milliseconds)


def speed(repeats):
    """Leads are over Ultralytics' fastest set-up. PyTorch and ONNX, which are far behind, run once."""
    leads = []
    print_header("FPS", *EXPORTS, "Boxtrail", "limit", "share of it", "Boxtrail in INT8")
    for clip in ALL:
        setups = [fps(theirs, clip, setup) for setup in EXPORTS]
        sides = *setups[2:], fps(ours, clip), fps(ours, clip, "--precision", "int8"), partial(limit, clip)
        *others, own, int8, most = in_turns(1, *setups[:2]) + in_turns(repeats, *sides)
        best = max(others)
        leads.append((own / best, int8 / best))
        print_row(
            clip, *map(round, others), lead(own, best), round(most), f"{own / most:.0%}", lead(int8, best)
        )
    means = map(statistics.geometric_mean, zip(*leads, strict=True))
    print("geometric means: {:.2f}x, and {:.2f}x in INT8".format(*means))


def compare(title, clips, repeats, their_side, our_side):
    print_header(title, "Ultralytics", "Boxtrail")
    for clip in clips:
        other, own = in_turns(repeats, their_side(clip), our_side(clip))
        print_row(clip, round(other), lead(own, other))


def fp32(repeats):
    their_side = partial(fps, theirs, setup="OpenVINO", in_fp32=True)
    compare("FP32", MAIN, repeats, their_side, lambda clip: fps(ours, clip, "--precision", "fp32"))


def motion(repeats):
    their_side = partial(fps, theirs, setup="OpenVINO", tracker="botsort")
    compare("BoT-SORT", MAIN[1:], repeats, their_side, lambda clip: fps(ours, clip, "--tracker", "botsort"))


def annotated(repeats):
    their_side = partial(fps, theirs, setup="OpenVINO", save=True, project=WORK)
    compare("annotated video", MAIN, repeats, their_side, partial(fps, ours, out="out.mp4"))


def unexported(repeats):
    their_side = partial(fps, theirs, setup="PyTorch", tracker=None)
    compare("Ultralytics' defaults on a .pt", MAIN, repeats, their_side, partial(fps, ours))


def skipping(repeats):
    print_header("FPS", "every frame", "--detect-every 3")
    for clip in MAIN:
        every, third = in_turns(repeats, fps(ours, clip), fps(ours, clip, "--detect-every", 3))
        print_row(clip, round(every), lead(third, every))


def latency(repeats):
    print_header("ms in a loop", "Ultralytics", "Boxtrail")
    for clip in MAIN:
        model = rival_model("OpenVINO", shape_of(clip))
        other, own = in_turns(
            repeats,
            lambda clip=clip, model=model: rival("latency", model, VIDEOS[clip], shape_of(clip)).answer,
            lambda clip=clip: run(sys.executable, HERE / "own_loop.py", WEIGHTS, VIDEOS[clip]).answer,
        )
        print_row(clip, f"{other:.2f}", f"{own:.2f} ({1 - own / other:.0%} less)")


def accuracy(repeats):
    sys.path.insert(0, str(HERE.parent / "tests"))
    from trackeval_oracle import trackeval_scores

    def with_options(*options):
        return lambda clip, out: ours(clip, "--classes", "person", *options, out=out)

    infos = {clip: read_sequence_info(VIDEOS[clip]) for clip in SEQUENCES}
    lengths = {clip: info.length for clip, info in infos.items()}
    fluent = {clip: info.length for clip, info in infos.items() if info.frame_rate >= 25}
    sides = {
        "Ultralytics, OpenVINO": partial(theirs, setup="OpenVINO", classes=[0]),
        "Ultralytics, OpenVINO INT8": partial(theirs, setup="OpenVINO INT8", classes=[0]),
        "--tracker bytetrack": with_options("--tracker", "bytetrack"),
        "--focus off": with_options(),
        "--precision fp32": with_options("--precision", "fp32"),
        "--precision int8": with_options("--precision", "int8"),
        "--detect-every 3": with_options("--detect-every", 3),
    }
    print_header("", "HOTA", "MOTA", "IDF1", "HOTA at 25 FPS or more")
    for index, (label, side) in enumerate(sides.items()):
        (folder := WORK / f"side-{index}").mkdir()
        for clip in SEQUENCES:
            side(clip, out=folder / f"{clip}.txt")
        whole, part = (
            trackeval_scores(DATA / "clips", folder, some, "MOT15")["combined"] for some in (lengths, fluent)
        )
        print_row(label, *(f"{whole[key]:.1f}" for key in ("hota", "mota", "idf1")), f"{part['hota']:.1f}")


def start(repeats):
    def first_line(*arguments):
        started = perf_counter()
        with subprocess.Popen(
            [*BOXTRAIL, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            process.stdout.readline()
            seconds = perf_counter() - started
            process.stdout.read()
        return seconds

    sides = {"Boxtrail": partial(ours, SHORT)} | {setup: partial(theirs, SHORT, setup) for setup in EXPORTS}
    rounds = [[side() for side in sides.values()] for _ in range(1 + repeats)][1:]
    print_header("24 frames", "seconds to exit", "peak MB")
    for label, runs in zip(sides, zip(*rounds, strict=True), strict=True):
        seconds = statistics.median(ended.seconds for ended in runs)
        print_row(label, f"{seconds:.2f}", round(max(ended.megabytes for ended in runs)))
    tracking = "track", VIDEOS["MOT16-11"], "--model", WEIGHTS, "--out", "-", "--max-frames", "30"
    tracking += "--focus", "off"
    waits = in_turns(repeats, partial(first_line, *tracking), partial(first_line, "--help"))
    print("first result of 1080p after {:.2f} s; --help after {:.2f} s".format(*waits))


def memory(repeats):
    print_header("1080p to", "frames", "peak MB", "FPS")
    for out in ("out.csv", "out.mp4"):
        for copies in (1, 10):
            ended = ours(repeated(VIDEOS["MOT16-11"], copies, WORK / "long.ts"), out=out)
            print_row(
                Path(out).suffix, ended.answer["frames"], round(ended.megabytes), round(ended.answer["fps"])
            )


def repeated(video, copies, path):
    """Transport streams can be joined end to end."""
    with av.open(video) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    once = path.read_bytes()
    with path.open("wb") as file:  # in pieces, since a child's peak memory starts at this process's
        file.writelines([once] * copies)
    return path


if __name__ == "__main__":
    timings = speed, fp32, motion, annotated, unexported, skipping, latency
    parts = {part.__name__: part for part in (*timings, accuracy, start, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    compileall.compile_dir(Path(boxtrail.__file__).parent, quiet=1)  # as installing does, for both sides
    for name in arguments.parts:
        parts[name](arguments.repeats)
