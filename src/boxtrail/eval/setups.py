"""The rows of `eval` and `bench`: every combination of the options that may repeat."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from boxtrail import defaults
from boxtrail.runtime.frames.letterbox import parse_imgsz
from boxtrail.runtime.models.loading import load_model

ProgressBar = Callable[
    [str, int | None], AbstractContextManager[Callable[[], None]]
]  # takes a label, a total


def no_progress(label: str, total: int | None) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


@dataclass(frozen=True)
class Setup:
    """What one row of a report runs."""

    model: str
    imgsz: str | None
    engine: str
    precision: str
    tracker: str

    @property
    def detector_options(self) -> dict[str, Any]:
        return {"model": self.model, "imgsz": self.imgsz, "engine": self.engine, "precision": self.precision}


@dataclass(frozen=True)
class SetupGrid:
    """The values given for each option. One that is left empty takes its default."""

    models: Sequence[str] | None = None
    sizes: Sequence[str] | None = None
    engines: Sequence[str] | None = None
    precisions: Sequence[str] | None = None
    trackers: Sequence[str] | None = None

    def combinations(self) -> list[Setup]:
        sizes: Sequence[str | None] = self.sizes or [None]
        models, trackers = self.models or [defaults.MODEL], self.trackers or [defaults.TRACKER]
        choices = product(models, sizes, self.engines or ["auto"], self.precisions or ["auto"], trackers)
        return [Setup(*choice) for choice in choices]

    def setups(self) -> list[Setup]:
        """The combinations, where dynamic models take a static model's shape so that they compare fairly."""
        setups = self.combinations()
        models = dict.fromkeys(setup.model for setup in setups)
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
