"""The plots of a `boxtrail eval --data` report."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from boxtrail.eval.metrics.detection_scores import CONFIDENCES, ERROR_KINDS, RECALLS, DetectionScores
from boxtrail.eval.report.content import Plot
from boxtrail.eval.report.plots import stacked_bars

ScoresByRow = Sequence[tuple[str, DetectionScores]]  # each row's label and scores
_CURVES_SHOWN = 8
_MATRIX_CLASSES = 20
_LONGEST_NAME = 28


def detection_figures(rows: ScoresByRow) -> Iterator[Plot]:
    yield Plot("Precision against recall", _precision_recall_figure(rows))
    yield Plot("F1 by confidence", _confidence_figure(rows), "The dot marks the best.")
    yield Plot(
        "Errors",
        _errors_figure(rows),
        "Localisation: a box of the right class that is badly placed or repeated. Wrong class: a box on "
        "an object of another class. Background: any other false box. "
        "Missed: an object that none of these accounts for.",
    )
    for label, scores in rows:
        yield Plot(
            f"Confusion matrix: {label}" if len(rows) > 1 else "Confusion matrix",
            _confusion_figure(scores),
            f"At IoU 0.5 and a confidence of {scores.confidence:g}. The shade is the share of the row.",
        )


def _precision_recall_figure(rows: ScoresByRow) -> Figure:
    """Each row's mean curve, and the commonest classes where there is only one row."""
    figure = Figure(figsize=(9, 4.5))
    axes = figure.subplots()
    curves = [
        (f"{label}: {scores.map50:.3f}", np.nanmean(scores.pr_curves, axis=0)) for label, scores in rows
    ]
    lines = [axes.plot(RECALLS, curve, linewidth=2.5, clip_on=False)[0] for _, curve in curves]
    labels = [label for label, _ in curves]
    scores = rows[0][1]
    if len(rows) == 1 and np.count_nonzero(scores.objects) > 1:
        labels = [f"mean of all classes: {scores.map50:.3f}"]
        for index in _commonest(scores.objects, _CURVES_SHOWN):
            lines += axes.plot(RECALLS, scores.pr_curves[index], linewidth=1, alpha=0.8)
            labels.append(f"{_short(scores.names[index])}: {scores.ap[index, 0]:.3f}")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    figure.legend(lines, labels, loc="outside right upper", title="AP at IoU 0.5", alignment="left")
    return figure


def _confidence_figure(rows: ScoresByRow) -> Figure:
    figure = Figure(figsize=(9, 4))
    axes = figure.subplots()
    lines, labels = [], []
    for label, scores in rows:
        lines += axes.plot(CONFIDENCES, scores.f1_curve, linewidth=2.5)
        axes.plot(scores.confidence, scores.f1, "o", color=lines[-1].get_color())
        labels.append(f"{label if len(rows) > 1 else 'F1'}: {scores.f1:.3f} at {scores.confidence:.3f}")
    if len(rows) == 1:
        lines += axes.plot(CONFIDENCES, scores.precision_curve, CONFIDENCES, scores.recall_curve, linewidth=1)
        labels += ["precision", "recall"]
    axes.set(xlabel="confidence", ylabel="F1" if len(rows) > 1 else "", xlim=(0, 1), ylim=(0, 1.02))
    figure.legend(lines, labels, loc="outside right upper")
    return figure


def _errors_figure(rows: ScoresByRow) -> Figure:
    counts = np.array([[scores.errors[kind] for kind in ERROR_KINDS] for _, scores in rows])
    kinds = [kind.replace("_", " ") for kind in ERROR_KINDS]
    return stacked_bars([label for label, _ in rows], kinds, counts, "errors")


def _confusion_figure(scores: DetectionScores) -> Figure:
    """Counts, shaded by their share of the row. Beyond the commonest classes, the rest are pooled."""
    involved = (scores.confusion.sum(axis=0) + scores.confusion.sum(axis=1))[:-1]
    shown = _commonest(involved, _MATRIX_CLASSES)
    names = [_short(scores.names[index]) for index in shown]
    names += ["other classes", "background"] if np.count_nonzero(involved) > len(shown) else ["background"]
    places = np.full(len(scores.confusion), len(shown))
    places[shown], places[-1] = np.arange(len(shown)), len(names) - 1
    counts = np.zeros((len(names), len(names)), np.int64)
    np.add.at(counts, np.ix_(places, places), scores.confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    side = 3 + 0.25 * len(names)
    figure = Figure(figsize=(side, side))
    axes = figure.subplots()
    edges = np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        if count:
            colour = "white" if shares[row, column] > 0.55 else "black"
            size = 7.5 if len(names) > 10 else 10
            axes.text(column, row, str(count), ha="center", va="center", color=colour, size=size)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="labelled", aspect="equal", ylim=(edges[-1], edges[0]))
    axes.grid(False)
    return figure


def _commonest(counts: np.ndarray, most: int) -> np.ndarray:
    return np.argsort(-counts, kind="stable")[: min(most, int(np.count_nonzero(counts)))]


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
