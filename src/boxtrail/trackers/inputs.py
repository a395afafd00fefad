"""Checks the arguments of `Tracker.update`, and converts them to the arrays that the kernel reads."""

import math
from typing import Any

import numpy as np

from boxtrail.boxes import Extras
from boxtrail.errors import InputError


def as_rows(given: Any) -> np.ndarray:
    """x1, y1, x2, y2, score[, class], from our `Detections`, supervision's, Ultralytics' `Boxes`, or rows."""
    if hasattr(given, "xywhr"):
        raise InputError("oriented boxes cannot be tracked")
    if hasattr(given, "boxes"):
        raise InputError(f"detections must be boxes, not a {type(given).__name__}; pass its .boxes")
    if not hasattr(given, "xyxy"):
        rows = _numbers(given, "detections")
        if rows.shape[:1] == (0,):
            return np.empty((0, 5))
        if rows.ndim != 2 or rows.shape[1] not in (5, 6):
            raise InputError(
                f"detections must be rows of x1, y1, x2, y2, score[, class], not shape {rows.shape}"
            )
        return rows
    xyxy = _numbers(given.xyxy, "boxes")
    if xyxy.shape[1:] != (4,) and xyxy.shape != (0,):
        raise InputError(f"boxes must have shape (n, 4), not {xyxy.shape}")
    rows = np.empty((len(xyxy), 6))
    rows[:, :4] = xyxy.reshape(-1, 4)
    rows[:, 4] = _column(given, ("scores", "confidence", "conf"), len(xyxy), default=1)
    rows[:, 5] = _column(given, ("classes", "class_id", "cls"), len(xyxy), default=0)
    return rows


def _column(given: Any, names: tuple[str, ...], count: int, default: int) -> np.ndarray | int:
    for name in names:
        if (values := getattr(given, name, None)) is not None:
            column = _numbers(values, name)
            if column.shape != (count,):
                raise InputError(f"{count} boxes came with {name} of shape {column.shape}")
            return column
    return default


def as_extras(given: Any, count: int) -> Extras:
    if not isinstance(given, dict):
        raise InputError(f"extras must be a dict of arrays, not {type(given).__name__}")
    for name, values in given.items():
        if tuple(getattr(values, "shape", ()))[:1] != (count,):
            raise InputError(f"extras[{name!r}] must be an array with one row for each of {count} detections")
    return given


def as_seconds(given: Any) -> float:
    try:
        if math.isfinite(given):
            return float(given)
    except (TypeError, OverflowError):
        pass
    shown = given if isinstance(given, float) else type(given).__name__
    raise InputError(f"time must be a finite number of seconds, not {shown}")


def as_motion(given: Any) -> np.ndarray:
    motion = _numbers(given, "motion")
    if motion.shape != (2, 3):
        raise InputError(f"motion must be a 2x3 affine matrix, not shape {motion.shape}")
    return motion


def as_regions(given: Any) -> np.ndarray:
    regions = _numbers(given, "looked_at")
    if regions.shape[1:] != (4,) and regions.shape != (0,):
        raise InputError(f"looked_at must be rows of x1, y1, x2, y2, not shape {regions.shape}")
    regions = regions.reshape(-1, 4)
    if not (is_ordered := regions[:, :2] <= regions[:, 2:]).all():
        wrong = regions[~is_ordered.all(axis=1)][0].tolist()
        raise InputError(f"each row of looked_at must have x1 <= x2 and y1 <= y2, unlike {wrong}")
    return regions


def as_image(given: Any) -> np.ndarray:
    if not isinstance(given, np.ndarray):
        raise InputError(f"image must be a NumPy array, not {type(given).__name__}")
    if given.dtype != np.uint8 or given.ndim < 2 or given.shape[2:] not in ((), (3,), (4,)) or not given.size:
        raise InputError(f"image must be BGR or grey uint8, not {given.dtype} of shape {given.shape}")
    return given


def as_embeddings(given: Any, count: int) -> np.ndarray:
    """Unit vectors. One that is all zeros or not finite becomes zeros, which the core takes as missing."""
    vectors = _numbers(given, "embeddings")
    if count == 0 and vectors.size == 0:
        return np.empty((0, 0), np.float32)
    if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
        raise InputError(
            f"embeddings must have one row for each of {count} detections, not shape {vectors.shape}"
        )
    with np.errstate(all="ignore"):
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.ascontiguousarray(np.where(np.isfinite(units), units, 0), np.float32)


def _numbers(given: Any, name: str) -> np.ndarray:
    if hasattr(given, "detach"):  # a torch tensor, on any device
        given = given.detach().cpu().double()
    try:
        numbers = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers, with rows of one length") from error
    if numbers.dtype.kind not in "fiu":
        raise InputError(f"{name} must be an array of numbers, not {type(given).__name__} of {numbers.dtype}")
    return numbers.astype(np.float64, copy=False)
