"""What is installed, and whether it works. Each part is run, not just looked for."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from boxtrail import vendors
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.export.isolation import require_export_extra, run_isolated
from boxtrail.export.weights import import_exporters
from boxtrail.host import cache_folder, processor_name, usable_cores
from boxtrail.runtime.engines import ENGINES, PRECISIONS, open_engine
from boxtrail.runtime.model_file import inspect_model

_PACKAGES = ("boxtrail", "numpy", "numba", "av", "cv2", "onnx", *ENGINES, "ultralytics", "torch", "onnxslim")
_SIDE = 32
# Each of its five outputs is the sum of a pixel's channels.
_TRIAL_MODEL = f"""
<ir_version: 10, opset_import: ["" : 18], metadata_props: ["names": "['thing']"]>
trial (float[1, 3, {_SIDE}, {_SIDE}] images) => (float[1, 5, {_SIDE**2}] output)
<float[5, 3, 1, 1] weights = {{{", ".join("1" * 15)}}}, int64[3] rows = {{1, 5, -1}}> {{
    sums = Conv(images, weights)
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
    engines: dict[str, Trial]
    export: Trial
    problems: list[str]  # a missing extra is not one


def diagnose() -> Diagnosis:
    engines = {
        name: _try(partial(vendors.require, name, "this engine"), partial(_run_engine, name))
        for name in ENGINES
    }
    export = _try(partial(require_export_extra, "exporting"), _start_exporter)
    trials = {**engines, "export": export}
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
    return Diagnosis(
        processor_name(), usable_cores(), str(cache_folder()), packages, engines, export, problems
    )


def _try(require: Callable[[], None], run: Callable[[], str]) -> Trial:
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


def _run_engine(name: str) -> str:
    # In a subprocess, since a library that does not suit the CPU may crash, not raise.
    return run_isolated(partial(_run_trial_model, name), f"running {name}")


def _run_trial_model(name: str) -> str:
    path = Path("trial.onnx").absolute()
    onnx.save(onnx.parser.parse_model(_TRIAL_MODEL), path)
    model, working = inspect_model(path), []
    for precision in PRECISIONS[1:]:
        try:
            engine = open_engine(model, name, precision)
        except InputError:  # not offered on this CPU
            continue
        (session,) = engine.open((_SIDE, _SIDE), 1, 1)
        session.pixels[:] = (255, 51, 0)
        if not np.allclose(session.infer(), 1.2, atol=0.02):
            raise BoxtrailError(f"it gives wrong numbers in {precision}")
        working.append(precision)
    return f"works on the CPU in {', '.join(working)}; auto is {open_engine(model, name, 'auto').precision}"
