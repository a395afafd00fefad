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
from boxtrail.runtime.checks.exporting import export_checked
from boxtrail.runtime.engines import check_choice
from boxtrail.runtime.models.loading import model_path
from boxtrail.training.fitting import CHECKPOINT, RESULTS, fit
from boxtrail.training.recipe import Recipe

log = logging.getLogger(__name__)

ONNX = "best.onnx"
_STATE = "training.json"
_LOG = "training.log"  # appended to, and kept by --overwrite
_FILES = (ONNX, *RESULTS.values(), CHECKPOINT, _STATE)
_CHECK_IMAGES = 6


@dataclass(frozen=True)
class TrainedModel:
    onnx: Path
    map50: float  # of the best epoch, on the validation images
    map50_95: float


def train(
    data: Path, recipe: Recipe, folder: Path, *, device: str = "cpu", overwrite: bool = False
) -> TrainedModel:
    require_export_extra("training")
    device = torch_device(device)
    splits = _read_splits(data)
    settings = {**asdict(recipe), "data": fingerprint(splits["train"].images + splits["val"].images)}
    state = read_state(folder / _STATE)
    resumes = state.get("asked") == settings and not overwrite and not (folder / ONNX).exists()
    outputs = [folder / name for name in _FILES]
    given = [Path(recipe.start).expanduser()] if recipe.start else []
    check_outputs(outputs, inputs=given, overwrite=overwrite or resumes or _saved_nothing(folder, state))
    start = model_path(recipe.start).absolute() if recipe.start else None
    if not resumes:
        state = {"asked": settings}

    if "scores" not in state:
        threads = os.environ.get("OMP_NUM_THREADS", "")
        task = partial(
            fit,
            splits,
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
    _export(folder, splits["val"], recipe)
    return TrainedModel(folder / ONNX, **state["scores"])


def _begin(folder: Path, state: dict[str, Any]) -> None:
    clear_run(folder)
    write_state(folder / _STATE, state)


def torch_device(device: str) -> str:
    """A --device value as torch spells it. As for the detector, auto is the CPU."""
    check_choice("auto", device, "auto")
    return "cpu" if device in ("auto", "cpu") else f"cuda:{device.removeprefix('cuda').lstrip(':') or 0}"


def clear_run(folder: Path) -> None:
    """Remove what a run wrote, and nothing else."""
    with reporting_write_errors(folder):
        for name in _FILES:
            (folder / name).unlink(missing_ok=True)


def _read_splits(data: Path) -> dict[str, Dataset]:
    try:
        splits = {split: read_dataset(data.absolute(), split=split) for split in ("train", "val")}
    except NoDatasetError as error:
        raise InputError(f"{error}; boxtrail dataset makes one for training") from error
    names = splits["train"].names
    for split, dataset in splits.items():
        if not any(len(image.classes) for image in dataset.images):
            raise InputError(f"{data} has no boxes in its {split} images")
        if any(names.get(number) != name for number, name in dataset.names.items()):
            raise InputError(
                f"{data}: train and val name their classes differently; run boxtrail dataset on it"
            )
    return splits


def fingerprint(images: Iterable[LabelledImage]) -> str:
    """A hash of the data, to check that a resumed run has the data that it began with."""
    digest = hashlib.sha256()
    for image in images:
        digest.update(b"%d" % image.path.stat().st_size + image.xyxy.tobytes() + image.classes.tobytes())
    return digest.hexdigest()[:16]


def _saved_nothing(folder: Path, state: dict[str, Any]) -> bool:
    """A run that failed in its first epoch left nothing to protect, so it needs no --overwrite."""
    return "asked" in state and not any(
        (folder / name).exists() for name in (ONNX, CHECKPOINT, *RESULTS.values())
    )


def _export(folder: Path, dataset: Dataset, recipe: Recipe) -> None:
    labelled = [image for image in dataset.images if len(image.classes)]
    frames = [read_upright(image.path) for image in labelled[:: -(-len(labelled) // _CHECK_IMAGES)]]
    agreement = export_checked(folder / "best.pt", folder / ONNX, imgsz=recipe.imgsz, source=frames)
    if agreement.verdict == "agrees":
        log.info("the export agrees with the weights on validation images")
    else:
        log.warning("the export is unverified: the model finds nothing yet, so train it for longer")


def read_state(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):  # missing, or not ours
        return {}


def write_state(path: Path, state: dict[str, Any]) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(state, indent=2) + "\n")
