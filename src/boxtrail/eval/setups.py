"""The rows of `eval` and `bench`: every combination of the options that may repeat."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import product
from typing import Any

from boxtrail import defaults
from boxtrail.runtime.frames.letterbox import parse_imgsz
from boxtrail.runtime.models.loading import load_model
from boxtrail.runtime.options import COMPARABLE, SourceOptions

ProgressBar = Callable[
    [str, int | None], AbstractContextManager[Callable[[], None]]
]  # of a label and a total


def no_progress(label: str, total: int | None) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


def combinations(**given: Any) -> list[SourceOptions]:
    """One set-up for each row. The options in COMPARABLE are given as lists."""
    given = {"model": [defaults.MODEL]} | {name: value for name, value in given.items() if value is not None}
    varied = [name for name in COMPARABLE if name in given]
    choices = product(*(given[name] for name in varied))
    return [SourceOptions(**given | dict(zip(varied, choice, strict=True))) for choice in choices]


def at_one_shape(setups: list[SourceOptions]) -> list[SourceOptions]:
    """Dynamic models take the shape of a static one beside them, so that they compare fairly."""
    models = dict.fromkeys(setup.model_name for setup in setups)
    shapes = {shape for model in models if (shape := load_model(model).shape)}
    if len(shapes) != 1:
        return setups
    ((height, width),) = shapes
    return [
        replace(setup, imgsz=f"{width}x{height}")
        if setup.imgsz is None or parse_imgsz(setup.imgsz) == max(height, width)
        else setup
        for setup in setups
    ]
