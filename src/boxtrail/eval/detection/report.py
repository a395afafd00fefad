"""The report of `boxtrail eval --data`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from boxtrail.eval.detection.runs import DetectionRun, evaluate_detector
from boxtrail.eval.metrics.detection_scores import ERROR_KINDS, DetectionScores
from boxtrail.eval.report.columns import DESCRIPTION, MAP_SCORES, distinguishing_labels
from boxtrail.eval.report.content import Column, Plot, Report, Row, Table
from boxtrail.eval.setups import ProgressBar, at_one_shape, no_progress
from boxtrail.formats.datasets import read_dataset
from boxtrail.formats.labels import HELD_OUT
from boxtrail.runtime.detection.detector import Detector
from boxtrail.runtime.options import DetectorOptions, SourceOptions
from boxtrail.validation import values_of
from boxtrail.words import plural

_PRECISION_AND_RECALL = Column("box_precision", "P", 3), Column("box_recall", "R", 3)
_COLUMNS = [
    *DESCRIPTION,
    *MAP_SCORES,
    Column("best_conf", "best conf", 3),
    Column("f1", "F1", 3),
    *_PRECISION_AND_RECALL,
    *(Column(f"errors_{kind}", kind.replace("_", " ")) for kind in ERROR_KINDS),
]
_BY_CLASS = [
    Column("class", "class"),
    Column("objects", "objects"),
    Column("ap50", "AP50", 3),
    Column("ap50_95", "AP50-95", 3),
    *_PRECISION_AND_RECALL,
]
_MOST_PRINTED_CLASSES = 20


def detection_report(
    data: Path,
    compared: list[SourceOptions],
    split: str | None = None,
    box_order: str | None = None,
    progress: ProgressBar = no_progress,
) -> Report:
    """In JSON, the first row is also at the top level."""
    dataset = read_dataset(data, split=split or HELD_OUT, box_order=box_order)
    setups = [values_of(setup, DetectorOptions) for setup in at_one_shape(compared)]
    for setup in setups[1:]:  # a mistake in the last row should not wait for the first
        Detector(**setup)
    results = []
    for number, setup in enumerate(setups, 1):
        with progress(f"row {number} of {len(setups)}", len(dataset.images)) as advance:
            results.append(evaluate_detector(dataset, on_image=advance, **setup))

    rows = [_row(result) for result in results]
    labels = distinguishing_labels(rows)
    details = [
        Table(
            _BY_CLASS,
            row["classes"],
            f"By class: {label}" if len(rows) > 1 else "By class",
            printed=len(rows) == 1 and 1 < len(row["classes"]) <= _MOST_PRINTED_CLASSES,
        )
        for label, row in zip(labels, rows, strict=True)
    ]
    part = "all" if dataset.split == "all" else f"the {dataset.split} split"
    notes = [
        f"Scored on {part} of a {dataset.format} dataset: {plural(len(dataset.images), 'image')}, with "
        f"{plural(rows[0]['objects'], 'object')} of {plural(len(rows[0]['classes']), 'class')}.",
        f"mAP counts boxes from a confidence of {compared[0].conf:g}. F1, precision (P), recall (R) and the "
        "errors are counted at IoU 0.5, at the confidence with the best F1.",
    ]
    if len({tuple(entry["class"] for entry in row["classes"]) for row in rows}) > 1:
        notes.append(
            "The models know different classes, so their rows are not comparable; choose with --classes."
        )
    summary = {**rows[0], "images": len(dataset.images), "format": dataset.format, "split": dataset.split}

    def figures() -> Iterator[Plot]:
        from boxtrail.eval.detection.plots import detection_figures

        return detection_figures([(label, run.scores) for label, run in zip(labels, results, strict=True)])

    return Report(f"Detection scores on {data}", Table(_COLUMNS, rows), summary, notes, details, figures)


def _row(result: DetectionRun) -> Row:
    scores = result.scores
    correct, predicted = scores.confusion.diagonal(), scores.confusion.sum(axis=0)
    return {
        **result.description,
        "map50": scores.map50,
        "map50_95": scores.map50_95,
        "best_conf": scores.confidence,
        "f1": scores.f1,
        "box_precision": scores.precision,
        "box_recall": scores.recall,
        **{f"errors_{kind}": count for kind, count in scores.errors.items()},
        "objects": int(scores.objects.sum()),
        "classes": [
            {
                "class": scores.names[index],
                "objects": scores.objects[index],
                "ap50": scores.ap[index, 0],
                "ap50_95": scores.ap[index].mean(),
                "box_precision": correct[index] / predicted[index] if predicted[index] else None,
                "box_recall": correct[index] / scores.objects[index],
            }
            for index in np.flatnonzero(scores.objects)
        ],
        "confusion": _confusion_cells(scores),
    }


def _confusion_cells(scores: DetectionScores) -> list[Row]:
    """The cells that are not zero. The background is None, since a class may be called "background"."""
    names = [*scores.names, None]
    return [
        {"labelled": names[row], "predicted": names[column], "count": scores.confusion[row, column]}
        for row, column in np.argwhere(scores.confusion)
    ]
