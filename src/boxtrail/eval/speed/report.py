"""The report of `boxtrail bench`, and its advice on which model to run."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

from boxtrail.eval.report.columns import DESCRIPTION, distinguishing_labels
from boxtrail.eval.report.content import Column, Plot, Report, Row, Table
from boxtrail.eval.speed.bench import Outcome
from boxtrail.eval.speed.timing import Effort

_RESULTS = [
    Column("fps", "FPS"),
    Column("fps_spread_percent", "spread %"),
    Column("engine_fps", "engine FPS"),
    *(Column(f"latency_{rank}_ms", f"{rank} ms") for rank in ("p50", "p95", "p99")),
    Column("peak_memory_mb", "memory MB", 0),
    Column("startup_seconds", "start-up s"),
    Column("six_case_iou", "six-case IoU"),
    Column("hota", "HOTA"),
    Column("mota", "MOTA"),
    Column("idf1", "IDF1"),
]
_STEADY_SPREAD = 15  # per cent
_CHOICE = ("model", "untrained", "input_shape", "engine", "device", "precision", "tracker", "fps", "fps_min")


def bench_report(outcome: Outcome, effort: Effort, hardware: Row, target_fps: float | None) -> Report:
    rows = outcome.rows
    if has_untrained := any(row["untrained"] for row in rows):
        rows = [{**row, "weights": "untrained" if row["untrained"] else "trained"} for row in rows]
    labels = distinguishing_labels(rows)
    clip = outcome.clip
    summary: Row = {"source": clip, **asdict(effort), "hardware": hardware}
    notes = [*(f"Missing from the table: {failure}." for failure in outcome.failures), *outcome.notes]
    if has_untrained:
        notes.append(
            "Untrained models have random weights and find nothing. Their rows have no accuracy, and leave "
            "out the work that boxes cause, so a trained model is somewhat slower."
        )
    if any(row["fps_spread_percent"] > _STEADY_SPREAD for row in rows):
        notes.append(
            f"Some repeats differ by more than {_STEADY_SPREAD}%: stop other work, or raise --seconds."
        )
    notes += [
        f"FPS is the median of {effort.repeats} x {effort.seconds:g} s on {clip['name']} "
        f"({clip['width']}x{clip['height']}), after a warm-up. Latency is for one frame at a time.",
        _hardware_note(hardware, rows),
    ]
    if target_fps:
        best = best_row(rows, target_fps)
        summary |= {"target_fps": target_fps, "best": best and {key: best[key] for key in _CHOICE}}
        notes.append(_verdict(rows, best, target_fps))

    stages = list(dict.fromkeys(stage for row in rows for stage in row["stage_ms"]))
    stage_table = Table(
        [
            Column("label", "row"),
            *(Column(stage, stage, 2) for stage in stages),
            Column("boxes_found", "detections"),
        ],
        [
            {"label": label, **row["stage_ms"], "boxes_found": row["detections_per_frame"]}
            for label, row in zip(labels, rows, strict=True)
        ],
        "Per frame: milliseconds in each stage (the stages overlap), and detections",
    )
    table = Table([*DESCRIPTION, *_RESULTS], rows)
    figures = partial(_figures, rows, labels, target_fps)
    return Report(f"Speed on {clip['name']}", table, summary, notes, [stage_table], figures)


def best_row(rows: list[Row], target_fps: float) -> Row | None:
    """Of the rows whose slowest repeat holds the target, the most accurate or, unscored, the largest."""

    def merit(row: Row) -> tuple[float, int, float]:
        return row.get("hota", -1), (row["parameters"] or 1) * math.prod(row["input_shape"]), row["fps"]

    return max((row for row in rows if row["fps_min"] >= target_fps), key=merit, default=None)


def _verdict(rows: list[Row], best: Row | None, target_fps: float) -> str:
    row = best or max(rows, key=lambda row: row["fps_min"])
    named = (
        f"{'untrained ' * row['untrained']}{row['model']} at {row['input']} "
        f"({row['engine']}, {row['precision']}, {row['tracker']}), "
        f"with {row['fps_min']:.1f} FPS in its slowest repeat"
    )
    if best is None:
        return f"No row holds {target_fps:g} FPS. The fastest is {named}."
    if "hota" in row:
        return f"Best that holds {target_fps:g} FPS: {named} and a HOTA of {row['hota']:.1f}."
    return (
        f"Best that holds {target_fps:g} FPS: {named}. With no accuracy to go by, best means the most "
        "parameters times pixels; trained models and --gt give a ranking by HOTA."
    )


def _hardware_note(hardware: Row, rows: list[Row]) -> str:
    features = f" ({', '.join(hardware['cpu_features'])})" if hardware["cpu_features"] else ""
    gpus = dict.fromkeys(row["gpu"] for row in rows if row["gpu"])
    parts = [f"{hardware['cores']} cores of {hardware['cpu']}{features}", *gpus, hardware["system"]]
    return f"Hardware: {', '.join(parts)}."


def _figures(rows: list[Row], labels: list[str], target_fps: float | None) -> Iterator[Plot]:
    from boxtrail.eval.report.plots import speed_against_accuracy
    from boxtrail.eval.speed.plots import speed_figure, stages_figure

    scored = [
        (label, row["fps"], row["hota"]) for label, row in zip(labels, rows, strict=True) if "hota" in row
    ]
    if scored:
        yield Plot("Speed against accuracy", speed_against_accuracy(scored, "HOTA", target_fps))
    yield Plot(
        "Speed", speed_figure(rows, labels, target_fps), "The whisker spans the slowest and fastest repeat."
    )
    yield Plot(
        "Where the time goes", stages_figure(rows, labels), "Each stage's share of the work on a frame."
    )
