"""From any `--model` value to an ONNX file. A .pt is exported once, into the cache."""

import hashlib
import logging
import zlib
from functools import partial
from importlib import metadata
from pathlib import Path

from boxtrail import defaults
from boxtrail.errors import InputError
from boxtrail.export.isolation import run_isolated
from boxtrail.export.weights import export_onnx
from boxtrail.files import atomic_path, reporting_write_errors
from boxtrail.host import cache_folder
from boxtrail.runtime.download import OFFICIAL_MODELS, official_weights

logger = logging.getLogger(__name__)

_RECIPE = 1  # raise it when `export_onnx` changes what it writes
_EXPORTERS = ("ultralytics-opencv-headless", "ultralytics", "torch", "onnxslim")


def resolve_model(model: str | Path) -> Path:
    path = model_path(model)
    return path if path.suffix.lower() == ".onnx" else _cached_export(path)


def model_path(model: str | Path) -> Path:
    """The .pt or .onnx file that `model` names. Official weights are downloaded if need be."""
    if str(model) in OFFICIAL_MODELS:
        return official_weights(str(model))
    path = Path(model).expanduser()
    if not path.is_file():
        raise InputError(f"there is no model file {path}")
    return path


def _cached_export(weights: Path) -> Path:
    with weights.open("rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()[:24]
    versions = [found.version for name in _EXPORTERS for found in metadata.distributions(name=name)]
    exported = (
        cache_folder() / "models" / f"{content}-{_RECIPE}-{zlib.crc32(str(versions).encode()):08x}.onnx"
    )
    if exported.exists():
        return exported
    from filelock import FileLock

    with reporting_write_errors(exported):
        exported.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(exported.with_suffix(".lock")):
            if not exported.exists():
                logger.info("exporting %s to ONNX; this is done once", weights.name)
                task = partial(
                    export_onnx, weights.absolute(), (defaults.IMGSZ, defaults.IMGSZ), dynamic=True
                )
                with atomic_path(exported) as temporary:
                    temporary.write_bytes(run_isolated(task, "using a .pt model"))
    return exported
