"""mAP, the best confidence, the confusion matrix and the kinds of error."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from boxtrail.boxes import Detections, iou_matrix
from boxtrail.formats.labels import LabelledImage

MATCH_IOU = 0.5
NEAR_IOU = 0.1  # below this IoU with its own class, a false box is a background error
RECALLS = np.linspace(0, 1, 101)
CONFIDENCES = np.arange(1, 1001) / 1000
ERROR_KINDS = ("localisation", "wrong_class", "background", "missed")
_FALSE_POSITIVE, _IGNORED = -1, -2  # in place of an object's index, for an unmatched detection


@dataclass(frozen=True, eq=False)
class DetectionScores:
    """Scores from 0 to 1. The fields after `f1_curve` are measured at IoU 0.5 and at `confidence`."""

    names: list[str]  # of the k classes
    objects: np.ndarray  # (k,) labelled objects, without crowds and difficult ones
    ap: np.ndarray  # (k, 10) at IoU 0.5, 0.55 ... 0.95; NaN for a class with no objects
    pr_curves: np.ndarray  # (k, 101) precision over RECALLS at IoU 0.5; NaN likewise
    precision_curve: np.ndarray  # over CONFIDENCES, all classes pooled
    recall_curve: np.ndarray
    f1_curve: np.ndarray
    confidence: float  # the one with the best F1
    precision: float
    recall: float
    f1: float
    confusion: np.ndarray  # (k + 1, k + 1) true class by predicted class; the last is the background
    errors: dict[str, int]  # by ERROR_KINDS

    @property
    def map50(self) -> float:
        return float(np.nanmean(self.ap[:, 0]))

    @property
    def map50_95(self) -> float:
        return float(np.nanmean(self.ap))


def score_detections(
    images: Sequence[LabelledImage], detections: Sequence[Detections], names: list[str]
) -> DetectionScores:
    """Classes on both sides are positions in `names`. The images must hold at least one object."""
    ranked = [found[np.argsort(-found.scores, kind="stable")] for found in detections]
    matches = [_match(image, found) for image, found in zip(images, ranked, strict=True)]
    objects = np.bincount(np.concatenate([i.classes[~i.ignored] for i in images]), minlength=len(names))

    scores, outcomes = np.concatenate([found.scores for found in ranked]), np.concatenate(matches)
    correct, false = (
        _count_at_least(scores[outcomes >= 0]),
        _count_at_least(scores[outcomes == _FALSE_POSITIVE]),
    )
    precisions = np.where(correct + false > 0, correct / np.maximum(correct + false, 1), np.nan)
    recalls = correct / objects.sum()
    f1s = 2 * correct / (correct + false + objects.sum())
    # If several confidences tie, the middle one is the safest to recommend.
    ties = np.flatnonzero(f1s == f1s.max())
    best = ties[len(ties) // 2]

    confusion = np.zeros((len(names) + 1, len(names) + 1), np.int64)
    errors: Counter[str] = Counter()
    for image, found, match in zip(images, ranked, matches, strict=True):
        kept = (found.scores >= np.float32(CONFIDENCES[best])) & (match != _IGNORED)
        _add_confusion(confusion, image, found[kept], match[kept])
        errors += _errors(image, found[kept], match[kept])

    precision_tables = _coco_precisions(images, ranked, objects)
    return DetectionScores(
        names,
        objects,
        precision_tables.mean(axis=2),
        precision_tables[:, 0],
        precisions,
        recalls,
        f1s,
        float(CONFIDENCES[best]),
        float(np.nan_to_num(precisions[best])),
        float(recalls[best]),
        float(f1s[best]),
        confusion,
        {kind: errors[kind] for kind in ERROR_KINDS},
    )


def _count_at_least(scores: np.ndarray) -> np.ndarray:
    return len(scores) - np.searchsorted(np.sort(scores), CONFIDENCES.astype(np.float32))


def _overlaps(image: LabelledImage, found: Detections) -> np.ndarray:
    return iou_matrix(found.xyxy.astype(np.float64), np.ascontiguousarray(image.xyxy))


def _match_greedily(overlaps: np.ndarray, image: LabelledImage) -> np.ndarray:
    """Each detection in turn takes the unmatched object that it overlaps most. A crowd can match many."""
    overlaps = overlaps.copy()
    claims = np.full(len(overlaps), _FALSE_POSITIVE)
    for row in np.flatnonzero((overlaps >= MATCH_IOU).any(axis=1)):
        column = overlaps[row].argmax()
        if overlaps[row, column] >= MATCH_IOU:
            claims[row] = column
            overlaps[:, column] *= image.crowd[column]
    return claims


def _match(image: LabelledImage, found: Detections) -> np.ndarray:
    """The index of each detection's object by COCO's rules, or else _FALSE_POSITIVE or _IGNORED."""
    overlaps = _overlaps(image, found) * (found.classes[:, None] == image.classes)
    match = _match_greedily(overlaps * ~image.ignored, image)
    if image.ignored.any():
        # For a crowd, what counts is the share of the detection that lies inside it.
        areas = np.maximum(_areas(found.xyxy), 1e-9)[:, None]
        inside = overlaps / (1 + overlaps) * (areas + _areas(image.xyxy)) / areas
        on_ignored = (
            np.where(image.crowd, inside, overlaps * image.difficult) * (match == _FALSE_POSITIVE)[:, None]
        )
        match[_match_greedily(on_ignored, image) >= 0] = _IGNORED
    return match


def _areas(xyxy: np.ndarray) -> np.ndarray:
    return np.prod(xyxy[:, 2:] - xyxy[:, :2], axis=1)


def _unmatched_objects(image: LabelledImage, match: np.ndarray) -> np.ndarray:
    unfound = ~image.ignored
    unfound[match[match >= 0]] = False
    return unfound


def _add_confusion(confusion: np.ndarray, image: LabelledImage, found: Detections, match: np.ndarray) -> None:
    """Add one image. A detection that matched nothing in its own class may match another class here."""
    leftovers = (
        _overlaps(image, found) * _unmatched_objects(image, match) * (match == _FALSE_POSITIVE)[:, None]
    )
    pairs = np.maximum(match, _match_greedily(leftovers, image))
    background = len(confusion) - 1
    true_classes = np.append(image.classes, background)[pairs]  # -1 picks the background
    np.add.at(confusion, (true_classes, found.classes), 1)
    np.add.at(confusion, (image.classes[_unmatched_objects(image, pairs)], background), 1)


def _errors(image: LabelledImage, found: Detections, match: np.ndarray) -> Counter[str]:
    """Count the errors by kind. An object under a badly placed or mislabelled box is not also missed."""
    false = found[match == _FALSE_POSITIVE]
    unexplained = _unmatched_objects(image, match)
    errors: Counter[str] = Counter()
    for overlaps, label in zip(_overlaps(image, false) * ~image.ignored, false.classes, strict=True):
        own, other = overlaps * (image.classes == label), overlaps * (image.classes != label)
        for kind, candidates, least in (
            ("localisation", own, MATCH_IOU),  # a second box on one object
            ("wrong_class", other, MATCH_IOU),
            ("localisation", own, NEAR_IOU),
        ):
            if (candidates >= least).any():
                errors[kind] += 1
                unexplained[candidates.argmax()] = False
                break
        else:
            errors["background"] += 1
    errors["missed"] = int(unexplained.sum())
    return errors


def _coco_precisions(
    images: Sequence[LabelledImage], detections: Sequence[Detections], objects: np.ndarray
) -> np.ndarray:
    """(k, 10, 101) by class, IoU and recall. One class at a time: the evaluator wants a dict per box."""
    images_of = defaultdict(list)
    for position, (image, found) in enumerate(zip(images, detections, strict=True)):
        for label in np.union1d(image.classes, found.classes).tolist():
            images_of[label].append(position)
    tables = np.full((len(objects), 10, len(RECALLS)), np.nan)
    for label in np.flatnonzero(objects).tolist():
        truths, results = [], []
        for position in images_of[label]:
            image, found = images[position], detections[position]
            for row in np.flatnonzero(image.classes == label):
                # COCO has no "difficult", but it ignores an object whose area is out of range in that way.
                flags = {"iscrowd": int(image.crowd[row]), "area": -1 if image.difficult[row] else 1}
                truths.append(_annotation(position, image.xyxy[row].tolist(), flags))
            found = found[found.classes == label]
            for box, score in zip(found.xyxy.tolist(), found.scores.tolist(), strict=True):
                results.append(_annotation(position, box, {"score": score, "area": 1}))
        evaluator = COCOeval_faster(_coco(images_of[label], truths), _coco(images_of[label], results), "bbox")
        evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, 2]], ["all"]
        evaluator.params.maxDets = [max(len(results), 1)]  # the detector has a limit of its own
        evaluator.evaluate()
        evaluator.accumulate()
        tables[label] = evaluator.eval["precision"][:, :, 0, 0, 0]
    return tables


def _annotation(image: int, xyxy: list[float], fields: dict[str, Any]) -> dict[str, Any]:
    x1, y1, x2, y2 = xyxy
    return {"image_id": image, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1], **fields}


def _coco(images: list[int], annotations: list[dict[str, Any]]) -> COCO:
    for number, annotation in enumerate(annotations, 1):
        annotation["id"] = number
    return COCO(
        {"images": [{"id": i} for i in images], "categories": [{"id": 1}], "annotations": annotations}
    )
