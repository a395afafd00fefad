"""Which boxes of two sequences overlap, and the best one-to-one matching among them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import lap
import numpy as np

from boxtrail.boxes import Box, box_at, iou
from boxtrail.formats.tables import BoxTable
from boxtrail.jit import inlined, kernel

ROUNDING = np.finfo(np.float64).eps  # TrackEval lets an IoU fall this far short of a threshold
MATCH_IOU = 0.5
_BATCH_EDGES = 256  # enough to hide the cost of a call to the solver, whose time grows with the square
_DENSE_CELLS_PER_EDGE = 8  # up to this, the dense solver is the faster
_SETTLING_PASSES = 8


@dataclass(frozen=True)
class Overlaps:
    """Pairs of boxes that overlap, ordered by ground-truth row and then by predicted row."""

    truth: np.ndarray
    predicted: np.ndarray
    iou: np.ndarray

    @classmethod
    def between(cls, truth: BoxTable, predicted: BoxTable, at_least: float = 0.0) -> Self:
        return cls(*_overlaps(truth.frames, truth.xyxy, predicted.frames, predicted.xyxy, at_least))

    def __getitem__(self, pairs: np.ndarray) -> Self:
        return type(self)(self.truth[pairs], self.predicted[pairs], self.iou[pairs])


@inlined
def frame_end(frames: np.ndarray, row: int, frame: int) -> int:
    """The first row from `row` on that comes after `frame`."""
    while row < len(frames) and frames[row] <= frame:
        row += 1
    return row


@inlined
def find_touching(box: Box, others: np.ndarray, start: int, stop: int, found: np.ndarray) -> int:
    """List in `found` the rows that may overlap `box`, and count them.

    The loop has no `if`, because mispredicted branches would cost more than the IoUs themselves.
    """
    count = 0
    for row in range(start, stop):
        other = box_at(others, row)
        found[count] = row
        count += (box[0] < other[2]) & (other[0] < box[2]) & (box[1] < other[3]) & (other[1] < box[3])
    return count


@kernel
def _overlaps(
    truth_frames: np.ndarray,
    truth: np.ndarray,
    predicted_frames: np.ndarray,
    predicted: np.ndarray,
    at_least: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, columns, ious = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    touching, count = np.empty(len(predicted), np.int64), 0
    for is_filling in (False, True):  # count first, so that memory is what the overlaps need
        if is_filling:
            rows, columns, ious = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
        count = start = stop = 0
        for row in range(len(truth)):
            if row == 0 or truth_frames[row] != truth_frames[row - 1]:
                start = frame_end(predicted_frames, stop, truth_frames[row] - 1)
                stop = frame_end(predicted_frames, start, truth_frames[row])
            box = box_at(truth, row)
            for index in range(find_touching(box, predicted, start, stop, touching)):
                column = touching[index]
                overlap = iou(box, box_at(predicted, column))
                if overlap > 0 and overlap >= at_least:
                    if is_filling:
                        rows[count], columns[count], ious[count] = row, column, overlap
                    count += 1
    return rows, columns, ious


def best_matching(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mark the edges of the one-to-one matching with the largest total weight.

    The edges are sorted by row and then by column, and their weights are positive.
    """
    chosen, contested = match_without_solver(rows, columns, weights)
    if len(contested):
        for start, stop in pairwise(_batch_bounds(rows[contested], columns[contested])):
            edges = contested[start:stop]
            chosen[edges] = _solve(rows[edges], columns[edges], weights[edges])
    return chosen


@kernel
def match_without_solver(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a mask of the edges that are surely matched, and the indices of those left to the solver.

    An edge that outweighs the best rival in its row and the best in its column, added up, is part of a
    best matching: swapping it in for those two loses nothing. That settles nearly every frame.
    """
    chosen = np.zeros(len(rows), np.bool_)
    contested = np.arange(len(rows))
    if len(rows) == 0:
        return chosen, contested
    # Rows and columns are numbered together, as the two ends of an edge.
    row_ends = rows - rows[0]
    column_ends = columns + (row_ends[-1] + 1 - columns.min())
    taken = np.zeros(column_ends.max() + 1, np.bool_)
    best, second = np.zeros(len(taken)), np.zeros(len(taken))
    for _ in range(_SETTLING_PASSES):
        for edge in contested:
            for end in (row_ends[edge], column_ends[edge]):
                second[end] = max(second[end], min(best[end], weights[edge]))
                best[end] = max(best[end], weights[edge])
        for edge in contested:
            row, column, weight = row_ends[edge], column_ends[edge], weights[edge]
            is_best = weight == best[row] and weight == best[column]
            if is_best and weight >= second[row] + second[column] and not (taken[row] or taken[column]):
                chosen[edge] = taken[row] = taken[column] = True
        left = 0
        for edge in contested:
            row, column = row_ends[edge], column_ends[edge]
            best[row] = best[column] = second[row] = second[column] = 0.0
            if not (taken[row] or taken[column]):
                contested[left] = edge
                left += 1
        if left == len(contested):
            break
        contested = contested[:left]
    return chosen, contested


def _batch_bounds(rows: np.ndarray, columns: np.ndarray) -> list[int]:
    """Split the edges into batches that share no row or column, so that each can be solved alone."""
    apart = np.maximum.accumulate(columns)[:-1] < np.minimum.accumulate(columns[::-1])[::-1][1:]
    cuts = 1 + np.flatnonzero(apart & (rows[:-1] != rows[1:]))
    return [0, *cuts[np.diff(cuts // _BATCH_EDGES, prepend=0) > 0].tolist(), len(rows)]


def _solve(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    rows, columns = np.unique(rows, return_inverse=True)[1], np.unique(columns, return_inverse=True)[1]
    height, width = rows[-1] + 1, columns.max() + 1
    costs = 1 - weights / weights.max()  # and 1 for going unmatched
    if max(height, width) ** 2 > _DENSE_CELLS_PER_EDGE * len(rows):
        return _sparse_partners(rows, columns, costs, height, width)[rows] == columns
    matrix = np.ones((max(height, width),) * 2)
    matrix[rows, columns] = costs
    return lap.lapjv(matrix, return_cost=False)[0][rows] == columns


def _sparse_partners(
    rows: np.ndarray, columns: np.ndarray, costs: np.ndarray, height: int, width: int
) -> np.ndarray:
    """lap's sparse solver wants a square problem in which everything is matched.

    So each row and each column gets a dummy partner, which it takes if it stays unmatched. When an edge
    is chosen, the dummies of its two ends take each other.
    """
    each_row, each_column = np.arange(height), np.arange(width)
    all_rows = np.concatenate([rows, each_row, height + each_column, height + columns])
    all_columns = np.concatenate([columns, width + each_row, each_column, width + rows])
    all_costs = np.concatenate([costs, np.ones(len(all_rows) - len(costs))])
    order = np.argsort(all_rows, kind="stable")  # within a row, the columns above already ascend
    starts = np.searchsorted(all_rows[order], np.arange(height + width + 1))
    return lap.lapmod(height + width, all_costs[order], starts, all_columns[order], return_cost=False)[0]
