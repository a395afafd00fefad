"""Six-case IoU: how well the boxes of each frame cover the ground truth, whatever their ids."""

from dataclasses import dataclass

import numpy as np

from boxtrail.boxes import box_at, iou
from boxtrail.eval.metrics.matching import find_touching, frame_end
from boxtrail.formats.tables import BoxTable
from boxtrail.jit import inlined, kernel

CASES = (
    "no ground truth, no predictions",
    "predictions only",
    "ground truth only",
    "more ground truth than predictions",
    "more predictions than ground truth",
    "as many of each",
)
EMPTY, PREDICTIONS_ONLY, TRUTH_ONLY, MORE_TRUTH, MORE_PREDICTIONS, AS_MANY = range(len(CASES))


@dataclass(frozen=True)
class FrameScores:
    """The score of each frame that has a box. Empty frames (case 1) score 100 and are not stored."""

    length: int
    frames: np.ndarray
    cases: np.ndarray  # from 0, so one less than the case's number
    scores: np.ndarray  # 0 to 100
    counts: np.ndarray  # (6,) frames in each case, the empty ones included
    sums: np.ndarray  # (6,) the sum of the scores in each case

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.length)


def six_case_iou(truth: BoxTable, predicted: BoxTable, length: int) -> FrameScores:
    """Score a sequence of `length` frames. The caller has checked that the boxes lie within it."""
    frames, cases, scores, counts, sums = _score_frames(
        truth.frames, truth.xyxy, predicted.frames, predicted.xyxy
    )
    counts[EMPTY] = length - len(frames)
    sums[EMPTY] = 100.0 * counts[EMPTY]
    return FrameScores(length, frames, cases, scores, counts, sums)


@kernel
def _score_frames(
    truth_frames: np.ndarray, truth: np.ndarray, predicted_frames: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    most = len(truth) + len(predicted)  # pages that are never written take no memory
    frames, cases, scores = np.empty(most, np.int64), np.empty(most, np.int8), np.empty(most)
    counts, sums = np.zeros(len(CASES), np.int64), np.zeros(len(CASES))
    touching = np.empty(most, np.int64)
    count = row = column = 0
    while row < len(truth) or column < len(predicted):
        if column == len(predicted) or (row < len(truth) and truth_frames[row] < predicted_frames[column]):
            frame = truth_frames[row]
        else:
            frame = predicted_frames[column]
        row_stop = frame_end(truth_frames, row, frame)
        column_stop = frame_end(predicted_frames, column, frame)
        truths, predictions = row_stop - row, column_stop - column
        if truths == 0:
            case, score = PREDICTIONS_ONLY, 0.0
        elif predictions == 0:
            case, score = TRUTH_ONLY, 0.0
        elif truths > predictions:
            case = MORE_TRUTH
            score = _mean_best(truth, row, row_stop, predicted, column, column_stop, touching)
        else:
            case = AS_MANY if truths == predictions else MORE_PREDICTIONS
            score = _mean_best(predicted, column, column_stop, truth, row, row_stop, touching)
        frames[count], cases[count], scores[count] = frame, case, score
        counts[case] += 1
        sums[case] += score
        count, row, column = count + 1, row_stop, column_stop
    return frames[:count], cases[:count], scores[:count], counts, sums


@inlined
def _mean_best(
    boxes: np.ndarray, start: int, stop: int, others: np.ndarray, first: int, last: int, touching: np.ndarray
) -> float:
    """The mean over `boxes[start:stop]` of each one's best IoU with `others[first:last]`, from 0 to 100."""
    total = 0.0
    for row in range(start, stop):
        box = box_at(boxes, row)
        best = 0.0
        for index in range(find_touching(box, others, first, last, touching)):
            best = max(best, iou(box, box_at(others, touching[index])))
        total += best
    return 100 * total / (stop - start)
