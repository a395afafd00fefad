"""Choosing the cheapest set of inputs that shows some regions in enough detail."""

from dataclasses import dataclass

import numpy as np

from boxtrail.runtime.focus.looks import Mosaic
from boxtrail.runtime.focus.overview import Overview
from boxtrail.runtime.focus.packing import UNPLACED, ZOOM, pack, zoomed
from boxtrail.runtime.frames.letterbox import Shape

NO_REGIONS = np.empty((0, 5))
_MOST_COST = 3.3  # of a look, where the overview's input costs 1
_MOST_SMALL_INPUTS = 2
_DETAILS = (*(1.15 * 0.87**step for step in range(10)), 0.0)  # shares of each region's zoom, to try in turn
_ENOUGH_DETAIL = 0.8  # at a cost of 1. A dearer look settles for less
_THRIFT = 0.4  # how quickly it does so
_LEAST_USEFUL_ZOOM = 1.25  # a crop with less adds nothing to the overview


@dataclass(frozen=True)
class _Choice:
    inputs: np.ndarray  # (n, 2) int64 heights and widths, the full-size ones first
    full_count: int
    cost: float


class Layout:
    def __init__(self, overview: Overview, small_shape: Shape | None) -> None:
        """Every input has the overview's shape, or `small_shape` if the engine takes a second one."""
        self._overview, full = overview, overview.input_shape
        self._whole = np.array([[0, 0, overview.width, overview.height, 1]], np.float64)
        choices = []
        for full_count in range(int(_MOST_COST) + 1):
            for small_count in range(not full_count, _MOST_SMALL_INPUTS + 1 if small_shape else 1):
                inputs = np.array([full] * full_count + [small_shape] * small_count, np.int64)
                choices.append(_Choice(inputs, full_count, inputs.prod(axis=1).sum() / (full[0] * full[1])))
        self._choices = sorted(choices, key=lambda choice: choice.cost)

    def arrange(
        self, regions: np.ndarray, extras: np.ndarray, needs_overview: bool, budget: float
    ) -> tuple[list[Mosaic], bool]:
        """Inputs that show every region, with `extras` in the room left, and whether the overview is in them.

        No region is shown smaller than in the overview. The cost is at most `budget`, or else 1.
        """
        if not (needs_overview or len(regions)):
            return [], False
        budget = max(1.0, min(budget, _MOST_COST)) if self._overview.most_zoom > 1 else 1.0
        choices = [choice for choice in self._choices if choice.cost <= budget]
        last = [choice for choice in choices if choice.full_count][-1]  # it can always show the overview
        for choice in choices:
            least = 0.0 if choice is last else min(1.0, _ENOUGH_DETAIL * choice.cost**-_THRIFT)
            ways = [True] * (choice.full_count > 0) + [False] * (not needs_overview)
            for detail in (detail for detail in _DETAILS if detail >= least):
                for with_overview in ways:
                    if mosaics := self._fit(regions, extras, detail, with_overview, choice):
                        return mosaics, with_overview
        raise AssertionError("the overview fits its own input")

    def glance(self, extras: np.ndarray) -> list[Mosaic]:
        """One input of the smallest shape, with as many of these regions as fit."""
        inputs = self._choices[0].inputs
        return self._mosaics(extras, pack(extras, inputs), inputs)

    def tile(self, region: np.ndarray) -> list[Mosaic]:
        """One full-size input, for one region."""
        inputs = np.array([self._overview.input_shape], np.int64)
        return self._mosaics(region[None], pack(region[None], inputs), inputs)

    def _fit(
        self, regions: np.ndarray, extras: np.ndarray, detail: float, with_overview: bool, choice: _Choice
    ) -> list[Mosaic]:
        height, width = choice.inputs[0 if choice.full_count > with_overview else -1].tolist()
        least_zoom = _LEAST_USEFUL_ZOOM if with_overview else 1.0
        regions = zoomed(regions, detail, least_zoom, self._overview.most_zoom, height, width)
        regions = np.concatenate([self._whole[: int(with_overview)], regions, extras])
        places = pack(regions, choice.inputs)
        if UNPLACED in places[: len(regions) - len(extras), 0].tolist():
            return []
        return self._mosaics(regions, places, choice.inputs)

    def _mosaics(self, regions: np.ndarray, places: np.ndarray, inputs: np.ndarray) -> list[Mosaic]:
        crops, frame_shape = self._overview.to_frame(regions[:, :ZOOM]), self._overview.frame_shape
        return [
            Mosaic((height, width), frame_shape, crops[is_here], np.ascontiguousarray(places[is_here, 1:]))
            for number, (height, width) in enumerate(inputs.tolist())
            if (is_here := places[:, 0] == number).any()
        ]
