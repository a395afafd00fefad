"""`boxtrail study`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxtrail import defaults
from boxtrail.cli import console, dataset, options, results, train
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.words import plural

GENERATED_CLIPS = 300
RATES = "0.001,0.01,0.05,0.1"
SOURCE_HELP = f"A folder of MOT-layout sequences. Default: {GENERATED_CLIPS} generated clips."
MODELS_HELP = "Sizes or .pt files, with commas. Default: n, s, m, l and s-deep."
TRACKERS_HELP = "Names or YAML files, with commas. Default: every named tracker."
MIN_SCORE_HELP = "Six-case IoU counts only tracks with at least this score."


def study(
    source: Annotated[Path | None, Argument(help=SOURCE_HELP)] = None,
    out: Annotated[
        Path, Option(metavar="FOLDER", help="The folder for the dataset, models and report.")
    ] = Path("runs/study"),
    models: Annotated[
        list[str] | None, Option("--model", "--models", metavar="MODELS", help=MODELS_HELP)
    ] = None,
    rates: Annotated[
        list[str] | None,
        Option("--lr", "--lrs", metavar="RATES", help="Learning rates, with commas.", show_default=RATES),
    ] = None,
    trackers: Annotated[
        list[str] | None, Option("--tracker", "--trackers", metavar="NAMES", help=TRACKERS_HELP)
    ] = None,
    min_score: Annotated[float, Option(metavar="0..1", help=MIN_SCORE_HELP)] = 0.7,
    generate: dataset.Generate = None,
    frames: dataset.Frames = None,
    classes: options.Classes = None,
    min_instances: dataset.MinInstances = 0,
    every: dataset.Every = 1,
    box_order: dataset.BoxOrder = None,
    gt_first_frame: results.GtFirstFrame = None,
    split: dataset.Split = "videos",
    val_share: dataset.ValShare = defaults.VAL_SHARE,
    scratch: train.Scratch = False,
    epochs: train.Epochs = defaults.EPOCHS,
    batch: train.Batch = defaults.BATCH,
    imgsz: train.Imgsz = defaults.IMGSZ,
    augment: train.Augment = True,
    seed: dataset.Seed = 0,
    device: train.Device = "cpu",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train and score a grid of models, learning rates and trackers. Run it again to resume."""
    from boxtrail.trackers.settings import NAMED
    from boxtrail.training.dataset import DatasetOptions
    from boxtrail.training.recipe import SIZES, Recipe
    from boxtrail.training.study import REPORT, Study

    if source is None and generate is None:
        generate = GENERATED_CLIPS
    recipes = [
        Recipe(model, None, scratch, _rate(rate), epochs, batch, imgsz, augment, seed)
        for model in _items(models or [*SIZES])
        for rate in _items(rates or [RATES])
    ]
    grid = Study(
        dataset.choose_source(source, generate, frames, box_order, gt_first_frame, seed),
        DatasetOptions(classes, min_instances, every, split, val_share, seed),
        recipes,
        _items(trackers or [*NAMED]),
        min_score,
        out,
        box_order,
        gt_first_frame,
        device,
    )
    results.Destinations(None, as_json=as_json, overwrite=overwrite).deliver(grid.run(overwrite=overwrite))
    console.say(f"wrote {out / REPORT}")
    if grid.failures:
        raise BoxtrailError(f"{len(grid.failures)} of {plural(len(recipes), 'model')} failed; see the report")


def _items(values: list[str]) -> list[str]:
    lists = ([value] if Path(value).is_file() else value.strip(", ").split(",") for value in values)
    return list(dict.fromkeys(item.strip() for items in lists for item in items))


def _rate(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--lr takes numbers such as 0.001,0.01, not {text!r}") from None
