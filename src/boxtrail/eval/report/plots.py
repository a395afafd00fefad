"""Plots that more than one report has."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_MARKERS = "os^DvP"
_DIGIT_WIDTH = 0.012  # as a share of the axis


def speed_against_accuracy(
    points: Sequence[tuple[str, float, float]], accuracy: str, target_fps: float | None = None
) -> Figure:
    """Each point is a label, frames per second and a score; `accuracy` names the score."""
    figure = Figure(figsize=(9, max(4, 0.22 * len(points))))
    axes = figure.subplots()
    colours = colormaps["tab10"]
    handles = [
        axes.scatter(
            fps, score, s=60, color=colours(index % 10), marker=_MARKERS[index // 10 % len(_MARKERS)]
        )
        for index, (_, fps, score) in enumerate(points)
    ]
    labels = [label for label, _, _ in points]
    if target_fps:
        handles.append(axes.axvline(target_fps, color="grey", linestyle="--"))  # type: ignore[arg-type]
        labels.append(f"target: {target_fps:g} FPS")
    speeds = [fps for _, fps, _ in points]
    if speeds and max(speeds) > 20 * min(speeds) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    else:
        axes.set_xlim(0, 1.08 * max([*speeds, target_fps or 1]))
    if scores := [score for _, _, score in points if math.isfinite(score)]:
        # Never zoomed in so far that noise looks like a difference.
        margin = max(0.15 * (max(scores) - min(scores)), 0.04 * max(map(abs, scores))) or 1
        axes.set_ylim(min(scores) - margin, max(scores) + margin)
    axes.set(xlabel="frames per second", ylabel=accuracy)
    figure.legend(handles, labels, loc="outside right upper")
    return figure


def bar_chart(labels: Sequence[str]) -> tuple[Figure, Axes]:
    """Empty axes with room for one horizontal bar per label."""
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
