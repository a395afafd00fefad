import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail.boxes import iou_matrix
from boxtrail.runtime.detection.nms import suppress


def plain_iou(xyxy):
    low, high = np.maximum(xyxy[:, None, :2], xyxy[:, :2]), np.minimum(xyxy[:, None, 2:], xyxy[:, 2:])
    shared = (high - low).clip(0).prod(axis=2)
    areas = (xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1)
    return shared / (areas[:, None] + areas - shared)


def plain_nms(xyxy, scores, labels, threshold, across_classes, soft, floor):
    overlaps = plain_iou(xyxy.astype(float)) * (across_classes | (labels[:, None] == labels))
    decay = np.where(overlaps > threshold, np.exp(-2 * overlaps**2) * soft, 1)
    scores, kept = scores.copy(), {}
    while len(scores) and scores.max() > floor:
        best = scores.argmax()
        kept[best] = scores[best]
        scores *= decay[best]
        scores[best] = 0
    return kept


def crowd(seed, count):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 40, (count, 2))
    xyxy = np.hstack([corners, corners + random.uniform(10, 40, (count, 2))]).astype(np.float32)
    return xyxy, random.uniform(0.11, 1, count).astype(np.float32), random.integers(0, 3, count)


@given(st.integers(0, 2**32), st.integers(0, 60))
def test_iou_equals_its_twin(seed, count):
    xyxy = crowd(seed, count)[0]
    np.testing.assert_allclose(iou_matrix(xyxy, xyxy), plain_iou(xyxy.astype(float)), atol=1e-6)


@given(
    st.integers(0, 2**32),
    st.integers(0, 300),
    st.floats(0, 1),
    st.booleans(),
    st.booleans(),
    st.integers(1, 350),
)
def test_suppression_equals_its_twin(seed, count, threshold, across_classes, soft, limit):
    xyxy, scores, labels = crowd(seed, count)
    scores = scores.round(2) if seed % 2 and not soft else scores  # with ties
    expected = plain_nms(xyxy, scores, labels, threshold, across_classes, soft, 0.1)
    kept = suppress(xyxy, scores, labels, threshold, across_classes, soft, 0.1, limit)
    assert kept.tolist() == list(expected)[:limit]
    assert scores[kept] == pytest.approx(list(expected.values())[:limit], rel=1e-5)


def test_empty_boxes_and_those_that_are_not_numbers_suppress_nothing():
    xyxy = np.float32([[np.nan] * 4, [1, 1, 1, 1], [5, 5, 0, 0], [0, 0, 9, 9], [0, 0, 9, 8]])
    for threshold in (0.0, 0.7):
        scores, labels = np.float32([0.9, 0.8, 0.7, 0.6, 0.5]), np.zeros(5, np.int64)
        assert suppress(xyxy, scores, labels, threshold, False, False, 0.1, 9).tolist() == [0, 1, 2, 3]
