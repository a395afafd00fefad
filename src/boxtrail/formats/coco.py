"""COCO datasets: one JSON file of images, categories and annotations per split."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from boxtrail.errors import InputError
from boxtrail.formats.images import ImageIndex
from boxtrail.formats.labels import (
    Dataset,
    Label,
    LabelledImage,
    choose_split,
    find_image,
    group_by_split,
    label_image,
)
from boxtrail.formats.plain_text import read_bytes, read_text
from boxtrail.limits import MAX_DATASET_FILE_BYTES
from boxtrail.names import ClassNames
from boxtrail.words import plural

BOX_ORDER = "xywh"


def is_coco_file(path: Path) -> bool:
    content = read_bytes(path, MAX_DATASET_FILE_BYTES)
    return all(key in content for key in (b'"images"', b'"annotations"', b'"categories"'))


def read_coco(root: Path, files: list[Path], split: str | None, order: str | None) -> Dataset:
    """`root` holds the files and, somewhere below it, their images."""
    groups = group_by_split(files, root, by_folder=False)
    chosen, keys = choose_split(groups, split, root)
    index = ImageIndex(root)
    images: dict[Path, LabelledImage] = {}
    names = ClassNames()
    for file in (file for key in keys for file in groups[key]):
        try:
            content = json.loads(read_text(file, MAX_DATASET_FILE_BYTES))
            for image in _read_file(content, file, index, names, order or BOX_ORDER):
                if images.setdefault(image.path, image) is not image:
                    raise InputError(f"{file}: {image.path} is labelled twice; name one annotation file")
        except json.JSONDecodeError as error:
            raise InputError(f"{file}, line {error.lineno}: not valid JSON: {error.msg}") from error
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"{file} is not a COCO annotation file: {error} is missing") from error
        except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            raise InputError(f"{file} is not a COCO annotation file: {error}") from error
    return Dataset(list(images.values()), ClassNames(sorted(names.items())), "COCO", chosen)


def _read_file(
    content: Any, file: Path, index: ImageIndex, names: ClassNames, order: str
) -> list[LabelledImage]:
    if not isinstance(content, dict):
        raise ValueError("expected an object with images, annotations and categories")
    for category in content["categories"]:
        number, name = int(category["id"]), str(category["name"]).strip()
        if names.setdefault(number, name) != name:
            raise InputError(f"{file}: category {number} is both {names[number]!r} and {name!r}")
    labels = defaultdict(list)
    for position, annotation in enumerate(content["annotations"], 1):
        box, number = [float(value) for value in annotation["bbox"]], int(annotation["category_id"])
        if len(box) != 4:
            raise InputError(f"{file}, annotation {position}: bbox has {plural(len(box), 'value')}, not 4")
        if number not in names:
            raise InputError(f"{file}, annotation {position}: category {number} is not among the categories")
        crowd, difficult = (bool(int(annotation.get(key) or 0)) for key in ("iscrowd", "ignore"))
        labels[_image_id_text(annotation["image_id"])].append(
            Label(box, number, crowd, difficult and not crowd)
        )
    images = {}
    for entry in content["images"]:
        key, written = _image_id_text(entry["id"]), entry.get("file_name") or entry["coco_url"]
        if key in images:
            raise InputError(f"{file}: two images have the id {key}")
        if not (path := find_image(index, written, file)):
            raise InputError(f"{file}: cannot find the image {written!r} below {index.root}")
        declared = (float(entry.get("width") or 0), float(entry.get("height") or 0))
        images[key] = label_image(path, labels.pop(key, []), order, f"{file}, image {key}", declared)
    if labels:
        raise InputError(f"{file}: annotations refer to image {next(iter(labels))}, which is not listed")
    return list(images.values())


def _image_id_text(image_id: object) -> str:
    """Tools write one id as 7, 7.0 or "7"."""
    return str(image_id).removesuffix(".0")
