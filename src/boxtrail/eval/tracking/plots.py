"""The plots and pictures of a tracking report."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from boxtrail.errors import InputError
from boxtrail.eval.metrics.six_case import CASES, FrameScores, six_case_iou
from boxtrail.eval.report.content import Gallery, Plot
from boxtrail.eval.report.plots import speed_against_accuracy
from boxtrail.eval.tracking.scoring import ScoredRun, ScoredSequence
from boxtrail.formats.tables import BoxTable
from boxtrail.runtime.sources import open_source

log = logging.getLogger(__name__)

_MOST_POINTS = 800
_MOST_SEQUENCE_PLOTS = 30
_WORST_FRAMES = 6
_WORST_FRAMES_EACH = 3  # when there are several rows
_SPREAD = 15  # the worst frames are at least 1/15 of their sequence apart, or they would look alike
_PICTURE_SIDE = 640
_TRUTH_COLOUR, _PREDICTED_COLOUR, _BLANK = (255, 170, 20), (20, 110, 255), 245  # BGR: blue, orange


@dataclass(frozen=True, eq=False)
class _FrameByFrame:
    """A sequence's boxes as they were scored, and the six-case IoU of each frame."""

    scored: ScoredSequence
    truth: BoxTable
    predicted: BoxTable
    per_frame: FrameScores


def tracking_figures(runs: list[ScoredRun], labels: list[str]) -> Iterator[Plot | Gallery]:
    if len(runs) > 1 and "fps" in runs[0].description:
        caption = "The speed is that of one pass of the whole pipeline; boxtrail bench repeats it."
        yield speed_against_accuracy([run.row for run in runs], labels, caption=caption)
    compared = [[_frame_by_frame(scored) for scored in run.sequences] for run in runs]
    by_sequence = list(zip(*compared, strict=True))
    caption = "Six-case IoU. It ignores ids, and does not match boxes one to one."
    if len(by_sequence) > _MOST_SEQUENCE_PLOTS:
        by_sequence = sorted(by_sequence, key=lambda rows: rows[-1].per_frame.mean)[:_MOST_SEQUENCE_PLOTS]
        caption += f" These are the {_MOST_SEQUENCE_PLOTS} sequences where the last row scores lowest."
    yield Plot("Score per frame", _score_per_frame(by_sequence, labels), caption)
    yield from _galleries(compared, labels)


def _frame_by_frame(scored: ScoredSequence) -> _FrameByFrame:
    truth, predicted = scored.aligned.truth.prepare(scored.aligned.tracks)
    return _FrameByFrame(scored, truth, predicted, six_case_iou(truth, predicted, scored.length.frames))


def _score_per_frame(by_sequence: list[tuple[_FrameByFrame, ...]], labels: list[str]) -> Figure:
    figure = Figure(figsize=(11, 1.2 + 1.7 * len(by_sequence)))
    for axes, rows in zip(figure.subplots(len(by_sequence), squeeze=False)[:, 0], by_sequence, strict=True):
        span = -(-max(row.per_frame.length for row in rows) // _MOST_POINTS)
        lines = []
        for row in rows:
            marker = "." if row.per_frame.length < 60 else ""
            lines += axes.plot(*_means(row.per_frame, span), linewidth=1, marker=marker)
        averaged = f" (means of {span} frames)" if span > 1 else ""
        axes.set_title(rows[0].scored.sequence.name + averaged, loc="left", fontsize=10)
        axes.set(ylim=(-3, 103), xmargin=0.01, ylabel="score")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("frame")
    if len(labels) > 1:
        figure.legend(lines, labels, loc="outside upper right", ncols=min(len(labels), 3))
    return figure


def _means(per_frame: FrameScores, span: int) -> tuple[np.ndarray, np.ndarray]:
    """The first frame and the mean score of each run of `span` frames."""
    starts = np.arange(1, per_frame.length + 1, span)
    sizes = np.minimum(span, per_frame.length + 1 - starts)
    lost = np.bincount((per_frame.frames - 1) // span, 100 - per_frame.scores, len(starts))
    return starts, 100 - lost / sizes


def _galleries(compared: list[list[_FrameByFrame]], labels: list[str]) -> Iterator[Gallery]:
    worst = [
        _worst_frames(rows, _WORST_FRAMES if len(labels) == 1 else _WORST_FRAMES_EACH) for rows in compared
    ]
    wanted: dict[Path, set[int]] = {}
    for sequence, index in (frame for frames in worst for frame in frames):
        if source := sequence.scored.sequence.source:
            wanted.setdefault(source, set()).add(int(sequence.per_frame.frames[index]))
    footage = {
        (source, number): image for source in wanted for number, image in _read_frames(source, wanted[source])
    }

    for frames, label in zip(worst, labels, strict=True):
        pictures = []
        for sequence, index in frames:
            scores, name = sequence.per_frame, sequence.scored.sequence.name
            number, case = int(scores.frames[index]), int(scores.cases[index])
            source = sequence.scored.sequence.source
            picture = _draw(sequence, number, footage.get((source, number)) if source else None)
            pictures.append((picture, f"{name}, frame {number}: {scores.scores[index]:.1f}, {CASES[case]}"))
        if pictures:
            title = f"Worst frames: {label}" if len(labels) > 1 else "Worst frames"
            yield Gallery(title, pictures, "Ground truth is blue. Predictions are orange, with their ids.")


def _worst_frames(sequences: list[_FrameByFrame], count: int) -> list[tuple[_FrameByFrame, int]]:
    """The lowest-scoring frames that are not perfect, each as a sequence and an index into its scores."""
    found = []
    for sequence in sequences:
        per_frame = sequence.per_frame
        scores = per_frame.scores.copy()
        for _ in range(count):
            if not len(scores) or scores[index := int(scores.argmin())] > 99.95:
                break
            found.append((sequence, index))
            scores[np.abs(per_frame.frames - per_frame.frames[index]) <= per_frame.length // _SPREAD] = np.inf
    return sorted(found, key=lambda frame: frame[0].per_frame.scores[frame[1]])[:count]


def _read_frames(path: Path, numbers: set[int]) -> Iterator[tuple[int, np.ndarray]]:
    try:
        with closing(open_source(path)) as source:
            for frame in source.frames():
                if frame.number in numbers:
                    yield frame.number, frame.picture.bgr(source.shape)
                if frame.number >= max(numbers):
                    return
    except InputError as error:  # the scores did not need the footage, so they must not be lost over it
        log.warning("the worst frames are drawn without their footage: %s", error)


def _draw(sequence: _FrameByFrame, number: int, image: np.ndarray | None) -> np.ndarray:
    if image is not None:
        size = np.array(image.shape[1::-1], float)
    else:
        # The frame's size is unknown: make room for nearly every box of the sequence, and all of these.
        tables = (sequence.truth, sequence.predicted)
        usual = np.quantile(np.vstack([table.xyxy[:, 2:] for table in tables]), 0.98, axis=0)
        corners_here = (table.in_frame(number).xyxy[:, 2:] for table in tables)
        size = 1.03 * np.vstack([usual, *corners_here]).max(0, initial=1)
        image = np.full((1, 1, 3), _BLANK, np.uint8)
    scale = _PICTURE_SIDE / size.max()
    picture = cv2.resize(image, np.ceil(size * scale).astype(int).tolist(), interpolation=cv2.INTER_AREA)
    for table, colour in ((sequence.truth, _TRUTH_COLOUR), (sequence.predicted, _PREDICTED_COLOUR)):
        boxes = table.in_frame(number)
        corners = np.clip(boxes.xyxy * scale, -_PICTURE_SIDE, 2 * _PICTURE_SIDE).round().astype(int).tolist()
        for (x1, y1, x2, y2), id_ in zip(corners, boxes.ids.tolist(), strict=True):
            cv2.rectangle(picture, (x1, y1), (x2, y2), colour, 2)
            if table is sequence.predicted:
                _tag(picture, str(id_), max(x1, 0), max(y1, 20))
    return picture


def _tag(picture: np.ndarray, text: str, left: int, bottom: int) -> None:
    font, size = cv2.FONT_HERSHEY_SIMPLEX, 0.6
    (width, height), _ = cv2.getTextSize(text, font, size, 1)
    cv2.rectangle(
        picture, (left, bottom - height - 5), (left + width + 4, bottom), _PREDICTED_COLOUR, cv2.FILLED
    )
    cv2.putText(picture, text, (left + 2, bottom - 3), font, size, (0, 0, 0), 1, cv2.LINE_AA)
