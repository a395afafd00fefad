"""Charts with one horizontal bar for each row of a report."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_DIGIT_WIDTH = 0.012  # as a share of the axis


def bar_chart(labels: Sequence[str]) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(9, 1.1 + 0.35 * len(labels)), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(False, axis="y")
    return figure, axes


def stacked_bars(labels: Sequence[str], parts: Sequence[str], values: np.ndarray, unit: str) -> Figure:
    """`values` is (labels, parts). Each is written on its bar where it fits."""
    figure, axes = bar_chart(labels)
    longest = max(values.sum(axis=1).max(), 1)
    for part, widths, ends in zip(parts, values.T, values.cumsum(axis=1).T, strict=True):
        bars = axes.barh(range(len(labels)), widths, 0.7, left=ends - widths, label=part)
        texts = [f"{width:.0f}" for width in widths]
        room = widths / longest / _DIGIT_WIDTH
        fitting = [text if len(text) + 1 < digits else "" for text, digits in zip(texts, room, strict=True)]
        axes.bar_label(bars, fitting, label_type="center", color="white")
    axes.set(xlabel=unit, xlim=(0, longest))
    figure.legend(loc="outside upper center", ncols=len(parts))
    return figure
