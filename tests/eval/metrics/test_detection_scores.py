from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail.boxes import Detections
from boxtrail.errors import InputError
from boxtrail.eval.detection.runs import evaluate_detector, match_classes
from boxtrail.eval.metrics.detection_scores import score_detections
from boxtrail.formats.datasets import read_dataset
from boxtrail.formats.labels import Dataset, LabelledImage
from boxtrail.names import ClassNames


def square(x, side=10):
    return [x, 0, x + side, side]


def labelled(*objects):
    """Each is (box, class) or (box, class, "crowd" or "difficult")."""
    flags = (
        np.array([[flag in item for flag in ("crowd", "difficult")] for item in objects]).reshape(-1, 2) > 0
    )
    xyxy = np.array([item[0] for item in objects], float).reshape(-1, 4)
    return LabelledImage(Path(), 999, 999, xyxy, np.array([item[1] for item in objects], np.int64), *flags.T)


def found(*boxes):
    """Each is (box, class, score)."""
    xyxy, classes, scores = ([box[column] for box in boxes] for column in range(3))
    return Detections(np.float32(xyxy).reshape(-1, 4), np.float32(scores), np.array(classes, np.int64))


def test_average_precision_by_hand():
    image = labelled((square(0), 0), (square(100), 0))
    # Right, wrong, then right with an IoU of 0.72: five of the ten thresholds.
    boxes = found(
        (square(0), 0, 0.9), (square(50), 0, 0.8), ([100, 0, 110, 7.2], 0, 0.6), (square(0), 1, 0.1)
    )
    scores = score_detections([image], [boxes], ["a", "b"])
    both, first = (51 + 50 * 2 / 3) / 101, 51 / 101
    assert (scores.map50, scores.map50_95) == pytest.approx((both, (both + first) / 2))
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx((2 / 3, 1, 0.8))
    assert scores.confidence == pytest.approx(0.35, abs=0.002)


def test_each_kind_of_error_and_the_confusion_matrix():
    image = labelled((square(0), 0), (square(100), 0), (square(200), 0), (square(300), 1))
    boxes = found(
        (square(0), 0, 0.9),
        (square(1), 0, 0.9),  # a second box
        (square(106), 0, 0.9),  # badly placed
        (square(200), 1, 0.9),  # wrong class
        (square(500), 1, 0.9),  # on nothing
    )
    scores = score_detections([image, labelled()], [boxes, found()], ["a", "b"])
    assert scores.errors == {"localisation": 2, "wrong_class": 1, "background": 1, "missed": 1}
    assert scores.confusion.tolist() == [[1, 1, 1], [0, 0, 1], [2, 1, 0]]


@pytest.mark.parametrize(
    ("flag", "box", "is_excused"),
    [("crowd", square(110), True), ("difficult", square(110), False), ("difficult", square(100, 90), True)],
)
def test_crowds_and_difficult_objects_cost_nothing(flag, box, is_excused):
    image = labelled((square(0), 0), (square(100, 100), 0, flag))
    scores = score_detections([image], [found((box, 0, 0.9), (square(0), 0, 0.5))], ["a"])
    assert (scores.map50, scores.precision) == ((1, 1) if is_excused else (0.5, 0.5))
    assert scores.recall == 1


def test_no_detections():
    scores = score_detections([labelled((square(0), 0))], [found()], ["a"])
    assert (scores.map50_95, scores.f1, scores.precision, scores.errors["missed"]) == (0, 0, 0, 1)


def test_a_crowded_image_is_scored_in_full():
    places = [square(20 * i) for i in range(250)]
    image, boxes = labelled(*((box, 0) for box in places)), found(*((box, 0, 0.9) for box in places))
    assert score_detections([image], [boxes], ["a"]).map50_95 == 1


@given(st.integers(0, 2**32))
def test_the_counts_agree_with_the_coco_evaluator(seed):
    rng = np.random.default_rng(seed)

    def box():
        return square(rng.uniform(0, 30), rng.uniform(5, 20))

    flags = ["", "", *rng.choice(["", "crowd", "difficult"], 4, replace=True)]
    images = [labelled(*((box(), 0, flag) for flag in flags)) for _ in range(3)]
    confidences = (rng.permutation(999)[:30].reshape(3, 10) + 1.5) / 1000
    scores = score_detections(images, [found(*((box(), 0, s) for s in row)) for row in confidences], ["a"])
    precision, recall = np.nan_to_num(scores.precision_curve), scores.recall_curve
    envelope = [precision[recall >= level].max(initial=0) for level in np.linspace(0, 1, 101)]
    np.testing.assert_allclose(scores.pr_curves[0], envelope, atol=1e-9)
    assert scores.confusion[0].sum() == scores.objects[0]


MODEL = ClassNames(enumerate(["person", "car", "truck", "dining table", "tv"]))


def dataset_of(names):
    return Dataset([labelled(*((square(0), number) for number in names))], ClassNames(names), "COCO", "val")


@pytest.mark.parametrize(
    ("names", "classes", "expected"),
    [
        ({1: "Car", 90: "person"}, None, {1: "car", 90: "person"}),
        ({0: "diningtable", 1: "tvmonitor", 2: "shoe"}, None, {0: "dining table", 1: "tv"}),
        ({0: "person", 1: "car"}, "car", {1: "car"}),
        ({0: "pedestrian"}, "pedestrian=person", {0: "pedestrian"}),
        ({0: "truck", 1: "vehicle"}, "vehicle=car+truck", {0: "vehicle", 1: "vehicle"}),
        ({0: "0", 2: "2"}, None, {0: "person", 2: "truck"}),
    ],
)
def test_classes_are_matched_by_name(names, classes, expected):
    match = match_classes(MODEL, classes, dataset_of(names))
    assert {number: match.names[position] for number, position in match.of_labels.items()} == expected


def test_unrelated_classes_are_not_matched_by_number():
    with pytest.raises(InputError, match=r"none of the dataset's classes \(shoe\).*classes"):
        match_classes(MODEL, None, dataset_of({0: "shoe"}))


def test_coco128_agrees_with_ultralytics(data, coco_weights):
    # Ultralytics' val gives these for a static export; benchmarks/detection_map.py runs both.
    row = evaluate_detector(read_dataset(data / "coco128", split="val"), coco_weights, precision="fp32")
    assert row.description["input_shape"] == (256, 256)
    assert (row.scores.map50, row.scores.map50_95) == pytest.approx((0.4604, 0.3176), abs=0.01)
