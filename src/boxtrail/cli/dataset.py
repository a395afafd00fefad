"""`boxtrail dataset`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from boxtrail import defaults
from boxtrail.cli import console, options, results
from boxtrail.errors import InputError
from boxtrail.words import plural

if TYPE_CHECKING:
    from boxtrail.training.dataset import GeneratedClips

SOURCE_HELP = "A folder of MOT-layout sequences, a COCO .json file, or a folder of Pascal VOC files."
BOX_ORDER_HELP = "xyxy, xywh, cxcywh or yxyx, with an n after it if normalised. Default: the format's own."
SPLIT_HELP = "videos puts each video wholly in train or in val. frames mixes them, which inflates the score."

Generate = Annotated[
    int | None, Option("--generate", metavar="N", help="Use this many generated clips of shoes.")
]
Frames = Annotated[
    int | None, Option("--frames", metavar="N", help="The length of a generated clip.", show_default="24")
]
Every = Annotated[int, Option("--every", metavar="N", help="Keep one frame in this many.")]
MinInstances = Annotated[
    int, Option("--min-instances", metavar="N", help="Keep only images with this many objects.")
]
BoxOrder = Annotated[str | None, Option("--box-order", metavar="ORDER", help=BOX_ORDER_HELP)]
ValShare = Annotated[float, Option("--val-share", metavar="0..1", help="The share kept for validation.")]
Split = Annotated[str, Option("--split", metavar="NAME", help=SPLIT_HELP)]
Seed = Annotated[
    int, Option("--seed", metavar="N", min=0, max=2**31, help="The same seed gives the same result.")
]


def choose_source(
    source: Path | None,
    clips: int | None,
    frames: int | None,
    box_order: str | None,
    gt_first_frame: int | None,
    seed: int,
) -> "Path | GeneratedClips":
    from boxtrail.scenes.clips import FRAMES
    from boxtrail.training.dataset import GeneratedClips

    if source is None and clips is not None:
        if box_order or gt_first_frame is not None:
            option = "--box-order" if box_order else "--gt-first-frame"
            raise InputError(f"{option} is for your own labels, not for generated clips")
        return GeneratedClips(clips, FRAMES if frames is None else frames, seed)
    if source is None or clips is not None:
        raise InputError("give either labelled data or --generate with a number of clips")
    if frames is not None:
        raise InputError("--frames is for generated clips; for your own videos, use --every")
    return source


def dataset(
    source: Annotated[Path | None, Argument(help=SOURCE_HELP)] = None,
    out: Annotated[Path, Option("--out", metavar="FOLDER", help="The dataset's folder.")] = Path("dataset"),
    generate: Generate = None,
    frames: Frames = None,
    classes: options.Classes = None,
    min_instances: MinInstances = 0,
    every: Every = 1,
    box_order: BoxOrder = None,
    gt_first_frame: results.GtFirstFrame = None,
    split: Split = "videos",
    val_share: ValShare = defaults.VAL_SHARE,
    seed: Seed = 0,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Build a YOLO dataset from labelled videos, labelled images or generated clips."""
    from boxtrail.training.dataset import DATA_FILE, DatasetOptions, build_dataset

    choices = DatasetOptions(classes, min_instances, every, split, val_share, seed)
    chosen = choose_source(source, generate, frames, box_order, gt_first_frame, seed)
    splits = build_dataset(
        chosen, out, choices, box_order=box_order, gt_first_frame=gt_first_frame, overwrite=overwrite
    )
    if as_json:
        summaries = {name: asdict(summary) for name, summary in splits.items()}
        print(json.dumps({"data": str(out / DATA_FILE), **summaries}))
    for name, summary in splits.items():
        images, boxes = plural(summary.images, "image"), plural(sum(summary.boxes.values()), "box")
        videos = f" of {plural(summary.videos, 'video')}" if summary.videos < summary.images else ""
        console.say(f"{name}: {images}{videos}, {boxes}")
    console.say(f"wrote {out / DATA_FILE}")
