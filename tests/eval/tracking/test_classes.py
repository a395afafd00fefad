import numpy as np
import pytest

from boxtrail import InputError
from boxtrail.eval.tracking import GroundTruth, score_tracks
from boxtrail.eval.tracking.classes import align, classes_in
from boxtrail.formats.tables import BoxTable
from boxtrail.names import ClassNames

MODEL = {0: "person", 2: "car", 7: "truck"}
OWN = {1: "Truck", 2: "Car"}


def table(classes, names=()):
    """The nth box is in the same place in every table."""
    count = len(classes)
    xyxy = np.array([0.0, 0, 10, 10]) + 20 * np.arange(count)[:, None]
    return BoxTable(
        np.ones(count, int), np.arange(count), xyxy, np.ones(count), np.array(classes), ClassNames(names)
    )


def outcome(truth, tracks, choice):
    aligned = align(GroundTruth.of(truth), tracks, choice, classes_in([tracks]))
    scores = score_tracks(aligned.truth, aligned.tracks, by_class=aligned.by_class)
    return scores.truth_boxes, scores.predicted_boxes, scores.matches


@pytest.mark.parametrize(
    ("truth", "tracks", "choice", "expected"),
    [
        (table([-1, -1]), table([2, 2], MODEL), None, (2, 2, 2)),
        (table([-1, -1]), table([2, 0], MODEL), "car", (2, 1, 1)),
        (table([3, 3]), table([2, 7], MODEL), "vehicle=car+truck", (2, 2, 2)),
        (table([1, 1], {1: "pedestrian", 3: "car"}), table([0, 2], MODEL), "person", (2, 1, 1)),
        (table([1, 2], OWN), table([7, 2, 0], MODEL), None, (2, 2, 2)),  # by name, whatever the numbers
        (table([1, 2], OWN), table([2, 7], MODEL), None, (2, 2, 0)),  # in place, but of the wrong class
        (table([1, 2], OWN), table([2, 7], MODEL), "vehicle=car+truck", (2, 2, 2)),
        (table([1, 2], OWN), table([7, 2], MODEL), "truck", (1, 1, 1)),
        (table([2, 1], OWN), table([2], MODEL), None, (2, 1, 1)),  # no truck was found
        (table([2, 1], OWN), table([2], MODEL), "truck", (1, 0, 0)),
        (table([1], {1: "van"}), table([2, 0], MODEL), "van=car", (1, 1, 1)),
        (table([0, 2]), table([0, 2], MODEL), None, (2, 2, 2)),
        (table([0, 2]), table([0, 2, 7], MODEL), "person,car", (2, 2, 2)),
        (table([3, 4]), table([-1, -1]), None, (2, 2, 2)),
        (table([3, 4]), table([-1]), "3", (1, 1, 1)),
    ],
)
def test_which_boxes_are_scored_and_matched(truth, tracks, choice, expected):
    assert outcome(truth, tracks, choice) == expected


@pytest.mark.parametrize(
    ("truth", "choice", "message"),
    [
        (table([-1]), None, "as in classes person"),
        (table([1]), None, "as in classes person"),
        (table([1], {1: "shoe"}), None, "only the class shoe"),
        (table([1, 3]), "car", "name them in a labels.txt"),
        (table([1, 2], {1: "hen", 2: "fox"}), None, "none of the classes"),
        (table([1, 2], OWN), "person", "none of the classes"),
        (table([-1]), "cra", "did you mean 'car'"),
    ],
)
def test_classes_are_not_guessed(truth, choice, message):
    with pytest.raises(InputError, match=message):
        outcome(truth, table([0, 2, 7], MODEL), choice)
