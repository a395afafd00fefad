"""Labelled videos: MOT-layout sequences, or the images of a COCO, VOC or YOLO dataset sorted into videos."""

import hashlib
import logging
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boxtrail.errors import InputError
from boxtrail.eval.metrics.ground_truth import GroundTruth, has_frame_zero
from boxtrail.formats.datasets import read_dataset
from boxtrail.formats.images import upright_size
from boxtrail.formats.labels import LabelledImage, NoDatasetError, to_xyxy
from boxtrail.formats.sequences import MotSequence
from boxtrail.formats.tables import NO_CLASS, BoxTable
from boxtrail.names import ClassNames
from boxtrail.runtime.sources.files.ordering import in_natural_order
from boxtrail.training.footage import frame_files, labelled_sequences
from boxtrail.words import plural

log = logging.getLogger(__name__)

_ROUNDING = 1e-6  # pixels
_SPLIT_FOLDER = re.compile(r"(train|val|test)(ing|id|idation)?(20\d\d)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class LabelledVideo:
    path: Path  # a sequence's folder, or what the paths of its images share
    frames: dict[int, LabelledImage]  # by number, from 1
    sequence: MotSequence | None = None  # only sequences have identities, so only they can score a tracker
    truth: GroundTruth | None = None

    @property
    def group(self) -> Path:
        return self.path.parent


def read_videos(
    source: Path,
    scratch: Path,
    every: int = 1,
    box_order: str | None = None,
    gt_first_frame: int | None = None,
) -> tuple[list[LabelledVideo], ClassNames]:
    """One frame in `every` is kept. Those of video files are written below `scratch`."""
    if sequences := labelled_sequences(source):
        return _read_sequences(source, sequences, scratch, every, box_order, gt_first_frame)
    if gt_first_frame is not None:
        raise InputError(f"{source} has no sequence with gt/gt.txt, so --gt-first-frame cannot be used")
    try:
        dataset = read_dataset(source, box_order=box_order)
    except NoDatasetError as error:
        raise InputError(f"{error}; for a video, give a folder that holds it and gt/gt.txt") from error
    videos = [
        LabelledVideo(path, dict([*enumerate(images, 1)][::every]))
        for path, images in _sort_into_videos(dataset.images).items()
    ]
    if len(videos) == 1:
        log.warning(
            "the file names do not tell videos apart, so each image counts as a still of its own; "
            "if they are frames, give each video its own folder, or the validation score will be too high"
        )
        stills = defaultdict(list)
        for image in videos[0].frames.values():
            stills[image.path.with_name(_original_stem(image.path))].append(image)
        videos = [LabelledVideo(path, dict(enumerate(copies, 1))) for path, copies in stills.items()]
    return videos, dataset.names


def _sort_into_videos(images: list[LabelledImage]) -> dict[Path, list[LabelledImage]]:
    """`yard/0001.jpg` and `yard_0001.jpg` are both frames of `yard`, in `train/` or in `val/`."""
    frames = defaultdict(list)
    position = {path: index for index, path in enumerate(in_natural_order(image.path for image in images))}
    for image in sorted(images, key=lambda image: (image.path.parent, position[image.path])):
        folder = Path(*(part for part in image.path.parent.parts if not _SPLIT_FOLDER.fullmatch(part)))
        frames[folder / _original_stem(image.path).rstrip("0123456789").rstrip("_-. ")].append(image)
    return frames


def _original_stem(image: Path) -> str:
    """Roboflow appends the old extension and a hash to an image's name, and another hash to each copy's."""
    return re.sub(r"(?<=.)_[a-zA-Z]+\.rf\.\w+$", "", image.stem)


def _read_sequences(
    source: Path,
    sequences: dict[Path, MotSequence],
    scratch: Path,
    every: int,
    box_order: str | None,
    gt_first_frame: int | None,
) -> tuple[list[LabelledVideo], ClassNames]:
    videos: dict[bytes, LabelledVideo] = {}
    numbers: dict[str, int] = {}
    for index, (folder, sequence) in enumerate(sequences.items()):
        assert sequence.truth
        truth = GroundTruth.read(sequence.truth, first_frame=gt_first_frame, needs_ids=False)
        table = truth.table
        files = frame_files(sequence, scratch / str(index), every)
        # MOT17 ships each video three times, and copies on both sides of a split would leak.
        content = hashlib.sha256(table.xyxy.tobytes() + files[0].read_bytes()).digest()
        if content in videos:
            log.info("%s is a copy of %s, and is left out", folder, videos[content].path)
            continue
        _check_frames(table, sequence, len(files))
        size = upright_size(files[0])[:2]
        table.xyxy = _corners(truth, box_order, size)
        table.classes = _shared_numbers(truth, numbers)
        counted = table[truth.counted]
        frames = {
            number: _label_frame(files[number - 1], counted.in_frame(number), size)
            for number in range(1, len(files) + 1, every)
        }
        videos[content] = LabelledVideo(folder, frames, sequence, truth)
    if not numbers:
        raise InputError(f"{source} holds no boxes")
    return list(videos.values()), ClassNames(sorted((number, name) for name, number in numbers.items()))


def _check_frames(table: BoxTable, sequence: MotSequence, count: int) -> None:
    if has_frame_zero(table):
        raise InputError(
            f"{table.place(0)}: the frame is 0, but frames count from 1; pass --gt-first-frame 0"
        )
    if len(table) and table.frames[-1] > count:
        raise InputError(f"{table.place(-1)}: frame {table.frames[-1]} is past the last one, {count}")
    if count < (sequence.info.length or 0):  # after a missing image, every label would be on the wrong frame
        raise InputError(
            f"{sequence.source} has {plural(count, 'frame')}, but seqinfo.ini says {sequence.info.length}"
        )


def _corners(truth: GroundTruth, box_order: str | None, size: tuple[int, int]) -> np.ndarray:
    table, xyxy, order = truth.table, truth.table.xyxy, box_order or "xywh"
    if box_order:
        as_written = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
        xyxy = to_xyxy(as_written, box_order, *size)
    for problem, values in (
        ("has a negative size", xyxy[:, 2:] < xyxy[:, :2] - _ROUNDING),
        ("is not in fractions of the image", (xyxy > 2 * max(size)) & order.endswith("n")),
    ):
        if (rows := values.any(axis=1) & truth.counted).any():
            place = table.place(int(rows.argmax()))
            raise InputError(f"{place}: read as {order}, the box {problem}; check --box-order")
    if len(table) and (xyxy <= 2).all():
        raise InputError(f"{table.path}: the boxes seem to be normalised; pass a --box-order such as yxyxn")
    return xyxy


def _shared_numbers(truth: GroundTruth, numbers: dict[str, int]) -> np.ndarray:
    """Renumber the classes so that a name has one number in all sequences. New ones go into `numbers`."""
    names = truth.table.names
    own = np.where(truth.table.classes == NO_CLASS, 1, truth.table.classes)
    shared = np.full_like(own, NO_CLASS)
    for number in sorted({*names, *own[truth.counted].tolist()}):
        if names[number] not in numbers:
            numbers[names[number]] = max(numbers.values()) + 1 if number in numbers.values() else number
        shared[own == number] = numbers[names[number]]
    return shared


def _label_frame(file: Path, boxes: BoxTable, size: tuple[int, int]) -> LabelledImage:
    if upright_size(file)[:2] != size:
        raise InputError(f"{file} is not {size[0]}x{size[1]}, as the first frame of its sequence is")
    xyxy = np.clip(boxes.xyxy, 0, size * 2)
    unmarked = np.zeros(len(boxes), bool)
    image = LabelledImage(file, *size, xyxy, boxes.classes, unmarked, unmarked)
    return image[(xyxy[:, 2:] > xyxy[:, :2] + _ROUNDING).all(axis=1)]
