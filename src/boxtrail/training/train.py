"""From a YOLO dataset to a checked ONNX model. An interrupted run carries on from its last epoch."""

import hashlib
import json
import logging
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from boxtrail.errors import InputError
from boxtrail.export.isolation import require_export_extra, run_isolated
from boxtrail.files import atomic_path, check_outputs, reporting_write_errors
from boxtrail.formats.datasets import read_dataset
from boxtrail.formats.images import read_upright
from boxtrail.formats.labels import Dataset, LabelledImage, NoDatasetError
from boxtrail.host import usable_cores
from boxtrail.runtime.engines import check_choice
from boxtrail.runtime.exporting import export_checked
from boxtrail.runtime.models import model_path
from boxtrail.training.fitting import CHECKPOINT, RESULTS, fit
from boxtrail.training.recipe import Recipe

logger = logging.getLogger(__name__)

ONNX = "best.onnx"
_STATE = "training.json"
_LOG = "training.log"  # only ever added to
_FILES = (ONNX, *RESULTS.values(), CHECKPOINT, _STATE)
_CHECK_IMAGES = 6


@dataclass(frozen=True)
class Trained:
    onnx: Path
    map50: float  # of the best epoch, on the validation images
    map50_95: float


def train(
    data: Path, recipe: Recipe, folder: Path, *, device: str = "cpu", overwrite: bool = False
) -> Trained:
    require_export_extra("training")
    device = torch_device(device)
    sides = _read_sides(data)
    asked = {**asdict(recipe), "data": fingerprint(image for side in sides.values() for image in side.images)}
    state = read_state(folder / _STATE)
    resumes = state.get("asked") == asked and not overwrite and not (folder / ONNX).exists()
    outputs = [folder / name for name in _FILES]
    given = [Path(recipe.start).expanduser()] if recipe.start else []
    check_outputs(outputs, inputs=given, overwrite=overwrite or resumes or _holds_no_work(folder, state))
    start = model_path(recipe.start).absolute() if recipe.start else None
    if not resumes:
        state = {"asked": asked}

    if "scores" not in state:
        threads = os.environ.get("OMP_NUM_THREADS", "")
        task = partial(
            fit,
            sides,
            recipe,
            start,
            folder.absolute(),
            device=device,
            threads=int(threads) if threads.isdecimal() else usable_cores(),
            # Not before: wrong weights or a missing GPU must not cost the model that --overwrite replaces.
            begin=None if resumes else partial(_begin, folder.absolute(), state),
        )
        with reporting_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
        state["scores"] = run_isolated(task, "training", log=folder / _LOG)
        write_state(folder / _STATE, state)
    (folder / CHECKPOINT).unlink(missing_ok=True)
    _export(folder, sides["val"], recipe)
    return Trained(folder / ONNX, **state["scores"])


def _begin(folder: Path, state: dict[str, Any]) -> None:
    clear_run(folder)
    write_state(folder / _STATE, state)


def torch_device(device: str) -> str:
    """From any --device value. As for the detector, auto is the CPU."""
    check_choice("auto", device, "auto")
    return "cpu" if device in ("auto", "cpu") else f"cuda:{device.removeprefix('cuda').lstrip(':') or 0}"


def clear_run(folder: Path) -> None:
    """Remove what a run wrote, and nothing else."""
    with reporting_write_errors(folder):
        for name in _FILES:
            (folder / name).unlink(missing_ok=True)


def _read_sides(data: Path) -> dict[str, Dataset]:
    try:
        sides = {side: read_dataset(data.absolute(), split=side) for side in ("train", "val")}
    except NoDatasetError as error:
        raise InputError(f"{error}; boxtrail dataset makes one for training") from error
    names = sides["train"].names
    for side, dataset in sides.items():
        if not any(len(image.classes) for image in dataset.images):
            raise InputError(f"{data} has no boxes in its {side} images")
        if any(names.get(number) != name for number, name in dataset.names.items()):
            raise InputError(
                f"{data}: train and val name their classes differently; run boxtrail dataset on it"
            )
    return sides


def fingerprint(images: Iterable[LabelledImage]) -> str:
    """Tells whether a run that is resumed has the data that it began with."""
    digest = hashlib.sha256()
    for image in images:
        digest.update(b"%d" % image.path.stat().st_size + image.xyxy.tobytes() + image.classes.tobytes())
    return digest.hexdigest()[:16]


def _holds_no_work(folder: Path, state: dict[str, Any]) -> bool:
    """A run that failed in its first epoch is not worth an --overwrite."""
    return "asked" in state and not any(
        (folder / name).exists() for name in (ONNX, CHECKPOINT, *RESULTS.values())
    )


def _export(folder: Path, dataset: Dataset, recipe: Recipe) -> None:
    labelled = [image for image in dataset.images if len(image.classes)]
    frames = [read_upright(image.path) for image in labelled[:: -(-len(labelled) // _CHECK_IMAGES)]]
    agreement = export_checked(folder / "best.pt", folder / ONNX, imgsz=recipe.imgsz, source=frames)
    if agreement.verdict == "agrees":
        logger.info("the export agrees with the weights on validation images")
    else:
        logger.warning("the export is unverified: the model finds nothing yet, so train it for longer")


def read_state(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):  # missing, or not ours
        return {}


def write_state(path: Path, state: dict[str, Any]) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(state, indent=2) + "\n")
