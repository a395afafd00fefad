"""Whatever a caller hands to `Tracker.update`, as the arrays that the core reads."""

from typing import Any

import numpy as np

from boxtrail.boxes import Detections
from boxtrail.errors import InputError


def as_detections(given: Any) -> Detections:
    """From our own type, supervision's `Detections`, Ultralytics' `Boxes`, or rows of numbers."""
    if not hasattr(given, "xyxy"):
        rows = as_numbers(given, "detections")
        if rows.shape[:1] == (0,):
            rows = np.empty((0, 5))
        if rows.ndim != 2 or rows.shape[1] not in (5, 6):
            raise InputError(
                f"detections must be rows of x1, y1, x2, y2, score[, class], not shape {rows.shape}"
            )
        xyxy, scores, classes = rows[:, :4], rows[:, 4], rows[:, 5] if rows.shape[1] == 6 else None
    elif hasattr(given, "xywhr"):
        raise InputError("oriented boxes cannot be tracked")
    else:
        xyxy = as_numbers(given.xyxy, "boxes")
        scores = _column(given, "scores", "confidence", "conf")
        classes = _column(given, "classes", "class_id", "cls")
    if xyxy.ndim != 2 or xyxy.shape[1] != 4:
        raise InputError(f"boxes must have shape (n, 4), not {xyxy.shape}")
    scores = np.ones(len(xyxy)) if scores is None else scores
    classes = np.zeros(len(xyxy)) if classes is None else classes
    if not scores.shape == classes.shape == (len(xyxy),):
        raise InputError(
            f"{len(xyxy)} boxes came with scores of shape {scores.shape} and classes of {classes.shape}"
        )
    with np.errstate(over="ignore", invalid="ignore"):  # such rows are skipped by the core
        return Detections(
            np.ascontiguousarray(xyxy, np.float32),
            np.where(np.isfinite(classes), scores, np.nan).astype(np.float32),
            classes.astype(np.int64),
        )


def as_motion(given: Any) -> np.ndarray:
    motion = np.ascontiguousarray(as_numbers(given, "motion"), np.float64)
    if motion.shape != (2, 3):
        raise InputError(f"motion must be a 2x3 affine matrix, not shape {motion.shape}")
    a, b, x, c, d, y = motion.ravel().tolist()
    if not (1e-6 < abs(a * d - b * c) < 1e6 and abs(x) + abs(y) < np.inf):
        raise InputError(f"motion must be finite and invertible, not {motion.tolist()}")
    return motion


def as_numbers(given: Any, name: str) -> np.ndarray:
    if hasattr(given, "detach"):  # a torch tensor, on any device
        given = given.detach().cpu().float()
    try:
        numbers = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers, with rows of one length") from error
    if numbers.dtype.kind not in "fiu":
        raise InputError(f"{name} must be an array of numbers, not {type(given).__name__} of {numbers.dtype}")
    return numbers


def _column(given: Any, *names: str) -> np.ndarray | None:
    for name in names:
        if (values := getattr(given, name, None)) is not None:
            return as_numbers(values, name)
    return None
