"""`boxtrail train`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxtrail import defaults
from boxtrail.cli import console, options
from boxtrail.cli.dataset import Seed

MODEL_HELP = "n, s, m, l or s-deep (also as yolov8n and so on), or a .pt file to fine-tune."
WEIGHTS_HELP = "A .pt file to start from, in place of the official weights. s-deep takes a YOLOv8s."
AUGMENT_HELP = "Mosaic, zoom, shift and colour. Without them, plentiful data is learnt sooner."

Scratch = Annotated[bool, Option("--scratch", help="Start from random weights, not pretrained ones.")]
Epochs = Annotated[int, Option("--epochs", metavar="N", help="Passes over the training images.")]
Batch = Annotated[int, Option("--batch", metavar="N", help="Images in one step.")]
Imgsz = Annotated[int, Option("--imgsz", metavar="SIZE", help="The long side of the detector's input.")]
Augment = Annotated[bool, Option("--augment/--no-augment", help=AUGMENT_HELP)]
Device = Annotated[str, Option("--device", metavar="NAME", help="Where training runs: cpu or cuda[:N].")]


def train(
    data: Annotated[Path, Argument(help="A dataset with train and val images: its data.yaml or folder.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="The folder for the model and its plots.")] = Path(
        "runs/train"
    ),
    model: Annotated[str, Option("--model", metavar="MODEL", help=MODEL_HELP)] = "n",
    weights: Annotated[str | None, Option("--weights", metavar="FILE", help=WEIGHTS_HELP)] = None,
    scratch: Scratch = False,
    lr: Annotated[
        float, Option("--lr", metavar="RATE", help="AdamW's peak learning rate.")
    ] = defaults.LEARNING_RATE,
    epochs: Epochs = defaults.EPOCHS,
    batch: Batch = defaults.BATCH,
    imgsz: Imgsz = defaults.IMGSZ,
    augment: Augment = True,
    seed: Seed = 0,
    device: Device = "cpu",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a YOLOv8 detector and export it. Run the same command again to resume."""
    from boxtrail.training import train as training
    from boxtrail.training.recipe import Recipe

    recipe = Recipe(model, weights, scratch, lr, epochs, batch, imgsz, augment, seed)
    trained = training.train(data, recipe, out, device=device, overwrite=overwrite)
    if as_json:
        print(json.dumps({"model": str(trained.onnx), "map50": trained.map50, "map50_95": trained.map50_95}))
    console.say(f"validation mAP50 {trained.map50:.3f}, mAP50-95 {trained.map50_95:.3f}")
    console.say(f"wrote {trained.onnx}; the weights, loss curves and confusion matrix are beside it")
