"""Labelled videos: MOT-layout sequences, or the images of a COCO, VOC or YOLO dataset sorted into videos."""

import hashlib
import logging
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boxtrail.errors import InputError
from boxtrail.formats.datasets import read_dataset
from boxtrail.formats.images import upright_size
from boxtrail.formats.labels import LabelledImage, read_text, to_xyxy
from boxtrail.formats.tables import NO_CLASS, BoxTable, read_boxes
from boxtrail.names import ClassNames
from boxtrail.training.footage import find_sequences, frame_files

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Video:
    path: Path  # a sequence's folder, or what the paths of its images share
    frames: list[LabelledImage]

    @property
    def group(self) -> Path:
        return self.path.parent


def read_videos(source: Path, scratch: Path, box_order: str | None = None) -> tuple[list[Video], ClassNames]:
    """The frames of video files are written below `scratch`."""
    if sequences := find_sequences(source):
        return _read_sequences(source, sequences, scratch, box_order)
    dataset = read_dataset(source, box_order=box_order)
    return _sort_into_videos(dataset.images), dataset.names


def _sort_into_videos(images: list[LabelledImage]) -> list[Video]:
    """`yard/0001.jpg` and `yard_0001.jpg` are both frames of `yard`."""
    frames = defaultdict(list)
    for image in images:
        # Roboflow appends the old extension and a hash to each name.
        stem = re.sub(r"_[a-z]+\.rf\.\w+$", "", image.path.stem)
        frames[image.path.parent / stem.rstrip("0123456789").rstrip("_-. ")].append(image)
    if len(frames) > 1:
        return [Video(path, _in_order(images)) for path, images in frames.items()]
    logger.warning(
        "the file names do not tell videos apart, so each image counts as a still of its own; "
        "if they are frames, give each video its own folder, or the validation score will be flattered"
    )
    return [Video(image.path, [image]) for image in images]


def _in_order(images: list[LabelledImage]) -> list[LabelledImage]:
    return sorted(images, key=lambda image: (len(image.path.name), image.path.name))


def _read_sequences(
    source: Path, truths: list[Path], scratch: Path, box_order: str | None
) -> tuple[list[Video], ClassNames]:
    videos: dict[bytes, Video] = {}
    numbers: dict[str, int] = {}
    for index, truth in enumerate(truths):
        folder = Path(os.path.abspath(truth.parent.parent))  # noqa: PTH100  links keep their group
        table = read_boxes(truth)
        files = frame_files(folder, scratch / str(index))
        # MOT17 ships each video three times, and copies on both sides of a split would leak.
        content = hashlib.sha256(truth.read_bytes() + files[0].read_bytes()).digest()
        if content in videos:
            logger.info("%s is a copy of %s, and is left out", folder, videos[content].path)
            continue
        table.classes = _shared_numbers(table, truth.with_name("labels.txt"), numbers)
        videos[content] = Video(folder, _label_frames(table, files, box_order))
    if not numbers:
        raise InputError(f"{source} holds no boxes")
    return list(videos.values()), ClassNames(sorted((number, name) for name, number in numbers.items()))


def class_names(table: BoxTable, labels: Path) -> ClassNames:
    """From the table itself, or from a labels.txt beside it, whose first line is class 1, as CVAT writes."""
    if table.names or not labels.exists():
        return table.names
    return ClassNames(enumerate(map(str.strip, read_text(labels).strip().splitlines()), 1))


def _shared_numbers(table: BoxTable, labels: Path, numbers: dict[str, int]) -> np.ndarray:
    """The table's classes in one numbering for all sequences, which `numbers` collects by name."""
    names = class_names(table, labels)
    own = np.where(table.classes == NO_CLASS, 1, table.classes)
    shared = own.copy()
    for number in sorted({*names, *own[table.scores != 0].tolist()}):
        if names[number] not in numbers:
            numbers[names[number]] = max(numbers.values()) + 1 if number in numbers.values() else number
        shared[own == number] = numbers[names[number]]
    return shared


def _label_frames(table: BoxTable, files: list[Path], box_order: str | None) -> list[LabelledImage]:
    if len(table) and table.frames[0] < 1:
        raise InputError(f"{table.place(0)}: the frame is {table.frames[0]}, but frames count from 1")
    if len(table) and table.frames[-1] > len(files):
        raise InputError(f"{table.place(-1)}: frame {table.frames[-1]} is past the last one, {len(files)}")
    table = table[table.scores != 0]
    width, height, _ = upright_size(files[0])
    if box_order:
        as_written = np.hstack([table.xyxy[:, :2], table.xyxy[:, 2:] - table.xyxy[:, :2]])
        table.xyxy = to_xyxy(as_written, box_order, width, height)
    _check_boxes(table, box_order or "xywh", max(width, height))
    table.xyxy = np.clip(table.xyxy, 0, (width, height) * 2)
    table = table[(table.xyxy[:, 2:] > table.xyxy[:, :2]).all(axis=1)]
    frames = []
    for number, file in enumerate(files, 1):
        boxes = table.in_frame(number)
        if number > 1 and upright_size(file)[:2] != (width, height):
            raise InputError(f"{file} is not {width}x{height}, as the first frame of its sequence is")
        none = np.zeros(len(boxes), bool)
        frames.append(LabelledImage(file, width, height, boxes.xyxy, boxes.classes, none, none))
    return frames


def _check_boxes(table: BoxTable, order: str, side: int) -> None:
    for problem, rows in (
        ("has a negative size", table.xyxy[:, 2:] < table.xyxy[:, :2]),
        ("is not in fractions of the image", (table.xyxy > 2 * side) & order.endswith("n")),
    ):
        if rows.any():
            place = table.place(int(rows.any(axis=1).argmax()))
            raise InputError(f"{place}: read as {order}, the box {problem}; check --box-order")
    if len(table) and (table.xyxy <= 2).all():
        raise InputError(f"{table.path}: the boxes seem to be normalised; pass a --box-order such as yxyxn")
