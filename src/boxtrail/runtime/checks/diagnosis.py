"""What is installed, and whether it works. Each part is run, not just looked for."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from boxtrail import vendors
from boxtrail.cuda import Gpu, find_gpu, list_gpus
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.export.isolation import require_export_extra, run_isolated
from boxtrail.export.weights import import_exporters
from boxtrail.host import cache_folder, processor_name, usable_cores
from boxtrail.runtime.engines import ENGINES, GPU_ENGINES, PRECISIONS, Engine, Session, open_engine
from boxtrail.runtime.engines.base import Interest
from boxtrail.runtime.models.inspection import inspect_model
from boxtrail.runtime.sources import open_source

_PACKAGES = (
    "boxtrail",
    "numpy",
    "numba",
    "av",
    "cv2",
    "onnx",
    *ENGINES | GPU_ENGINES,
    "cuda.bindings",
    "ultralytics",
    "onnxslim",
)
_SIDE = 32
_TRIAL_FRAMES = 4
# Each of its five outputs is the sum of a pixel's channels.
_TRIAL_MODEL = f"""
<ir_version: 10, opset_import: ["" : 18], metadata_props: ["names": "['thing']"]>
trial (float[batch, 3, {_SIDE}, {_SIDE}] images) => (float[batch, 5, {_SIDE**2}] output)
<float[5, 3, 1, 1] weights = {{{", ".join("1" * 15)}}}, float[5] bias = {{0, 0, 0, 0, 0}},
 int64[3] rows = {{0, 5, -1}}> {{
    sums = Conv(images, weights, bias)
    output = Reshape(sums, rows)
}}
"""


@dataclass(frozen=True)
class Trial:
    installed: bool
    works: bool
    summary: str


@dataclass(frozen=True)
class Diagnosis:
    processor: str
    cores: int
    cache: str
    packages: dict[str, str | None]
    gpus: list[str]
    engines: dict[str, Trial]
    gpu_engines: dict[str, Trial]  # on the first GPU, in the order that `auto` tries them
    video: Trial
    export: Trial
    problems: list[str]  # a missing extra is not one


def diagnose() -> Diagnosis:
    engines = {name: _try_engine(name, on_gpu=False) for name in ENGINES}
    gpu_engines = {name: _try_engine(name, on_gpu=True) for name in GPU_ENGINES}
    video = _try(
        partial(vendors.require, "av", "video"), partial(run_isolated, _read_video, "reading a video")
    )
    export = _try(partial(require_export_extra, "exporting"), _start_exporter)
    trials = engines | {f"{name} on the GPU": trial for name, trial in gpu_engines.items()}
    trials |= {"video": video, "export": export}
    problems = [f"{name} does not work" for name, trial in trials.items() if trial.installed > trial.works]
    if not any(trial.installed for trial in engines.values()):
        problems.append("no engine is installed")
    if len(builds := vendors.builds("onnxruntime")) > 1:
        problems.append(f"{' and '.join(builds)} overwrite each other: remove both, then install one")
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder()).close()
    except OSError as error:
        problems.append(f"cannot write the cache ({error.strerror}): set BOXTRAIL_CACHE to another folder")
    packages = {package: vendors.version(package) for package in _PACKAGES}
    gpus = []
    with suppress(InputError):  # each GPU engine's trial says why
        gpus = [str(gpu) for gpu in list_gpus()]
    host = (processor_name(), usable_cores(), str(cache_folder()))
    return Diagnosis(*host, packages, gpus, engines, gpu_engines, video, export, problems)


def _try(require: Callable[[], object], run: Callable[[], str]) -> Trial:
    try:
        require()
    except InputError as missing:
        return Trial(False, False, str(missing))
    try:
        return Trial(True, True, run())
    except BoxtrailError as error:
        return Trial(True, False, str(error))


def _start_exporter() -> str:
    run_isolated(import_exporters, "loading Ultralytics")
    return "exported on first use"


def _read_video() -> str:
    import av

    with av.open("trial.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=_SIDE, height=_SIDE)
        for _ in range(_TRIAL_FRAMES):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.full((_SIDE, _SIDE, 3), 200, np.uint8)))
            )
        container.mux(stream.encode())
    with closing(open_source("trial.mp4")) as source:
        images = [frame.picture.bgr(source.shape) for frame in source.frames()]
    if len(images) != _TRIAL_FRAMES or not np.allclose(images, 200, atol=4):
        raise BoxtrailError("a video does not read back as it was written")
    return "H.264 is written and read back"


def _try_engine(name: str, *, on_gpu: bool) -> Trial:
    def require() -> None:
        vendors.require(name, "this engine")
        if on_gpu:
            with tempfile.TemporaryDirectory() as folder:
                _trial_engine(Path(folder), name, "auto", find_gpu(0))

    # In a subprocess, since a library that does not suit the machine may crash, not raise.
    return _try(require, partial(run_isolated, partial(_run_trial_model, name, on_gpu), f"running {name}"))


def _trial_engine(folder: Path, name: str, precision: str, gpu: Gpu | None) -> Engine:
    onnx.save(onnx.parser.parse_model(_TRIAL_MODEL), folder / "trial.onnx")
    return open_engine(inspect_model(folder / "trial.onnx"), name, precision, gpu)


def _run_trial_model(name: str, on_gpu: bool) -> str:
    gpu, working = find_gpu(0) if on_gpu else None, []
    for precision in PRECISIONS[1:]:
        try:
            engine = _trial_engine(Path.cwd(), name, precision, gpu)
        except InputError:  # not offered here
            continue
        # As when tracking: several frames at once, and only the best class of each anchor.
        sessions = engine.open((_SIDE, _SIDE), _TRIAL_FRAMES, 1, Interest(np.zeros(1, np.int64), 0.1))
        with ThreadPoolExecutor(_TRIAL_FRAMES) as pool:
            if not all(pool.map(_sums_its_pixels, sessions, range(_TRIAL_FRAMES))):
                raise BoxtrailError(f"it gives wrong numbers in {precision}")
        working.append(precision)
    default = _trial_engine(Path.cwd(), name, "auto", gpu).precision
    return f"works on the {'GPU' if gpu else 'CPU'} in {', '.join(working)}; auto is {default}"


def _sums_its_pixels(session: Session, number: int) -> bool:
    session.pixels[:] = (255, 51 * number, 0)
    output = session.infer()
    return output.shape == (5, _SIDE**2) and np.allclose(output, 1 + 0.2 * number, atol=0.02)
