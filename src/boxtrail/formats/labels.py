"""Labelled images: the one type that YOLO, COCO and Pascal VOC datasets are read into."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from boxtrail.errors import InputError
from boxtrail.formats.images import ImageIndex, turn_boxes, upright_size, written_parts
from boxtrail.names import ClassNames

log = logging.getLogger("boxtrail.labels")

BOX_ORDERS = ("xyxy", "xywh", "cxcywh", "yxyx")  # in pixels; with an "n" after it, in fractions of the image
HELD_OUT = "auto"  # as a split: val, else test, else everything
_SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")


class NoDatasetError(InputError):
    """The path holds no labelled images, or not the split that was asked for."""


@dataclass(slots=True, eq=False)
class LabelledImage:
    path: Path
    width: int  # of the upright picture
    height: int
    xyxy: np.ndarray  # (n, 4) float64, pixels of the upright picture
    classes: np.ndarray  # (n,) int64, keys of the dataset's names
    crowd: np.ndarray  # (n,) bool: a region of many objects that were not labelled one by one
    difficult: np.ndarray  # (n,) bool: an object that a detector may find or miss at no cost

    def __getitem__(self, rows: np.ndarray) -> Self:
        boxes = (self.xyxy[rows], self.classes[rows], self.crowd[rows], self.difficult[rows])
        return type(self)(self.path, self.width, self.height, *boxes)

    @property
    def ignored(self) -> np.ndarray:
        return self.crowd | self.difficult


@dataclass(frozen=True)
class Dataset:
    images: list[LabelledImage]
    names: ClassNames  # by the dataset's own numbers, which may have gaps; unnamed classes go by number
    format: str  # "YOLO", "COCO" or "Pascal VOC"
    split: str  # "train", "val", "test" or "all"


@dataclass(frozen=True, slots=True)
class Label:
    values: Sequence[float]  # four numbers, in the file's box order
    number: int
    crowd: bool = False
    difficult: bool = False


def parse_box_order(order: str) -> tuple[str, bool]:
    """The order without its "n", and whether it had one."""
    if order.removesuffix("n") not in BOX_ORDERS:
        known = ", ".join(BOX_ORDERS)
        raise InputError(f"unknown box order {order!r}; use {known}, with an n after it if normalised")
    return order.removesuffix("n"), order.endswith("n")


def to_xyxy(values: np.ndarray, order: str, width: float, height: float) -> np.ndarray:
    """(n, 4) values in any box order, as corners in pixels."""
    layout, normalised = parse_box_order(order)
    first, second = values[:, :2], values[:, 2:]
    if layout == "yxyx":
        first, second = first[:, ::-1], second[:, ::-1]
    elif layout == "xywh":
        second = first + second
    elif layout == "cxcywh":
        first, second = first - second / 2, first + second / 2
    corners = np.hstack([first, second])
    return corners * (width, height, width, height) if normalised else corners


def label_image(
    path: Path, labels: Sequence[Label], order: str, where: str, declared: tuple[float, float] = (0, 0)
) -> LabelledImage:
    """`declared` is the width and height that the label file gives, or zeros."""
    width, height, turn = upright_size(path)
    size = declared if all(declared) else (width, height)
    is_sideways = size != (width, height)  # the labelling tool ignored the EXIF turn
    if is_sideways and not (turn[0] and size == (height, width)):
        raise InputError(
            f"{where}: the labels are for a {size[0]:g}x{size[1]:g} image, but {path} is {width}x{height}"
        )
    values = np.array([label.values for label in labels], np.float64).reshape(-1, 4)
    xyxy = to_xyxy(values, order, *size)
    for problem, rows in (
        ("is not made of finite numbers", ~np.isfinite(values)),
        (f"has a negative size when read as {order}", xyxy[:, 2:] < xyxy[:, :2]),
        ("is not in fractions of the image", (values > 2) & order.endswith("n")),
    ):
        if rows.any():
            shown = " ".join(f"{value:g}" for value in values[rows.any(axis=1)][0])
            raise InputError(f"{where}: the box {shown} {problem}")
    return LabelledImage(
        path,
        width,
        height,
        turn_boxes(xyxy, turn, width, height) if is_sideways else xyxy,
        np.array([label.number for label in labels], np.int64),
        np.array([label.crowd for label in labels], bool),
        np.array([label.difficult for label in labels], bool),
    )


def split_of(parts: Iterable[str]) -> str:
    """ "val" for a path such as `valid/images` or `instances_val2017.json`; "" if it names no split."""
    words = _SPLIT_WORD.findall("/".join(parts).lower())
    return words[-1] if words else ""


def group_by_split(paths: Iterable[Path], root: Path, *, by_folder: bool) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for path in paths:
        parts = path.relative_to(root).parts
        groups.setdefault(split_of(parts[:-1] if by_folder else parts), []).append(path)
    return groups


def choose_split(groups: Mapping[str, object], split: str | None, where: Path) -> tuple[str, list[str]]:
    """The name of the chosen split, such as "val" or "all", and the keys of `groups` that it covers."""
    if split == HELD_OUT:
        split = next((name for name in ("val", "test") if name in groups), None)
    if split in (None, "all"):
        return "all", list(groups)
    if (name := split_of([str(split)])) and name in groups:
        return name, [name]
    known = ", ".join(name for name in groups if name)
    raise NoDatasetError(
        f"{where} has no {split!r} split; " + (f"it has {known}" if known else "it is not split")
    )


def find_image(index: ImageIndex, written: str, label_file: Path, name: str = "") -> Path | None:
    """The image that a label file means. `name` is its file name, if `written` has no extension."""
    candidates = index.candidates(written)
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    name = (written_parts(name or written) or ("",))[-1]
    label_parts = label_file.relative_to(index.root).parts

    def closeness(path: Path) -> tuple[int, bool, bool, bool]:
        parts = path.relative_to(index.root).parts
        shared = next(i for i, (a, b) in enumerate(zip(parts, label_parts, strict=False)) if a != b)
        is_same_split = split_of(parts[:-1]) == split_of(label_parts)
        return shared, is_same_split, path.name == name, not {"JPEGImages", "images"}.isdisjoint(parts)

    best, second, *_ = sorted(candidates, key=closeness, reverse=True)
    if closeness(best) == closeness(second):
        raise InputError(f"{label_file}: the image {written!r} could be {best} or {second}")
    return best
