"""The CLEAR counts behind MOTA and MOTP (Bernardin and Stiefelhagen, 2008), by MOTChallenge's rules."""

from typing import NamedTuple

import numpy as np

from boxtrail.eval.metrics.identities import Identities
from boxtrail.eval.metrics.matching import (
    MATCH_IOU,
    ROUNDING,
    Overlaps,
    best_matching,
    frame_end,
    match_without_solver,
)
from boxtrail.jit import kernel

_NEVER = -2  # the step of an identity that has not matched yet; -1 would look like the step before 0


class ClearCounts(NamedTuple):
    matches: int
    iou_sum: float
    id_switches: int
    fragmentations: int


class _MatchCandidates(NamedTuple):
    """The pairs of boxes whose IoU is high enough to match, as parallel arrays."""

    row: np.ndarray
    column: np.ndarray
    iou: np.ndarray
    identity: np.ndarray
    track: np.ndarray
    step: np.ndarray  # counts the frames that have both ground truth and predictions
    matched: np.ndarray


class _LastMatch(NamedTuple):
    """For each true identity: the track that it last matched, when, and its counts so far."""

    track: np.ndarray
    step: np.ndarray
    id_switches: np.ndarray
    fragmentations: np.ndarray


def clear_counts(
    overlaps: Overlaps, identities: Identities, truth_frames: np.ndarray, predicted_frames: np.ndarray
) -> ClearCounts:
    close = overlaps[overlaps.iou >= MATCH_IOU - ROUNDING]
    candidates = _MatchCandidates(
        close.truth,
        close.predicted,
        close.iou,
        identities.truth_of_row[close.truth],
        identities.track_of_row[close.predicted],
        _steps(truth_frames, predicted_frames)[close.truth],
        np.zeros(len(close.iou), bool),
    )
    count = identities.truth_of_row.max(initial=-1) + 1
    last = _LastMatch(*(np.full(count, start, np.int64) for start in (-1, _NEVER, 0, 0)))
    # A kernel cannot call the lap solver, so it returns at each frame that needs it, and then resumes.
    position, contested = _match_frames(candidates, last, 0, False)
    while len(contested):
        chosen = best_matching(close.truth[contested], close.predicted[contested], close.iou[contested])
        candidates.matched[contested] = chosen
        position, contested = _match_frames(candidates, last, position, True)
    ious = close.iou[candidates.matched]
    return ClearCounts(
        len(ious), float(ious.sum()), int(last.id_switches.sum()), int(last.fragmentations.sum())
    )


def _steps(truth_frames: np.ndarray, predicted_frames: np.ndarray) -> np.ndarray:
    """As in TrackEval, a frame with nothing on one side does not interrupt a match."""
    starts_step = np.diff(truth_frames, prepend=-1) != 0
    starts_step[starts_step] = np.isin(truth_frames[starts_step], predicted_frames)
    return np.cumsum(starts_step)


@kernel
def _match_frames(
    candidates: _MatchCandidates, last: _LastMatch, start: int, is_solved: bool
) -> tuple[int, np.ndarray]:
    """Match from `start` on. At a frame that needs the solver, return its start and open candidates."""
    while start < len(candidates.step):
        stop = frame_end(candidates.step, start, candidates.step[start])
        if not is_solved:
            free = _continue_matches(candidates, last, start, stop)
            if len(free):
                chosen, contested = match_without_solver(
                    candidates.row[free], candidates.column[free], candidates.iou[free]
                )
                for index, edge in enumerate(free):
                    candidates.matched[edge] = chosen[index]
                if len(contested):
                    return start, free[contested]
        _record(candidates, last, start, stop)
        start, is_solved = stop, False
    return start, np.empty(0, np.int64)


@kernel
def _continue_matches(candidates: _MatchCandidates, last: _LastMatch, start: int, stop: int) -> np.ndarray:
    """Keep the previous frame's matches that still overlap enough. Returns the candidates left free."""
    first_row, first_column = candidates.row[start], candidates.column[start:stop].min()
    row_taken = np.zeros(candidates.row[stop - 1] - first_row + 1, np.bool_)
    column_taken = np.zeros(candidates.column[start:stop].max() - first_column + 1, np.bool_)
    for edge in range(start, stop):
        identity = candidates.identity[edge]
        was_just_matched = last.step[identity] == candidates.step[edge] - 1
        if was_just_matched and last.track[identity] == candidates.track[edge]:
            candidates.matched[edge] = True
            row_taken[candidates.row[edge] - first_row] = True
            column_taken[candidates.column[edge] - first_column] = True
    free, count = np.empty(stop - start, np.int64), 0
    for edge in range(start, stop):
        row, column = candidates.row[edge] - first_row, candidates.column[edge] - first_column
        if not (row_taken[row] or column_taken[column]):
            free[count] = edge
            count += 1
    return free[:count]


@kernel
def _record(candidates: _MatchCandidates, last: _LastMatch, start: int, stop: int) -> None:
    for edge in range(start, stop):
        if candidates.matched[edge]:
            identity = candidates.identity[edge]
            if last.step[identity] != _NEVER:
                last.id_switches[identity] += last.track[identity] != candidates.track[edge]
                last.fragmentations[identity] += last.step[identity] != candidates.step[edge] - 1
            last.track[identity], last.step[identity] = candidates.track[edge], candidates.step[edge]
