"""Building a YOLO dataset from labelled videos."""

import logging
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import yaml

from boxtrail import defaults
from boxtrail.errors import InputError
from boxtrail.eval.class_names import has_names, normalised_name, with_mapped_classes
from boxtrail.files import check_outputs, reporting_write_errors
from boxtrail.formats.images import read_samples, read_upright
from boxtrail.formats.labels import LabelledImage
from boxtrail.names import ClassNames, select_classes
from boxtrail.scenes.clips import FRAMES, camera_of, write_clip
from boxtrail.training.splits import stratified_split
from boxtrail.training.videos import LabelledVideo, read_videos
from boxtrail.words import listed, plural

log = logging.getLogger(__name__)

DATA_FILE = "data.yaml"
HELD_OUT_SEEDS = 1_000_000  # clips from this seed on are never put in a dataset
_SIGNATURE = "# Written by boxtrail dataset\n"
_FOLDERS = ("images", "labels", "clips")
_LONGEST_NAME = 60
_SHARE_TOLERANCE = 0.25  # two videos of equal length give a --val-share of 0.5 when 0.3 is asked for

NamedImages = Mapping[str, LabelledImage]  # by the file name to write, without its extension


@dataclass(frozen=True)
class GeneratedClips:
    clips: int
    frames: int = FRAMES
    first_seed: int = 0

    def __post_init__(self) -> None:
        if min(self.clips, self.frames) < 1:
            raise InputError("--generate and --frames must be at least 1")
        if not 0 <= self.first_seed <= HELD_OUT_SEEDS - self.clips:
            raise InputError(
                f"seeds from 0 to {HELD_OUT_SEEDS - 1} are for datasets; lower --seed or --generate"
            )

    def write(self, folder: Path) -> None:
        log.info("generating %s of %s", plural(self.clips, "clip"), plural(self.frames, "frame"))
        write_clips(folder, range(self.first_seed, self.first_seed + self.clips), self.frames)


def write_clips(folder: Path, seeds: Iterable[int], frames: int = FRAMES) -> None:
    """One subfolder for each camera motion, so that train and val both get every kind."""
    for seed in seeds:
        write_clip(folder / camera_of(seed) / f"clip-{seed}", seed, frames)


@dataclass(frozen=True)
class DatasetOptions:
    classes: list[str] | None = None
    min_instances: int = 0
    every: int = 1
    split: str = "videos"
    val_share: float = defaults.VAL_SHARE
    seed: int = 0

    def __post_init__(self) -> None:
        if self.split not in ("videos", "frames"):
            raise InputError(f"unknown split {self.split!r}; choose videos or frames")
        if not 0 < self.val_share < 1:
            raise InputError(f"--val-share is {self.val_share:g}; it must lie between 0 and 1")
        if self.every < 1 or self.min_instances < 0:
            raise InputError("--every must be at least 1, and --min-instances at least 0")


@dataclass(frozen=True)
class SplitSummary:
    videos: int
    images: int
    boxes: dict[str, int]  # by class


def build_dataset(
    source: Path | GeneratedClips,
    out: Path,
    choices: DatasetOptions,
    *,
    box_order: str | None = None,
    gt_first_frame: int | None = None,
    overwrite: bool = False,
) -> dict[str, SplitSummary]:
    if isinstance(source, Path):
        refuse_overlap(source, out)
    with staged_dataset(out, overwrite=overwrite) as staging:
        if isinstance(source, GeneratedClips):
            source.write(staging / "clips")
            source = staging / "clips"
        videos, names = read_videos(source, staging / "frames", choices.every, box_order, gt_first_frame)
        return write_split(staging, videos, names, choices)


def refuse_overlap(source: Path, out: Path) -> None:
    if any(source.resolve().is_relative_to((out / name).resolve()) for name in (*_FOLDERS, DATA_FILE)):
        raise InputError(f"cannot write to {out}: it would replace {source}, an input of this command")
    if out.resolve().is_relative_to(source.resolve()):
        raise InputError(f"cannot write to {out}: it is inside {source}, an input of this command")


@contextmanager
def staged_dataset(out: Path, *, overwrite: bool) -> Iterator[Path]:
    """A folder to build in. Its dataset moves to `out` once whole; other files there are left alone."""
    data_file = out / DATA_FILE
    check_outputs([data_file], overwrite=overwrite)
    is_ours = data_file.exists() and data_file.read_bytes().startswith(_SIGNATURE.encode())
    for name in (DATA_FILE, *_FOLDERS):
        if (out / name).exists() and not is_ours:
            raise InputError(f"{out / name} was not written by boxtrail dataset; choose another --out")
    with scratch_in(out) as staging:
        yield staging
        for name in (DATA_FILE, *_FOLDERS):
            if (out / name).exists():
                (out / name).rename(staging / f"old-{name}")
        for name in (*_FOLDERS, DATA_FILE):
            if (staging / name).exists():
                (staging / name).rename(out / name)


@contextmanager
def scratch_in(out: Path) -> Iterator[Path]:
    """A temporary folder inside `out`. An `out` that was made for it and stays empty is removed too."""
    is_new = not out.exists()
    with reporting_write_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as scratch:
                yield Path(scratch)
        finally:
            if is_new and not any(out.iterdir()):
                out.rmdir()


def choose_classes(choice: list[str] | None, names: ClassNames) -> tuple[dict[int, int], list[str]]:
    """Each chosen class's new number, from 0 in the order of the choice, and the names by that number."""
    selection = select_classes(_name_only_class(choice, names), names)
    positions = {label: position for position, label in enumerate(selection.names)}
    return {old: positions[label] for old, label in selection.labels.items()}, [*selection.names.values()]


def _name_only_class(choice: list[str] | None, names: ClassNames) -> list[str] | None:
    """If the labels have a single unnamed class, `--classes shoe` names it rather than selects it."""
    term = ",".join(choice or []).strip()
    if len(names) == 1 and not has_names(names) and term and not re.search(r"[,=]|^\d+$", term):
        return [f"{term}={min(names)}"]
    return choice


def write_split(
    folder: Path, videos: list[LabelledVideo], names: ClassNames, choices: DatasetOptions
) -> dict[str, SplitSummary]:
    if not has_names(names) and "=" not in "".join(_name_only_class(choices.classes, names) or []):
        log.warning("the classes have only numbers; name them as in --classes shoe=%s", min(names.values()))
    numbers, class_names = choose_classes(choices.classes, names)
    _warn_of_similar_names(names, numbers)
    frames = [
        (video, f"{index}-{_safe_stem(video.path.name)}-{number:06d}", chosen)
        for index, video in enumerate(videos, 1)
        for number, frame in video.frames.items()
        if len((chosen := without_crowds(frame, numbers)).classes) >= choices.min_instances
    ]
    if not any(len(image.classes) for *_, image in frames):
        raise InputError("no labelled image is left; check --classes and --min-instances")
    if len(frames) < 2:
        raise InputError("one image cannot be split for training and validation")

    if choices.split == "frames":
        train, val = stratified_split(frames, lambda frame: frame[0], choices.val_share, choices.seed)
    else:
        used = list(dict.fromkeys(video for video, *_ in frames))
        if len(used) < 2:
            raise InputError("one video cannot be in both train and val; add more, or pass --split frames")
        held = set(stratified_split(used, lambda video: video.group, choices.val_share, choices.seed)[1])
        train, val = ([frame for frame in frames if (frame[0] in held) == is_val] for is_val in (False, True))
        if abs(len(val) / len(frames) - choices.val_share) > _SHARE_TOLERANCE:
            log.warning(
                "val has %.0f%% of the images, since each of the %d videos stays in one split; "
                "if they are separate photos and not frames, pass --split frames",
                100 * len(val) / len(frames),
                len(used),
            )

    images, summaries = {}, {}
    for split, members in (("train", train), ("val", val)):
        images[split] = {stem: image for _, stem, image in members}
        boxes = _count_boxes(split, images[split].values(), class_names)
        summaries[split] = SplitSummary(len({video for video, *_ in members}), len(members), boxes)
    write_yolo(folder, images, class_names)
    return summaries


def _warn_of_similar_names(names: ClassNames, numbers: Mapping[int, int]) -> None:
    """`Shoe` and `shoe` may be a typing slip, but `A` and `a` may be two classes, so nothing is merged."""
    first_spelt: dict[str, int] = {}
    for number, name in names.items():
        first = first_spelt.setdefault(normalised_name(name), number)
        if numbers.get(first) != numbers.get(number):
            log.warning(
                "%r and %r count as two classes; to merge them, pass --classes '%s=%s+%s'",
                *(names[first], name, name, names[first], name),
            )


def _safe_stem(name: str) -> str:
    return re.sub(r"\W+", "-", name)[:_LONGEST_NAME]


def _count_boxes(split: str, images: Iterable[LabelledImage], names: list[str]) -> dict[str, int]:
    counts = np.bincount(np.concatenate([image.classes for image in images]), minlength=len(names))
    if missing := [name for name, count in zip(names, counts, strict=True) if not count]:
        log.warning("%s has no box of %s", split, listed(map(repr, missing)))
    return dict(zip(names, counts.tolist(), strict=True))


def without_crowds(image: LabelledImage, numbers: Mapping[int, int]) -> LabelledImage:
    """Map the classes by `numbers`, and drop crowd regions, which YOLO labels cannot mark."""
    return with_mapped_classes(image[~image.crowd], numbers)


def write_yolo(
    folder: Path,
    splits: Mapping[str, NamedImages],
    names: list[str],
    place_image: Callable[[Path, Path], object] = shutil.copyfile,
) -> None:
    for split, images in splits.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for stem, image in images.items():
            suffix = image.path.suffix.lower().replace(".jfif", ".jpg")  # Ultralytics would skip the former
            target = folder / "images" / split / f"{stem}{suffix}"
            if suffix in (".png", ".tif", ".tiff") and read_samples(image.path).itemsize > 1:
                # Ultralytics would keep only the top 8 bits, which are often black.
                target.write_bytes(cv2.imencode(suffix, read_upright(image.path))[1].data)
            else:
                place_image(image.path, target)
            (folder / "labels" / split / f"{stem}.txt").write_text(_label_lines(image))
    # No `path` entry: readers then look beside the file, so the folder can be moved.
    content = {**{split: f"images/{split}" for split in splits}, "names": dict(enumerate(names))}
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    (folder / DATA_FILE).write_text(_SIGNATURE + text, encoding="utf-8")


def _label_lines(image: LabelledImage) -> str:
    corners = image.xyxy / ((image.width, image.height) * 2)
    return "".join(
        f"{number} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
        for number, (x1, y1, x2, y2) in zip(image.classes.tolist(), corners.tolist(), strict=True)
    )
