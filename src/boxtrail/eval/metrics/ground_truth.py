"""Which rows of the ground truth count, and which predictions MOTChallenge forgives."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from boxtrail.errors import InputError
from boxtrail.eval.metrics.matching import MATCH_IOU, ROUNDING, Overlaps, best_matching
from boxtrail.formats.sequences import read_class_names, read_sequence_info
from boxtrail.formats.tables import NO_CLASS, BoxTable, read_boxes
from boxtrail.names import ClassNames

_PEDESTRIAN, _PERSON_ON_VEHICLE, _NON_MOTORISED_VEHICLE, _CROWD = 1, 2, 6, 13
_LOOKALIKES = [7, 8, 12]  # static person, distractor, reflection


@dataclass(frozen=True)
class GroundTruth:
    """A labelled sequence, to be read once and scored against many times."""

    table: BoxTable  # every row
    counted: np.ndarray  # (n,) bool: False for a row that is ignored
    distractors: np.ndarray  # (n,) bool: a prediction that matches one is neither right nor wrong
    first_frame: int | None = None  # the number that the user says the file gives to the first frame

    @classmethod
    def read(cls, path: str | Path, *, first_frame: int | None = None, needs_ids: bool = True) -> Self:
        """Pass `first_frame=0` for a file that counts frames from 0. They are then counted from 1."""
        if first_frame not in (None, 0, 1):
            raise InputError(f"the ground truth's first frame must be 0 or 1, not {first_frame!r}")
        path = Path(path)
        table = read_boxes(path)
        if first_frame == 0:
            table = one_frame_later(table)
        elif first_frame == 1 and has_frame_zero(table):
            raise InputError(f"{table.place(0)}: this is frame 0, but the first frame was given as 1")
        if needs_ids:
            table.require_ids()
        if not table.names and (labels := read_class_names(path)):
            table = _named(table, labels)
        names = [read_sequence_info(path).name, *path.absolute().parts[-3:]]
        truth = cls.of(table, mot20=any(name.upper().startswith("MOT20") for name in names))
        return replace(truth, first_frame=first_frame)

    @classmethod
    def of(cls, table: BoxTable, *, mot20: bool = False) -> Self:
        counted = table.scores != 0
        if not _follows_motchallenge(table, counted):
            return cls(table, counted, np.zeros(len(table), bool))
        forgiven = [_PERSON_ON_VEHICLE, *_LOOKALIKES]
        if mot20 or (table.classes == _CROWD).any():  # only MOT20 labels crowds
            forgiven.append(_NON_MOTORISED_VEHICLE)
        return cls(table, counted & (table.classes == _PEDESTRIAN), np.isin(table.classes, forgiven))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(
            self, table=self.table[rows], counted=self.counted[rows], distractors=self.distractors[rows]
        )

    def prepare(self, predicted: BoxTable) -> tuple[BoxTable, BoxTable]:
        """The ground truth and the predictions that are scored."""
        if self.distractors.any():
            close = Overlaps.between(self.table, predicted, MATCH_IOU - ROUNDING)
            matches = close[best_matching(close.truth, close.predicted, close.iou)]
            kept = np.ones(len(predicted), bool)
            kept[matches.predicted[self.distractors[matches.truth]]] = False
            predicted = predicted[kept]
        return self.table if self.counted.all() else self.table[self.counted], predicted


def has_frame_zero(table: BoxTable) -> bool:
    return bool(len(table) and table.frames[0] == 0)


def one_frame_later(table: BoxTable) -> BoxTable:
    times = {frame + 1: seconds for frame, seconds in table.times.items()}
    return replace(table, frames=table.frames + 1, times=times)


def _named(table: BoxTable, labels: ClassNames) -> BoxTable:
    """Apply the names of a labels.txt. Rows with no class get one only if it lists a single name."""
    if len(zeros := np.flatnonzero(table.classes == 0)):
        raise InputError(
            f"{table.place(zeros[0])}: the class is 0, but the labels.txt beside it names classes from 1; "
            "add 1 to each class, or remove that file"
        )
    if len(labels) == 1:
        return replace(table, names=labels, classes=np.where(table.classes == NO_CLASS, 1, table.classes))
    return table if len(table) and (table.classes == NO_CLASS).all() else replace(table, names=labels)


def _follows_motchallenge(table: BoxTable, counted: np.ndarray) -> bool:
    """Whether the class numbers are MOTChallenge's, whose files ignore every class but pedestrians."""
    if table.names and table.names[_PEDESTRIAN].casefold() != "pedestrian":
        return False
    if not len(table) or table.classes.min() < _PEDESTRIAN or table.classes.max() > _CROWD:
        return False
    scored = set(np.flatnonzero(np.bincount(table.classes[counted])).tolist())
    return not scored or scored.difference(_LOOKALIKES) == {_PEDESTRIAN}
