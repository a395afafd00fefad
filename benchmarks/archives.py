"""What a video of an archive costs, on this machine and on two Ray nodes that share its cores.

    BOXTRAIL_TEST_DATA=DATA python benchmarks/archives.py [speed] [memory]

The overhead is the time for a video of one frame. The nodes need Linux: see tests/ray_rig.py.
"""

import itertools
import json
import os
import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import av
import psutil
from sides import VIDEOS, WEIGHTS, rival, rival_model, run, shape_of

import boxtrail
from boxtrail.host import cache_folder
from boxtrail.runtime.models.loading import resolve_model

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import ray_rig
import toys

# Frames, width and height, bits a second, and how many videos; and how many of those only warm up.
CASES = {
    "overhead": (1, (256, 256), 1e6, 300, 100),
    "576p": (200, (768, 576), 1.5e6, 12, 2),
    "1080p": (200, (1920, 1080), 4e6, 10, 2),
}
MANY = 3000


def clip(case):
    """The start of PETS09-S2L1, scaled, in H.264 at a camera's bit rate."""
    frames, (width, height), bit_rate, *_ = CASES[case]
    path = cache_folder() / "benchmarks" / f"archive-{case}.mp4"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(VIDEOS["PETS09-S2L1"]) as source:
            pictures = (
                frame.to_ndarray(width=width, height=height, format="bgr24")
                for frame in itertools.islice(source.decode(video=0), frames)
            )
            toys.write_video(
                path, pictures, options={"g": "50", "preset": "veryfast"}, bit_rate=int(bit_rate)
            )
    return path


def copies(case, folder, count):
    folder.mkdir()
    return [shutil.copy(clip(case), folder / f"{number}.mp4") for number in range(count)]


def finishing_times(videos, out, model, cluster=None):
    started, times = perf_counter(), []
    options = {"model": model, "cluster": cluster, "focus": "off"}
    for outcome in boxtrail.track_archive(videos, f"{out}/{{source}}.csv", **options):
        assert not outcome.error, outcome.error
        times.append(perf_counter() - started)
    return times


def run_inside(nodes, work, *command):
    environment = nodes.environment | {"BOXTRAIL_TEST_DATA": os.environ["BOXTRAIL_TEST_DATA"]}
    output, errors = nodes.start(*command, nodes.address, cwd=work, env=environment).communicate()
    assert output, errors
    return json.loads(output.splitlines()[-1])


def measure(place, run_job, work):
    for case, (frames, _, _, count, warm_up) in CASES.items():
        job = (work / case, work / place / case, resolve_model(WEIGHTS))
        times = run_job(sys.executable, Path(__file__).absolute(), "--job", *job)
        seconds = (times[-1] - times[warm_up - 1]) / (count - warm_up)
        figure = f"{1e3 * seconds:.1f} ms a video" if frames == 1 else f"{frames / seconds:.0f} FPS"
        print(f"{place}, {case}: {figure}; the first result after {times[0]:.1f} s", flush=True)


def speed(work):
    videos = {case: copies(case, work / case, CASES[case][3]) for case in CASES}
    shape = shape_of("square-256")
    gaps = rival("many", rival_model("OpenVINO", shape), videos["overhead"][:60], shape).answer
    print(f"Ultralytics, overhead: {1e3 * statistics.mean(gaps[10:]):.1f} ms a video")
    measure("local", lambda *command: run(*command).answer, work)
    with ray_rig.two_nodes(work) as nodes:
        measure("cluster", partial(run_inside, nodes, work), work)
    local = sorted((work / "local").rglob("*.csv"))
    twins = [work / "cluster" / path.relative_to(work / "local") for path in local]
    same = sum(path.read_bytes() == twin.read_bytes() for path, twin in zip(local, twins, strict=True))
    print(f"{same} of {len(local)} results are the same to the byte")


def memory(work):
    copies("overhead", work / "many", MANY)
    archive = partial(
        boxtrail.track_archive, work / "many", work / "out/{source}.csv", model=WEIGHTS, focus="off"
    )
    for done, _ in enumerate(archive(), 1):
        if done in (100, 1000, 2000, MANY):
            print(f"after {done} videos: {psutil.Process().memory_info().rss / 1e6:.0f} MB")
    started = perf_counter()
    reused = sum(outcome.is_reused for outcome in archive(resume=True))
    print(f"resuming found {reused} done in {perf_counter() - started:.1f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        print(json.dumps(finishing_times(*sys.argv[2:])))
    else:
        for part in sys.argv[1:] or ["speed", "memory"]:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                {"speed": speed, "memory": memory}[part](Path(folder))
