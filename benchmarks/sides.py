"""Boxtrail and Ultralytics on one clip, each in a fresh process, with the same weights and input shape."""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from time import perf_counter

import av

from boxtrail import defaults
from boxtrail.host import cache_folder

HERE = Path(__file__).parent
DATA = Path(os.environ["BOXTRAIL_TEST_DATA"]).resolve()
WEIGHTS = DATA / "models/yolov8n-coco.pt"
RELEASED_WEIGHTS = DATA / "models/yolov8n.pt"
STRIDE = 32
SEQUENCES = sorted(path.name for path in (DATA / "clips").iterdir())
VIDEOS = {path.stem: path for path in (DATA / "video").iterdir()}
VIDEOS |= {path.parent.name: path for path in sorted(DATA.glob("*clips/*/video.mp4"))}
BOXTRAIL = [sys.executable, "-m", "boxtrail"]
EXPORTS = {
    "PyTorch": None,
    "ONNX": {"format": "onnx"},
    "OpenVINO": {"format": "openvino"},
    "OpenVINO INT8": {"format": "openvino", "quantize": 8},
}
_scratch = tempfile.TemporaryDirectory()
WORK = Path(_scratch.name)


@dataclass(frozen=True)
class Ended:
    answer: object  # its last line, as JSON
    seconds: float  # from start to exit
    megabytes: float  # at the peak


def run(*command):
    started = perf_counter()
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, cwd=WORK) as process,
    ):
        lines = process.stdout.readlines()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - started
        if status:
            errors.seek(0)
            sys.exit(errors.read().decode())
    return Ended(json.loads(lines[-1]), seconds, usage.ru_maxrss * 1024 / 1e6)


def ours(clip, *options, out="out.csv"):
    """With focus off, so that the network does the same work on both sides."""
    video, options = VIDEOS.get(clip, clip), ("--focus", "off", *options)
    return run(*BOXTRAIL, "track", video, "--model", WEIGHTS, "--out", out, "--overwrite", "--json", *options)


def theirs(clip, setup, *, tracker="bytetrack", out=None, in_fp32=False, **options):
    options |= {"tracker": f"{tracker}.yaml"} if tracker else {}
    return rival(
        "track", rival_model(setup, shape_of(clip)), VIDEOS[clip], shape_of(clip), options, out, in_fp32
    )


def rival(job, *arguments):
    return run(sys.executable, HERE / "ultralytics_side.py", job, json.dumps(arguments, default=str))


@cache
def shape_of(clip, size=defaults.IMGSZ):
    """The input's height and width, with no more padding than the stride needs."""
    with av.open(VIDEOS[clip]) as video:
        frame = next(video.decode(video=0))
    sides = frame.height, frame.width
    return tuple(STRIDE * math.ceil(round(side * size / max(sides)) / STRIDE) for side in sides)


def rival_model(setup, shape, weights=WEIGHTS):
    """Exported once into the cache. INT8 is calibrated on coco128, as Ultralytics' guide does."""
    if not EXPORTS[setup]:
        return weights
    folder = cache_folder() / "benchmarks" / "{}-{}-{}x{}".format(weights.stem, setup, *shape)
    if not (record := folder / "exported.txt").exists():
        folder.mkdir(parents=True, exist_ok=True)
        options = EXPORTS[setup]
        if "quantize" in options:  # it writes a cache beside the labels
            images = shutil.copytree(DATA / "coco128", WORK / "coco128", dirs_exist_ok=True)
            options = options | {"data": images / "coco128.yaml"}
        record.write_text(
            rival("export", shutil.copyfile(weights, folder / "model.pt"), shape, options).answer
        )
    return record.read_text()


def in_turns(repeats, *sides):
    """Each side's median."""
    rounds = [[side() for side in sides] for _ in range(repeats)]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]
