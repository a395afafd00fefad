"""The report of `boxtrail bench`, and its advice on which model to run."""

import math
from collections.abc import Iterator
from dataclasses import asdict

from boxtrail.eval.report.columns import DESCRIPTION, columns_named, distinguishing_labels
from boxtrail.eval.report.content import Column, Plot, Report, Row, Table
from boxtrail.eval.speed.bench import BenchResult
from boxtrail.eval.speed.timing import TimingBudget
from boxtrail.words import plural

_RESULTS = [
    Column("fps", "FPS"),
    Column("fps_spread_percent", "spread %"),
    Column("engine_fps", "engine FPS"),
    *(Column(f"latency_{rank}_ms", f"{rank} ms") for rank in ("p50", "p95", "p99")),
    Column("peak_memory_mb", "memory MB", 0),
    Column("startup_seconds", "start-up s"),
    *columns_named("six_case_iou", "hota", "mota", "idf1"),
]
_DETECTIONS = Column("detections_per_frame", "detections")
_STEADY_SPREAD = 15  # per cent
_BEST_KEYS = (
    "model",
    "untrained",
    "input_shape",
    "engine",
    "device",
    "precision",
    "tracker",
    "focus",
    "fps",
    "fps_min",
)


def bench_report(
    result: BenchResult, budget: TimingBudget, hardware: Row, target_fps: float | None
) -> Report:
    rows = result.rows
    if has_untrained := any(row["untrained"] for row in rows):
        rows = [{**row, "weights": "untrained" if row["untrained"] else "trained"} for row in rows]
    labels = distinguishing_labels(rows)
    clip = result.clip
    summary: Row = {"source": clip, **asdict(budget), "hardware": hardware}
    notes = [*(f"Missing from the table: {failure}." for failure in result.failures), *result.notes]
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
        f"FPS is the median of {budget.repeats} x {budget.seconds:g} s on {clip['name']} "
        f"({clip['width']}x{clip['height']}), after a warm-up. Latency is for one frame at a time.",
        _hardware_note(hardware, rows),
    ]
    if target_fps:
        best = best_row(rows, target_fps)
        summary |= {"target_fps": target_fps, "best": best and {key: best[key] for key in _BEST_KEYS}}
        notes.append(_verdict(rows, best, target_fps))

    stages = list(dict.fromkeys(stage for row in rows for stage in row["stage_ms"]))
    stage_table = Table(
        [Column("label", "row"), *(Column(stage, stage, 2) for stage in stages), _DETECTIONS],
        [{**row, "label": label, **row["stage_ms"]} for label, row in zip(labels, rows, strict=True)],
        "Per frame: milliseconds in each stage (the stages overlap), and detections",
    )

    def figures() -> Iterator[Plot]:
        from boxtrail.eval.speed.plots import bench_figures

        return bench_figures(rows, labels, stages, target_fps)

    table = Table([*DESCRIPTION, *_RESULTS], rows)
    return Report(f"Speed on {clip['name']}", table, summary, notes, [stage_table], figures)


def best_row(rows: list[Row], target_fps: float) -> Row | None:
    """The most accurate row whose slowest repeat holds the target. With no scores, the largest model."""

    def merit(row: Row) -> tuple[float, int, float]:
        return row.get("hota", -1), (row["parameters"] or 1) * math.prod(row["input_shape"]), row["fps"]

    return max((row for row in rows if row["fps_min"] >= target_fps), key=merit, default=None)


def _verdict(rows: list[Row], best: Row | None, target_fps: float) -> str:
    row = best or max(rows, key=lambda row: row["fps_min"])
    named = (
        f"{'untrained ' * row['untrained']}{row['model']} at {row['input']} "
        f"({row['engine']}, {row['precision']}, {row['tracker']}, focus {row['focus']}), "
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
    parts = [f"{plural(hardware['cores'], 'core')} of {hardware['cpu']}{features}", *gpus, hardware["system"]]
    return f"Hardware: {', '.join(parts)}."
