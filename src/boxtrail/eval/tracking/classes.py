"""Which classes are scored. The ground truth and the tracks may each name, number or lack classes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from boxtrail.errors import InputError
from boxtrail.eval.class_names import has_names, map_classes, normalised_name, pair_by_name
from boxtrail.eval.metrics.ground_truth import GroundTruth
from boxtrail.formats.tables import NO_CLASS, BoxTable
from boxtrail.names import ClassChoice, ClassNames, select_classes
from boxtrail.words import listed


@dataclass(frozen=True)
class AlignedClasses:
    truth: GroundTruth
    tracks: BoxTable
    by_class: bool = False  # both sides now use the same class numbers
    notes: tuple[str, ...] = ()


def classes_in(tables: Iterable[BoxTable]) -> ClassNames:
    """The classes that have a box, by name or else by number."""
    return ClassNames(
        {
            number: table.names[number]
            for table in tables
            for number in np.unique(table.classes).tolist()
            if number != NO_CLASS
        }
    )


def align(truth: GroundTruth, tracks: BoxTable, choice: ClassChoice, names: ClassNames) -> AlignedClasses:
    """Apply `--classes` to both sides. `names` holds every class that the model or the tracks could have."""
    labelled = classes_in([truth.table[truth.counted]])
    if truth.table.names and _normalised_names(labelled) != {"pedestrian"}:
        labelled = ClassNames(labelled | truth.table.names)
    if not names or (len(names) == 1 and not has_names(names)):
        return _align_classless_tracks(truth, tracks, choice, labelled)
    if len(labelled) > 1 or (has_names(labelled) and _normalised_names(labelled) <= _normalised_names(names)):
        return _align_both_sides(truth, tracks, choice, names, labelled)
    if choice is None and len(names) > 1:
        has = f"only the class {_listed(labelled)}" if has_names(labelled) else "no class names"
        raise InputError(
            f"{_file_name(truth)} has {has}, but the predictions have {len(names)} classes "
            f"({_listed(names)}); say which are labelled, as in --classes {next(iter(names.values()))}"
        )
    return AlignedClasses(truth, _choose_track_classes(tracks, select_classes(choice, names).labels))


def _align_classless_tracks(
    truth: GroundTruth, tracks: BoxTable, choice: ClassChoice, labelled: ClassNames
) -> AlignedClasses:
    if len(labelled) <= 1:
        notes = () if choice is None else ("--classes changed nothing: neither side has several classes.",)
        return AlignedClasses(truth, tracks, notes=notes)
    selection = select_classes(choice, labelled)
    note = f"The tracks have no classes, so they are scored against all of these: {_listed(selection.names)}."
    return AlignedClasses(choose_truth_classes(truth, selection.labels), tracks, notes=(note,))


def _align_both_sides(
    truth: GroundTruth, tracks: BoxTable, choice: ClassChoice, names: ClassNames, labelled: ClassNames
) -> AlignedClasses:
    by_name = has_names(labelled) and has_names(names)
    # A labelled class that the tracks lack still counts, as missed, and --classes may name it.
    if by_name:
        spellings = _normalised_names(names)
        lacking = [name for name in labelled.values() if normalised_name(name) not in spellings]
        known = ClassNames(names | dict(enumerate(lacking, max(names) + 1)))
        selection = select_classes(choice, known)
        of_truth = pair_by_name(labelled, known, selection)
    else:
        selection = select_classes(choice, names | labelled if has_names(labelled) else labelled | names)
        of_truth = {number: label for number, label in selection.labels.items() if number in labelled}
    scored = set(of_truth.values())
    shared = any(selection.labels.get(number) in scored for number in names)
    unlabelled = ClassNames({label: name for label, name in selection.names.items() if label not in scored})

    if not by_name and not has_names(labelled) and unlabelled:
        raise InputError(
            f"{_file_name(truth)} numbers its classes ({_listed(labelled)}) and has none for "
            f"{_listed(unlabelled)}; choose with --classes if the numbers are the predictions' own, "
            "or else name them in a labels.txt beside it, one on each line from class 1"
        )
    if not scored or (choice is None and not shared):
        raise InputError(
            f"none of the classes of {_file_name(truth)} ({_listed(labelled)}) is among those predicted "
            f"({_listed(names if choice is None else selection.names)}); "
            "pair them with --classes LABELLED=PREDICTED"
        )
    notes = []
    if not by_name:
        paired = ClassNames(
            {number: f"{number} ({selection.names[label]})" for number, label in of_truth.items()}
        )
        is_named = has_names(selection.names)
        notes.append(f"Classes are matched by number{f': {_listed(paired)}' if is_named else ''}.")
    if unlabelled:
        notes.append(f"Predictions of classes that are not labelled are left out: {_listed(unlabelled)}.")
    of_tracks = {number: label for number, label in selection.labels.items() if label in scored}
    return AlignedClasses(
        choose_truth_classes(truth, of_truth), _choose_track_classes(tracks, of_tracks), True, tuple(notes)
    )


def _choose_track_classes(tracks: BoxTable, labels: dict[int, int]) -> BoxTable:
    classes = map_classes(tracks.classes, labels)
    return replace(tracks, classes=classes)[(classes != NO_CLASS) | (tracks.classes == NO_CLASS)]


def choose_truth_classes(truth: GroundTruth, labels: dict[int, int]) -> GroundTruth:
    """Map the classes by `labels`. Boxes of other classes stay, but no longer count."""
    classes = map_classes(truth.table.classes, labels)
    is_chosen = (classes != NO_CLASS) | (truth.table.classes == NO_CLASS)
    return replace(truth, table=replace(truth.table, classes=classes), counted=truth.counted & is_chosen)


def _normalised_names(names: ClassNames) -> set[str]:
    return set(map(normalised_name, names.values()))


def _file_name(truth: GroundTruth) -> str:
    return str(truth.table.path or "the first row")


def _listed(names: ClassNames) -> str:
    return listed(names.values())
