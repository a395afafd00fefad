"""Reading a YOLO, COCO or Pascal VOC dataset, whichever a path holds."""

from pathlib import Path

import numpy as np

from boxtrail.errors import InputError
from boxtrail.formats.coco import is_coco_file, read_coco
from boxtrail.formats.images import images_below, walk_files
from boxtrail.formats.labels import HELD_OUT, Dataset, NoDatasetError, log, parse_box_order
from boxtrail.formats.plain_text import read_text
from boxtrail.formats.voc import read_voc
from boxtrail.formats.yolo import read_yolo_folder, read_yolo_yaml

_YAML = (".yaml", ".yml")


def read_dataset(path: Path, *, split: str | None = None, box_order: str | None = None) -> Dataset:
    """`split` is train, val, test, HELD_OUT, or None for every image. Boxes end up inside their images."""
    if box_order:
        parse_box_order(box_order)
    if not path.exists():
        raise InputError(f"cannot find the dataset {path}")
    if path.is_dir():
        dataset = _read_folder(path, split, box_order)
    elif path.suffix.lower() in _YAML:
        dataset = read_yolo_yaml(path, split, box_order)
    elif path.suffix.lower() == ".json":
        root = _image_root(path.parent)
        file = path if root == path.parent else path.parent.resolve() / path.name
        dataset = read_coco(root, [file], None if split == HELD_OUT else split, box_order)
    else:
        raise NoDatasetError(f"{path} is not a dataset; give a YOLO data.yaml, a COCO .json file or a folder")
    _fit_boxes(dataset, path)
    return dataset


def _read_folder(folder: Path, split: str | None, order: str | None) -> Dataset:
    yamls = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in _YAML and path.is_file()]
    yamls = [path for path in yamls if not path.name.startswith(".") and "names" in read_text(path)]
    if yamls := [path for path in yamls if path.stem == "data"] or yamls:
        if len(yamls) > 1:
            raise InputError(f"{folder} holds both {yamls[0].name} and {yamls[1].name}; name one of them")
        return read_yolo_yaml(yamls[0], split, order)
    root = _image_root(folder)
    files = list(walk_files(folder if root == folder else folder.resolve()))
    jsons = [path for path in files if path.suffix.lower() == ".json"]
    # The COCO download keeps captions and keypoints of the same images beside the boxes.
    instances = [path for path in jsons if path.name.startswith("instances")]
    if coco_files := instances or list(filter(is_coco_file, jsons)):
        return read_coco(root, coco_files, split, order)
    if xmls := [path for path in files if path.suffix.lower() == ".xml"]:
        return read_voc(root, xmls, split, order)
    return read_yolo_folder(folder, split, order)


def _image_root(folder: Path) -> Path:
    """Where to look for images: the parent, for a folder such as `annotations/` that holds none."""
    is_annotations = folder.resolve().name.lower().startswith(("ann", "label", "xml", "json"))
    return folder.resolve().parent if is_annotations and not images_below(folder) else folder


def _fit_boxes(dataset: Dataset, path: Path) -> None:
    """Clip boxes to their images, drop empty ones, and warn of both, since they hint at another box order."""
    if not dataset.images:
        raise InputError(f"{path} holds no images")
    total = sum(len(image.xyxy) for image in dataset.images)
    if total and all((image.xyxy <= 2).all() for image in dataset.images):
        raise InputError(f"{path}: every box lies in the top left pixels, so they seem to be normalised")
    overflowing = empty = 0
    for position, image in enumerate(dataset.images):
        clipped = np.clip(image.xyxy, 0, (image.width, image.height) * 2)
        keep = (clipped[:, 2:] > clipped[:, :2]).all(axis=1)
        overflowing += int((np.abs(clipped - image.xyxy) > 2).any(axis=1).sum())
        empty += int((~keep).sum())
        image.xyxy = clipped
        dataset.images[position] = image[keep]
    if overflowing:
        log.warning("%s: boxes outside their image were clipped (%d of %d)", path, overflowing, total)
    if empty:
        log.warning("%s: boxes with no area in their image were left out (%d of %d)", path, empty, total)
