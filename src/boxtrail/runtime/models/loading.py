"""From any `--model` value to an ONNX file or a plan. A .pt is exported once, into the cache."""

import json
import logging
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from boxtrail import vendors
from boxtrail.cuda import Gpu
from boxtrail.errors import InputError
from boxtrail.export.isolation import require_export_extra, run_isolated
from boxtrail.export.weights import export_onnx, export_untrained
from boxtrail.files import file_version, reporting_write_errors
from boxtrail.host import cache_folder
from boxtrail.names import ClassNames
from boxtrail.runtime.models import cache
from boxtrail.runtime.models.download import OFFICIAL_MODELS, official_weights
from boxtrail.runtime.models.model_file import ModelFile, OutputLayout
from boxtrail.runtime.models.plans import is_plan

logger = logging.getLogger(__name__)

_CACHE_VERSION = 1  # raise it when `export_onnx` changes what it writes
_EXPORTERS = ("ultralytics", "torch", "onnxslim")
_CHOICES = "pass a .pt, .onnx or .engine file, or one of " + ", ".join(OFFICIAL_MODELS)


def load_model(model: str | Path, gpu: Gpu | None = None) -> ModelFile:
    path = resolve_model(model)
    try:
        found = _describe(path, gpu)
    except InputError:
        if path == model_path(model):
            raise
        with reporting_write_errors(path):
            path.unlink(missing_ok=True)  # our own export, which a power cut can leave empty
        found = _describe(resolve_model(model))
    return replace(found, label=str(model))


def resolve_model(model: str | Path) -> Path:
    """The ONNX file or plan to run for `model`."""
    path = model_path(model)
    if path.suffix.lower() != ".pt":
        return path
    return _cached_export(cache.file_digest(path), path.name, partial(export_onnx, path.absolute()))


def model_path(model: str | Path) -> Path:
    """The file that `model` names. Official weights are downloaded if need be."""
    if str(model) in OFFICIAL_MODELS:
        return official_weights(str(model))
    path = Path(os.path.expanduser(model))  # noqa: PTH111 - Path.expanduser raises on a name like "~a.pt"
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name that is too long
        if (name := str(model).removesuffix(".pt")) in OFFICIAL_MODELS:  # as Ultralytics' users type it
            return official_weights(name)
        raise InputError(f"there is no model {path}; {_CHOICES}")
    if not path.is_file() or not (path.suffix.lower() in (".pt", ".onnx") or is_plan(path)):
        raise InputError(f"{path} is not a model that Boxtrail reads; {_CHOICES}")
    if not os.access(path, os.R_OK):
        raise InputError(f"cannot read {path}: permission denied")
    return path


def untrained_model(name: str) -> Path:
    """An official architecture with random weights: it needs no download, and is good only for timing."""
    return _cached_export(f"untrained-{name}", f"an untrained {name}", partial(export_untrained, name))


def _cached_export(key: str, label: str, export: Callable[[], bytes]) -> Path:
    folder, stem = cache_folder() / "models", f"{key}-{_CACHE_VERSION}"
    versions = [vendors.version(package) for package in _EXPORTERS]
    exported = folder / f"{stem}-{zlib.crc32(str(versions).encode()):08x}.onnx"
    if exported.exists():
        return exported
    if None in versions and (earlier := sorted(folder.glob(f"{stem}-*.onnx"))):
        return earlier[0]  # exported before the extra was removed, or on the machine that built the image
    require_export_extra(f"exporting {label}")

    def build() -> bytes:
        logger.info("exporting %s to ONNX; this is done once", label)
        return run_isolated(export, f"exporting {label}")

    cache.load_or_build(exported, Path.stat, build)
    return exported


def _describe(path: Path, gpu: Gpu | None = None) -> ModelFile:
    """`inspect_model`, cached: it imports `onnx`, which would be a quarter of the start-up time."""
    readers = Path(__file__), Path(__file__).with_name("inspection.py")  # new code may read it differently
    record = cache.entry("descriptions", [file_version(file) for file in (path, *readers)], ".json")
    with suppress(KeyError, TypeError, ValueError):
        names, outputs, layout, batches, shape, *others = json.loads(cache.read(record))
        known = ClassNames(enumerate(names)), tuple(outputs), OutputLayout[layout], range(*batches)
        return ModelFile(path, str(path), *known, shape and tuple(shape), *others)
    from boxtrail.runtime.models.inspection import inspect_model

    model = inspect_model(path, gpu)
    if not model.plan:
        batches = model.batches.start, model.batches.stop
        facts = [*model.names.values()], model.outputs, model.layout.name, batches
        others = model.shape, model.channels, model.stride, model.precision
        cache.try_write(record, json.dumps([*facts, *others]).encode())
    return model
