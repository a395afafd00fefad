"""The plots of a `boxtrail bench` report."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from boxtrail.eval.report.content import Plot, Row
from boxtrail.eval.report.plots import bar_chart, speed_against_accuracy, stacked_bars


def bench_figures(
    rows: list[Row], labels: list[str], stages: list[str], target_fps: float | None
) -> Iterator[Plot]:
    if any("hota" in row for row in rows):
        yield speed_against_accuracy(rows, labels, target_fps)
    yield Plot(
        "Speed", _fps_bars(rows, labels, target_fps), "The whisker spans the slowest and fastest repeat."
    )
    times = np.array([[row["stage_ms"].get(stage, 0) for stage in stages] for row in rows])
    shares = stacked_bars(labels, stages, 100 * times / times.sum(axis=1, keepdims=True), "per cent")
    yield Plot("Where the time goes", shares, "Each stage's share of the work on a frame.")


def _fps_bars(rows: list[Row], labels: list[str], target_fps: float | None) -> Figure:
    figure, axes = bar_chart(labels)
    fps, low, high, engine = (
        np.array([row[key] for row in rows]) for key in ("fps", "fps_min", "fps_max", "engine_fps")
    )
    places = range(len(rows))
    axes.barh(places, fps, 0.6, xerr=[fps - low, high - fps], color="#6aa7d8", label="whole pipeline")
    axes.plot(engine, places, "|", color="C1", markersize=14, markeredgewidth=2.5, label="engine only")
    values = axes.secondary_yaxis("right")
    values.set_ticks(places, [f"{value:.1f} FPS" for value in fps])
    values.tick_params(length=0)
    values.spines["right"].set_visible(False)
    if target_fps:
        axes.axvline(target_fps, color="grey", linestyle="--", label=f"target: {target_fps:g} FPS")
    axes.set(xlabel="frames per second", xlim=(0, 1.03 * max(*high, *engine, target_fps or 0)))
    figure.legend(loc="outside upper center", ncols=3)
    return figure
