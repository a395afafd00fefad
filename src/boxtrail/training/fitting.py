"""Drives Ultralytics' trainer. It imports torch, so call `fit` through `run_isolated`."""

import logging
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from boxtrail import vendors
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.export.weights import load_weights
from boxtrail.files import atomic_path
from boxtrail.formats.labels import Dataset
from boxtrail.training import architectures
from boxtrail.training.dataset import DATA_FILE, without_crowds, write_yolo
from boxtrail.training.recipe import Recipe

log = logging.getLogger(__name__)

# Ultralytics' result files, and the names that we copy them to. It runs in a scratch folder, because
# it overwrites checkpoints in place and misreads paths with quotes in them.
RESULTS = {
    "weights/best.pt": "best.pt",
    "results.csv": "epochs.csv",
    "results.png": "loss-curves.png",
    "confusion_matrix.png": "confusion-matrix.png",
}
CHECKPOINT = "checkpoint.zip"
_MIRROR_ONLY = {"mosaic": 0.0, "scale": 0.0, "translate": 0.0, "hsv_h": 0.0, "hsv_s": 0.0, "hsv_v": 0.0}
_REPORTERS = ("sync", "clearml", "comet", "dvc", "mlflow", "raytune", "tensorboard", "wandb")
_PROGRESS_SECONDS = 60


def fit(
    splits: dict[str, Dataset],
    recipe: Recipe,
    start: Path | None,
    folder: Path,
    *,
    device: str,
    threads: int,
    begin: Callable[[], None] | None = None,
) -> dict[str, float]:
    """Returns the best epoch's mAP.

    A new run calls `begin` once its model is built. Otherwise it carries on from the checkpoint in `folder`.
    """
    # By default an idle thread spins, which on a busy machine starves the one that it waits for.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    torch = vendors.load("torch", "training")
    require_device(device)
    _stay_offline()
    vendors.load("matplotlib", "training").rcParams["text.parse_math"] = False  # class names stay text
    run = Path("run").absolute()
    options = _options(recipe) | {"data": str(_stage(splits, Path("data").absolute())), "save_dir": str(run)}
    if begin is None and (folder / CHECKPOINT).exists():
        shutil.unpack_archive(folder / CHECKPOINT, run)
        options["resume"] = str(run / "weights" / "last.pt")

    trainer = _trainer_class(folder)(overrides=options | {"device": device})
    torch.set_num_threads(threads)
    if trainer.resume:
        log.info("resuming from %s", folder / CHECKPOINT)
    else:
        pretrained = start and load_weights(start).model
        trainer.model = architectures.build(recipe.size, trainer.data["names"], pretrained)
    if device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
        _run_layers_in_bf16(torch)
    if begin:
        begin()
    trainer.train()
    for theirs, ours in RESULTS.items():
        with atomic_path(folder / ours) as temporary:
            shutil.copyfile(run / theirs, temporary)
    return _scores(trainer)


def require_device(device: str) -> None:
    if device != "cpu":
        count = vendors.load("torch", "training").cuda.device_count()
        if int(device.removeprefix("cuda:")) >= count:
            raise InputError(
                f"--device {device} needs an NVIDIA GPU and a CUDA build of torch; it finds {count}"
            )


def _stage(splits: dict[str, Dataset], folder: Path) -> Path:
    """Give Ultralytics a copy of the dataset, since it writes beside labels and runs scripts in data.yaml."""
    names = splits["train"].names
    numbers = {old: new for new, old in enumerate(names)}
    images = {
        split: {str(index): without_crowds(image, numbers) for index, image in enumerate(dataset.images)}
        for split, dataset in splits.items()
    }
    write_yolo(folder, images, list(names.values()), _link_image)
    return folder / DATA_FILE


def _link_image(image: Path, link: Path) -> None:
    """Ultralytics rewrites a JPEG that has bytes after its end mark, as phones' do, so that one is copied."""
    with image.open("rb") as file:
        is_jpeg = file.read(2) == b"\xff\xd8"
        file.seek(-2, os.SEEK_END)
        if is_jpeg and file.read() != b"\xff\xd9":
            shutil.copyfile(image, link)
        else:
            link.symlink_to(image)


def _options(recipe: Recipe) -> dict[str, Any]:
    return {
        "model": "yolov8n.yaml",  # only a name: the model itself is handed over ready built
        "epochs": recipe.epochs,
        "batch": recipe.batch,
        "nbs": recipe.batch,  # a step after every batch; small datasets get too few otherwise
        "imgsz": recipe.imgsz,
        "seed": recipe.seed,
        "optimizer": "AdamW",  # "auto" would ignore lr0
        "lr0": recipe.lr,
        "momentum": 0.9,
        "warmup_epochs": recipe.epochs / 20,
        "warmup_bias_lr": 0.0,
        "close_mosaic": recipe.epochs // 4,
        "amp": False,  # its self-check downloads a model
        "plots": False,
        **({} if recipe.augment else _MIRROR_ONLY),
    }


def _stay_offline() -> None:
    utils = vendors.load("ultralytics.utils", "training")
    utils.SETTINGS.update(dict.fromkeys(_REPORTERS, False))
    font = vendors.load("matplotlib.font_manager", "training").findfont("DejaVu Sans")
    for name in ("Arial.ttf", "Arial.Unicode.ttf"):  # it downloads these unless they are there
        shutil.copyfile(font, utils.USER_CONFIG_DIR / name)


def _run_layers_in_bf16(torch: Any) -> None:
    """Ultralytics has mixed precision only for GPUs. The weights, the loss and validation stay in FP32."""
    # The class is changed, since anything set on the model would be pickled into its checkpoints.
    model_class = vendors.load("ultralytics.nn.tasks", "training").DetectionModel
    full_precision_loss = model_class.loss

    def loss(model: Any, batch: dict[str, Any], preds: Any = None) -> Any:
        if preds is None:
            with torch.autocast("cpu", torch.bfloat16):
                preds = model(batch["img"])
            preds = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.float, preds)
        return full_precision_loss(model, batch, preds)

    model_class.loss = loss


def _scores(trainer: Any) -> dict[str, float]:
    return {"map50": trainer.metrics["metrics/mAP50(B)"], "map50_95": trainer.metrics["metrics/mAP50-95(B)"]}


def _trainer_class(folder: Path) -> Any:
    torch = vendors.load("torch", "training")
    base: Any = vendors.load("ultralytics.models.yolo.detect", "training").DetectionTrainer

    class Trainer(base):  # type: ignore[misc]
        batches = 0
        last_report = time.monotonic()

        def set_model_attributes(self) -> None:
            super().set_model_attributes()
            self.model.to(memory_format=torch.channels_last)  # oneDNN's own layout: it saves reordering

        def preprocess_batch(self, batch: dict[str, Any]) -> dict[str, Any]:
            self.batches += 1
            if time.monotonic() - self.last_report > _PROGRESS_SECONDS:
                self.report(f"batch {self.batches} of {len(self.train_loader)}")
            batch["img"] = batch["img"].contiguous(memory_format=torch.channels_last)
            return super().preprocess_batch(batch)

        def report(self, progress: str) -> None:
            loss = sum(self.tloss.values()) if self.tloss else float("nan")
            log.info("epoch %d/%d: loss %.3f, %s", self.epoch + 1, self.epochs, loss, progress)
            self.last_report = time.monotonic()

        def save_model(self) -> bool:
            if not self.loss.isfinite():
                raise BoxtrailError(f"training diverged in epoch {self.epoch + 1}; try a lower --lr")
            saved = super().save_model()
            if not self.stop:  # Ultralytics cannot resume from the last epoch
                with atomic_path(folder / CHECKPOINT) as temporary:
                    shutil.make_archive(str(temporary.with_suffix("")), "zip", self.save_dir)
            self.report("mAP50 {map50:.3f}, mAP50-95 {map50_95:.3f}".format(**_scores(self)))
            self.batches = 0
            return saved

        def final_eval(self) -> None:
            self.args.plots = True
            super().final_eval()

    return Trainer
