"""Scoring one sequence for `eval`: its length, its frame numbers and classes, and notes for the user."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boxtrail.errors import InputError
from boxtrail.eval.metrics.ground_truth import GroundTruth, has_frame_zero, one_frame_later
from boxtrail.eval.metrics.tracking_scores import TrackingScores, combine, last_with_a_box, score_tracks
from boxtrail.eval.tracking.classes import AlignedClasses, align, classes_in
from boxtrail.formats.sequences import MotSequence
from boxtrail.formats.tables import NO_CLASS, BoxTable
from boxtrail.names import ClassChoice, ClassNames
from boxtrail.words import plural

FRAMES_OPTION = "--frames"
LAST_LABELLED = "last labelled frame"


@dataclass(frozen=True)
class SequenceLength:
    frames: int
    origin: str  # FRAMES_OPTION, "video", "seqinfo.ini" or LAST_LABELLED


@dataclass(frozen=True)
class ScoredSequence:
    sequence: MotSequence
    length: SequenceLength
    aligned: AlignedClasses
    scores: TrackingScores
    notes: list[str]


@dataclass(frozen=True)
class ScoredRun:
    """One result file, or one engine and tracker, on every sequence."""

    description: dict[str, Any]  # the result file's name, or the model and how it ran
    sequences: list[ScoredSequence]

    @property
    def row(self) -> dict[str, Any]:
        sequences = [
            {"sequence": scored.sequence.name, **scored.scores.summary(), "length_from": scored.length.origin}
            for scored in self.sequences
        ]
        scores = combine(scored.scores for scored in self.sequences)
        return {**self.description, **scores.summary(), "sequences": sequences}


def read_truths(sequences: Iterable[MotSequence], first_frame: int | None = None) -> list[GroundTruth]:
    truths = []
    for sequence in sequences:
        if sequence.truth is None:
            raise InputError(f"the sequence {sequence.name} has no gt/gt.txt")
        truths.append(GroundTruth.read(sequence.truth, first_frame=first_frame))
    # A sequence that shows only some of a set's numbered classes is still labelled for them all.
    numbered = [not truth.table.names and (truth.table.classes != NO_CLASS).any() for truth in truths]
    numbers = classes_in(
        truth.table[truth.counted] for truth, is_numbered in zip(truths, numbered, strict=True) if is_numbered
    )
    return [
        replace(truth, table=replace(truth.table, names=numbers))
        if is_numbered and len(numbers) > 1
        else truth
        for truth, is_numbered in zip(truths, numbered, strict=True)
    ]


def check_scorable(truth: GroundTruth, classes: ClassChoice, names: ClassNames) -> None:
    """Raise now what `score_sequence` would raise only after a model has run."""
    no_tracks = BoxTable.stack([])
    _counted_from_one(truth, no_tracks)
    align(truth, no_tracks, classes, names)


def score_sequence(
    sequence: MotSequence,
    truth: GroundTruth,
    tracks: BoxTable,
    length: SequenceLength | None,
    classes: ClassChoice,
    names: ClassNames,
) -> ScoredSequence:
    """`names` holds every class that the tracks could have."""
    truth, tracks, notes = _counted_from_one(truth, tracks)
    if length is None:
        length = _length_from_boxes(truth.table, tracks)
        notes.append(
            f"The length is taken to be the last labelled frame, {length.frames}. "
            "If empty frames follow it, give the length with --frames."
        )
    elif length.origin == FRAMES_OPTION:
        if last_with_a_box(truth.table, tracks) > length.frames:
            notes.append(f"Boxes after frame {length.frames} are left out.")
        truth, tracks = truth[truth.table.frames <= length.frames], tracks[tracks.frames <= length.frames]
    for table in (truth.table, tracks):
        _check_within(table, length)
        table.check_crowding()
    notes += [
        f"{table.path} has no boxes." for table in (truth.table, tracks) if table.path and not len(table)
    ]
    if len(truth.table) and not truth.counted.any():
        notes.append(f"Every row of {truth.table.path} is ignored, since its seventh column or score is 0.")
    aligned = align(truth, tracks, classes, names)
    scores = score_tracks(aligned.truth, aligned.tracks, length.frames, by_class=aligned.by_class)
    if scores.truth_boxes and scores.predicted_boxes and not scores.matches:
        notes.append(
            "No box matches at an IoU of 0.5. Both sides must be in pixels of the same frame, and a file "
            "with no header must give left, top, width and height."
        )
    return ScoredSequence(sequence, length, aligned, scores, [*notes, *aligned.notes])


def _counted_from_one(truth: GroundTruth, tracks: BoxTable) -> tuple[GroundTruth, BoxTable, list[str]]:
    """Renumber files that count frames from 0. If only one has a frame 0, the user must say what it means."""
    labels = truth.table
    if not (has_frame_zero(labels) or has_frame_zero(tracks)):
        return truth, tracks, []
    if truth.first_frame is not None:
        note = f"{tracks.path} counts frames from 0; they are shown here counted from 1."
        return truth, one_frame_later(tracks), [note]
    if not has_frame_zero(tracks) and (len(tracks) or not tracks.path):
        raise InputError(
            f"{labels.place(0)}: frames are counted from 0 here, but {tracks.path or 'the video'} has no "
            "frame 0; if that counts from 1, pass --gt-first-frame 0"
        )
    if not has_frame_zero(labels) and len(labels):
        raise InputError(
            f"{tracks.place(0)}: frames are counted from 0 here, but {labels.path} has no frame 0; "
            "say how that counts them, with --gt-first-frame 0 or --gt-first-frame 1"
        )
    note = "The files count frames from 0; they are shown here counted from 1."
    return replace(truth, table=one_frame_later(labels)), one_frame_later(tracks), [note]


def _length_from_boxes(truth: BoxTable, tracks: BoxTable) -> SequenceLength:
    if not (last := last_with_a_box(truth, tracks)):
        raise InputError(f"neither {truth.path} nor {tracks.path} has a box; give the length with --frames")
    return SequenceLength(last, LAST_LABELLED)


def _check_within(table: BoxTable, length: SequenceLength) -> None:
    row = int(np.searchsorted(table.frames, length.frames, side="right"))
    if row < len(table):
        told_by = "the video" if length.origin == "video" else length.origin
        raise InputError(
            f"{table.place(row)}: frame {table.frames[row]} is past the end, since {told_by} has "
            f"{plural(length.frames, 'frame')}; to score only those, pass --frames {length.frames}"
        )
