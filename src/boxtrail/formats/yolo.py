"""YOLO datasets: a text file of normalised boxes or polygons per image, and usually a data.yaml."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from boxtrail.errors import InputError
from boxtrail.formats.images import images_below, written_parts
from boxtrail.formats.labels import (
    Dataset,
    Label,
    LabelledImage,
    NoDatasetError,
    choose_split,
    group_by_split,
    label_image,
    log,
    split_of,
)
from boxtrail.formats.plain_text import read_text
from boxtrail.formats.yaml_file import read_yaml
from boxtrail.limits import MAX_DATASET_FILE_BYTES
from boxtrail.names import ClassNames
from boxtrail.words import plural

BOX_ORDER = "cxcywhn"
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_MAX_CLASS = 1_000_000


def read_yolo_yaml(path: Path, split: str | None, order: str | None) -> Dataset:
    settings = read_yaml(path, as_text=True)
    if not isinstance(settings, dict):
        settings = {}
    entries = {split_of([key]): settings[key] for key in ("train", "valid", "val", "test") if key in settings}
    entries = {key: value for key, value in entries.items() if value not in ("", "null", "~", [])}
    if not entries:
        raise InputError(f"{path} is not a YOLO dataset file: it has no train, val or test entry")
    bases = [path.parent / str(settings.get("path", "")).replace("\\", "/"), path.parent]
    chosen, keys = choose_split(entries, split, path)
    images: list[Path] = []
    for key in keys:
        listed = entries[key] if isinstance(entries[key], list) else [entries[key]]
        for entry in dict.fromkeys(map(str, listed)):
            if found := _locate(entry, bases):
                images += images_below(found) if found.is_dir() else _listed_images(found, bases)
            elif key == "test" and len(keys) > 1:  # Roboflow lists it even when it is empty
                log.warning("%s: the test images %r are not there, and are left out", path, entry)
            else:
                raise InputError(f"{path}: cannot find the {key} images, {entry!r}")
    names = _yaml_names(settings.get("names"), path) or _listed_names(path.parent)
    return _read(path, images, names, chosen, order, has_keypoints="kpt_shape" in settings)


def read_yolo_folder(folder: Path, split: str | None, order: str | None) -> Dataset:
    groups = group_by_split(images_below(folder), folder, by_folder=True)
    chosen, keys = choose_split(groups, split, folder)
    images = [image for key in keys for image in groups[key]]
    return _read(folder, images, _listed_names(folder), chosen, order, has_keypoints=False)


def _locate(written: str, bases: list[Path]) -> Path | None:
    """Find a path as written. If the dataset has moved, drop leading folders, but never the split's."""
    parts = written_parts(written)
    endings = [parts[start:] for start in range(len(parts))]
    split = split_of(parts[-3:])
    tries = [written.replace("\\", "/"), *("/".join(end) for end in endings if split_of(end[-3:]) == split)]
    return next((base / path for path in tries for base in bases if (base / path).exists()), None)


def _listed_images(listing: Path, bases: list[Path]) -> Iterator[Path]:
    for number, line in enumerate(read_text(listing, MAX_DATASET_FILE_BYTES).splitlines(), 1):
        if line.strip():
            if not (found := _locate(line.strip(), [listing.parent, *bases])):
                raise InputError(f"{listing}, line {number}: cannot find the image {line.strip()!r}")
            yield found


def _yaml_names(names: Any, path: Path) -> ClassNames:
    if isinstance(names, list):
        return ClassNames(enumerate(map(str, names)))
    if isinstance(names, dict) and all(key.isdecimal() for key in names):
        return ClassNames(sorted((int(key), str(name)) for key, name in names.items()))
    if names:
        raise InputError(f"{path}: names must be a list, or class numbers with their names")
    return ClassNames()


def _listed_names(folder: Path) -> ClassNames:
    for pattern in ("", "*/", "*/*/"):
        for name in _NAME_LISTS:
            for path in sorted(folder.glob(pattern + name)):
                return ClassNames(enumerate(map(str.strip, read_text(path).strip().splitlines())))
    return ClassNames()


def _label_file(image: Path) -> Path | None:
    """`images/val/a.jpg` has its labels in `labels/val/a.txt`, or else in `images/val/a.txt`."""
    beside = image.with_suffix(".txt")
    parts = beside.absolute().parts
    swapped = [
        Path(*parts[:i], "labels", *parts[i + 1 :])
        for i, part in enumerate(parts)
        if part.lower() in ("images", "jpegimages")
    ]
    return next((path for path in [*swapped[-1:], beside] if path.is_file()), None)


def _read(
    where: Path, paths: list[Path], names: ClassNames, split: str, order: str | None, *, has_keypoints: bool
) -> Dataset:
    label_files = {path: _label_file(path) for path in paths}
    if not label_files:
        raise NoDatasetError(f"{where}: found no images")
    if not any(label_files.values()):
        raise NoDatasetError(
            f"{where}: found no labels; expected YOLO .txt files in labels/ or beside the images, "
            "a COCO .json file or Pascal VOC .xml files"
        )
    if unlabelled := sum(file is None for file in label_files.values()):
        log.info("images with no label file count as empty (%d of %d)", unlabelled, len(label_files))
    images = [_read_image(path, file, names, order, has_keypoints) for path, file in label_files.items()]
    if not names:
        numbers = {number for image in images for number in image.classes.tolist()}
        names = ClassNames({number: str(number) for number in sorted(numbers)})
    return Dataset(images, names, "YOLO", split)


def _read_image(
    path: Path, file: Path | None, names: ClassNames, order: str | None, has_keypoints: bool
) -> LabelledImage:
    rows = {}  # a repeated row is one object, as in Ultralytics
    for number, line in enumerate(read_text(file).splitlines() if file else [], 1):
        if line.strip() and not line.lstrip().startswith("#"):
            where = f"{file}, line {number}"
            values = _numbers(line, where)
            rows[values] = _label(values[:5] if has_keypoints else values, names, order, where)
    return label_image(path, list(rows.values()), order or BOX_ORDER, str(file))


def _numbers(line: str, where: str) -> tuple[float, ...]:
    fields = re.split(r",?[\s;]+", line.strip(" \t,;"))
    # Among other separators, a comma is a decimal comma.
    fields = fields[0].split(",") if len(fields) == 1 else [field.replace(",", ".") for field in fields]
    try:
        return tuple(map(float, fields))
    except ValueError as error:
        raise InputError(f"{where}: expected a class number and a box, but found {line[:60]!r}") from error


def _label(values: tuple[float, ...], names: ClassNames, order: str | None, where: str) -> Label:
    number, *box = values
    if not (number.is_integer() and 0 <= number < _MAX_CLASS):
        raise InputError(f"{where}: {number:g} is not a class number")
    if names and int(number) not in names:
        raise InputError(f"{where}: class {number:g} is not among the dataset's {plural(len(names), 'name')}")
    if len(box) >= 6 and len(box) % 2 == 0 and order in (None, BOX_ORDER):
        xs, ys = box[0::2], box[1::2]
        box = [(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys)]
    if len(box) != 4:
        raise InputError(
            f"{where}: expected a class and a box or polygon, not {plural(len(values), 'value')}"
        )
    return Label(box, int(number))
