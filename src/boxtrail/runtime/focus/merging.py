"""From the boxes of a look's inputs to the detections of its frame."""

from collections.abc import Sequence

import numpy as np

from boxtrail.boxes import Box, Detections, box_at, iou
from boxtrail.jit import inlined, kernel
from boxtrail.runtime.focus.changes import count_under
from boxtrail.runtime.focus.looks import Look
from boxtrail.runtime.focus.overview import TARGET_SIZE, Overview, sizes_of

SURE_SCORE = 0.65  # a box with this score needs no other look while its part of the picture is unchanged
_CLEAR_SIZE = 0.6 * TARGET_SIZE  # an object shown this large would have been found if it were there
_EDGE = 2.0  # input pixels: a box this near to a crop's edge was cut by it
_CUT_WEIGHT = np.float32(0.5)  # of a cut box's score, so that it can continue a track but seldom starts one
_SAME_IOU = 0.5
_PART_SHARE = 0.6  # a cut box with this share of its area inside another box is a part of that object
_NO_CROP, _REPEATED = -1, -2  # in place of a crop's number


def merge(look: Look, found: Sequence[Detections], previous: Detections, overview: Overview) -> Detections:
    """`found` has each mosaic's boxes, in its own pixels. `previous` is what the look before returned."""
    if not look.mosaics:
        return previous[_is_unchanged(previous, look, overview)]
    kept = previous[_still_holds(previous, look, overview)]
    parts = [
        (kept.xyxy, kept.scores, kept.classes, np.full(len(kept), _REPEATED), np.zeros(len(kept), np.bool_))
    ]
    crop_count = 0
    for mosaic, boxes in zip(look.mosaics, found, strict=True):
        xyxy, crops, is_cut = _to_frame(boxes.xyxy, mosaic.crops, mosaic.places, overview.bounds)
        columns = xyxy, boxes.scores, boxes.classes, crops + crop_count, is_cut
        parts.append(tuple(column[crops != _NO_CROP] for column in columns))
        crop_count += len(mosaic.crops)
    xyxy, scores, classes, crops, is_cut = map(np.concatenate, zip(*parts, strict=True))
    rows = _distinct(xyxy, classes, crops, is_cut, np.lexsort((-scores, is_cut)))
    return Detections(xyxy, np.where(is_cut, _CUT_WEIGHT * scores, scores), classes)[rows]


def _is_unchanged(boxes: Detections, look: Look, overview: Overview) -> np.ndarray:
    return count_under(look.changed, overview.from_frame(boxes.xyxy) / overview.cell) == 0


def _still_holds(boxes: Detections, look: Look, overview: Overview) -> np.ndarray:
    """Whether each box is a sure one, of an object that has not moved and that no crop shows clearly."""
    holds = (boxes.scores >= SURE_SCORE) & _is_unchanged(boxes, look, overview)
    xyxy = boxes.xyxy[:, None]
    for mosaic in look.mosaics if holds.any() else ():
        crops, places = mosaic.crops, mosaic.places
        is_inside = ((xyxy[..., :2] >= crops[:, :2]) & (xyxy[..., 2:] <= crops[:, 2:])).all(axis=2)
        gains = np.sqrt(places[:, 2] * places[:, 3]) / sizes_of(crops)
        holds &= ~(is_inside & (sizes_of(boxes.xyxy)[:, None] * gains >= _CLEAR_SIZE)).any(axis=1)
    return holds


@kernel
def _to_frame(
    xyxy: np.ndarray, crops: np.ndarray, places: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boxes in frame pixels, the crop that holds each one's centre, and whether that crop cuts it."""
    boxes = np.empty((len(xyxy), 4), np.float32)
    owners, is_cut = np.empty(len(xyxy), np.int64), np.empty(len(xyxy), np.bool_)
    for row in range(len(xyxy)):
        crop = owners[row] = _crop_under(box_at(xyxy, row), places)
        is_cut[row] = False
        for axis in range(0 if crop == _NO_CROP else 2):
            start, stop, length = crops[crop, axis], crops[crop, axis + 2], places[crop, axis + 2]
            low, high = xyxy[row, axis] - places[crop, axis], xyxy[row, axis + 2] - places[crop, axis]
            is_cut[row] |= low < _EDGE and start > bounds[axis]
            is_cut[row] |= high > length - _EDGE and stop < bounds[axis + 2]
            boxes[row, axis] = start + max(low, 0.0) * (stop - start) / length
            boxes[row, axis + 2] = start + min(high, length) * (stop - start) / length
    return boxes, owners, is_cut


@inlined
def _crop_under(box: Box, places: np.ndarray) -> int:
    for crop in range(len(places)):
        x, y = (box[0] + box[2]) / 2 - places[crop, 0], (box[1] + box[3]) / 2 - places[crop, 1]
        if 0 <= x < places[crop, 2] and 0 <= y < places[crop, 3]:
            return crop
    return _NO_CROP


@kernel
def _distinct(
    xyxy: np.ndarray, classes: np.ndarray, crops: np.ndarray, is_cut: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """The rows, in that order, that do not repeat an object from another crop."""
    kept, count = np.empty(len(order), np.int64), 0
    for row in order:
        box, is_new = box_at(xyxy, row), True
        for other in kept[:count]:
            if crops[other] != crops[row] and classes[other] == classes[row]:
                earlier = box_at(xyxy, other)
                is_new &= iou(box, earlier) < _SAME_IOU
                is_new &= not (is_cut[row] and _share_inside(box, earlier) > _PART_SHARE)
        kept[count] = row
        count += is_new
    return kept[:count]


@inlined
def _share_inside(box: Box, other: Box) -> float:
    width = max(min(box[2], other[2]) - max(box[0], other[0]), 0.0)
    height = max(min(box[3], other[3]) - max(box[1], other[1]), 0.0)
    return width * height / ((box[2] - box[0]) * (box[3] - box[1]))
