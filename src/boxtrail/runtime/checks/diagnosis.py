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
from boxtrail.cuda import find_gpu, list_gpus
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.export.isolation import require_export_extra, run_isolated
from boxtrail.export.weights import import_exporters
from boxtrail.host import cache_folder, processor_name, usable_cores
from boxtrail.runtime.engines import ENGINES, GPU_ENGINES, PRECISIONS, Engine, Session
from boxtrail.runtime.engines.base import OutputFilter
from boxtrail.runtime.models.inspection import inspect_model
from boxtrail.runtime.models.model_file import ModelFile
from boxtrail.runtime.sources import open_source

_BASE_PACKAGES = ("boxtrail", "numpy", "numba", "av", "cv2", "onnx")
_OPTIONAL_PACKAGES = ("cuda.bindings", "ultralytics", "onnxslim")
_SIDE = 32
_TEST_FRAMES = 4
# Each of its five outputs is the sum of a pixel's channels.
_TEST_MODEL = f"""
<ir_version: 10, opset_import: ["" : 18], metadata_props: ["names": "['thing']"]>
sums (float[batch, 3, {_SIDE}, {_SIDE}] images) => (float[batch, 5, {_SIDE**2}] output)
<float[5, 3, 1, 1] weights = {{{", ".join("1" * 15)}}}, float[5] bias = {{0, 0, 0, 0, 0}},
 int64[3] rows = {{0, 5, -1}}> {{
    sums = Conv(images, weights, bias)
    output = Reshape(sums, rows)
}}
"""


@dataclass(frozen=True)
class PartStatus:
    """What `doctor` found for one part: an engine, video decoding or the exporter."""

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
    engines: dict[str, PartStatus]
    gpu_engines: dict[str, PartStatus]  # on the first GPU, in the order that `auto` tries them
    video: PartStatus
    export: PartStatus
    problems: list[str]  # a missing extra is not one


def diagnose() -> Diagnosis:
    engines = {name: _try_engine(kind, on_gpu=False) for name, kind in ENGINES.items()}
    gpu_engines = {name: _try_engine(kind, on_gpu=True) for name, kind in GPU_ENGINES.items()}
    video = _try(
        partial(vendors.require, "av", "video"), partial(run_isolated, _read_video, "reading a video")
    )
    export = _try(partial(require_export_extra, "exporting"), _start_exporter)
    parts = engines | {f"{name} on the GPU": part for name, part in gpu_engines.items()}
    parts |= {"video": video, "export": export}
    problems = [f"{name} does not work" for name, part in parts.items() if part.installed and not part.works]
    if not any(part.installed for part in engines.values()):
        problems.append("no engine is installed")
    if len(builds := vendors.builds("onnxruntime")) > 1:
        problems.append(f"{' and '.join(builds)} overwrite each other: remove both, then install one")
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder()).close()
    except OSError as error:
        problems.append(f"cannot write the cache ({error.strerror}): set BOXTRAIL_CACHE to another folder")
    runtimes = [kind.package for kind in (*ENGINES.values(), *GPU_ENGINES.values())]
    packages = {name: vendors.version(name) for name in (*_BASE_PACKAGES, *runtimes, *_OPTIONAL_PACKAGES)}
    gpus = []
    with suppress(InputError):  # each GPU engine's status says why
        gpus = [str(gpu) for gpu in list_gpus()]
    host = (processor_name(), usable_cores(), str(cache_folder()))
    return Diagnosis(*host, packages, gpus, engines, gpu_engines, video, export, problems)


def _try(require: Callable[[], object], run: Callable[[], str]) -> PartStatus:
    try:
        require()
    except InputError as missing:
        return PartStatus(False, False, str(missing))
    try:
        return PartStatus(True, True, run())
    except BoxtrailError as error:
        return PartStatus(True, False, str(error))


def _start_exporter() -> str:
    run_isolated(import_exporters, "loading Ultralytics")
    return "exported on first use"


def _read_video() -> str:
    import av

    with av.open("test.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=_SIDE, height=_SIDE)
        for _ in range(_TEST_FRAMES):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.full((_SIDE, _SIDE, 3), 200, np.uint8)))
            )
        container.mux(stream.encode())
    with closing(open_source("test.mp4")) as source:
        images = [frame.picture.bgr(source.shape) for frame in source.frames()]
    if len(images) != _TEST_FRAMES or not np.allclose(images, 200, atol=4):
        raise BoxtrailError("a video does not read back as it was written")
    return "H.264 is written and read back"


def _try_engine(kind: type[Engine], *, on_gpu: bool) -> PartStatus:
    def require() -> None:
        vendors.require(kind.package, "this engine")
        if on_gpu:
            gpu = find_gpu(0)
            with tempfile.TemporaryDirectory() as folder:
                kind(_write_test_model(Path(folder)), "auto", gpu)

    # In a subprocess, since a library that does not suit the machine may crash, not raise.
    task = partial(_run_test_model, kind, on_gpu)
    return _try(require, partial(run_isolated, task, f"running {kind.name}"))


def _write_test_model(folder: Path) -> ModelFile:
    onnx.save(onnx.parser.parse_model(_TEST_MODEL), folder / "test.onnx")
    return inspect_model(folder / "test.onnx")


def _run_test_model(kind: type[Engine], on_gpu: bool) -> str:
    gpu, working = find_gpu(0) if on_gpu else None, []
    model = _write_test_model(Path.cwd())
    for precision in PRECISIONS[1:]:
        try:
            engine = kind(model, precision, gpu)
        except InputError:  # not offered here
            continue
        # As when tracking: several frames at once, and only the best class of each anchor.
        sessions = engine.open((_SIDE, _SIDE), _TEST_FRAMES, 1, OutputFilter(np.zeros(1, np.int64), 0.1))
        with ThreadPoolExecutor(_TEST_FRAMES) as pool:
            if not all(pool.map(_sums_its_pixels, sessions, range(_TEST_FRAMES))):
                raise BoxtrailError(f"it gives wrong numbers in {precision}")
        working.append(precision)
    default = kind(model, "auto", gpu).precision
    return f"works on the {'GPU' if gpu else 'CPU'} in {', '.join(working)}; auto is {default}"


def _sums_its_pixels(session: Session, number: int) -> bool:
    session.pixels[:] = (255, 51 * number, 0)
    output = session.infer()["output"]
    return output.shape == (5, _SIDE**2) and np.allclose(output, 1 + 0.2 * number, atol=0.02)
