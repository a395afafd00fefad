import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_six_case import plain_frame_scores

from boxtrail.eval.metrics.six_case import six_case_iou
from boxtrail.formats.tables import BoxTable

A, HALF_OF_A, FAR = (0, 0, 10, 10), (0, 0, 10, 5), (50, 50, 60, 60)


def table(frames):
    numbers = np.repeat(np.arange(1, len(frames) + 1), [len(boxes) for boxes in frames])
    xyxy = np.array([box for boxes in frames for box in boxes], float).reshape(-1, 4)
    return BoxTable(numbers, np.arange(len(xyxy)), xyxy, np.ones(len(xyxy)), np.ones(len(xyxy), int))


@pytest.mark.parametrize(
    ("truth", "predicted", "case", "score"),
    [
        ([], [], 1, 100),
        ([], [A], 2, 0),
        ([A], [], 3, 0),
        ([A, FAR], [HALF_OF_A], 4, 25),
        ([A], [A, HALF_OF_A, FAR], 5, 50),
        ([A, FAR], [A, A], 6, 100),  # over the predictions, and not one to one
        ([A, A], [A, FAR], 6, 50),
    ],
)
def test_each_case(truth, predicted, case, score):
    scores = six_case_iou(table([truth]), table([predicted]), 1)
    assert scores.counts.tolist() == [number == case for number in range(1, 7)]
    assert scores.mean == pytest.approx(score)


def test_empty_frames_count_but_take_no_memory():
    scores = six_case_iou(table([[], [A]]), table([]), 10**12)
    assert scores.counts.tolist() == [10**12 - 1, 0, 1, 0, 0, 0]
    assert scores.frames.tolist() == [2]


corner, side = st.integers(0, 12), st.integers(0, 9)
boxes = st.lists(st.builds(lambda x, y, w, h: (x, y, x + w, y + h), corner, corner, side, side), max_size=4)


@given(st.lists(st.tuples(boxes, boxes), min_size=1, max_size=8))
def test_it_equals_a_plain_loop(frames):
    truth, predicted = zip(*frames, strict=True)
    cases, expected = np.array(list(plain_frame_scores(truth, predicted))).T
    scores = six_case_iou(table(truth), table(predicted), len(frames))
    assert scores.mean == pytest.approx(expected.mean())
    assert scores.scores == pytest.approx(expected[cases != 1])
    assert scores.counts.tolist() == np.bincount(cases.astype(int) - 1, minlength=6).tolist()
