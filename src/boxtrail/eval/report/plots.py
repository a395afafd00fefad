"""Plots that more than one report has."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from boxtrail.eval.report.content import Plot, Row

_MARKERS = "os^DvP"
_DIGIT_WIDTH = 0.012  # as a share of the axis


def speed_against_accuracy(
    rows: Sequence[Row], labels: Sequence[str], target_fps: float | None = None, caption: str = ""
) -> Plot:
    """One point for each row that has a HOTA. At least one row must have it."""
    points = [
        (label, row["fps"], row["hota"]) for label, row in zip(labels, rows, strict=True) if "hota" in row
    ]
    names, speeds, scores = map(list, zip(*points, strict=True))
    figure = Figure(figsize=(9, max(4, 0.22 * len(points))))
    axes = figure.subplots()
    handles: list[Artist] = [
        axes.scatter(fps, score, s=60, color=f"C{index % 10}", marker=_MARKERS[index // 10 % len(_MARKERS)])
        for index, (_, fps, score) in enumerate(points)
    ]
    if target_fps:
        handles.append(axes.axvline(target_fps, color="grey", linestyle="--"))
        names.append(f"target: {target_fps:g} FPS")
    if max(speeds) > 20 * min(speeds) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    else:
        axes.set_xlim(0, 1.08 * max(*speeds, target_fps or 1))
    # Never zoomed in so far that noise looks like a difference.
    margin = max(0.15 * (max(scores) - min(scores)), 0.04 * max(scores)) or 1
    axes.set(xlabel="frames per second", ylabel="HOTA", ylim=(min(scores) - margin, max(scores) + margin))
    figure.legend(handles, names, loc="outside right upper")
    return Plot("Speed against accuracy", figure, caption)


def bar_chart(labels: Sequence[str]) -> tuple[Figure, Axes]:
    """Empty axes with room for one horizontal bar per label."""
    figure = Figure(figsize=(9, 1.1 + 0.35 * len(labels)))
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
