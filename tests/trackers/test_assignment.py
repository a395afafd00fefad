import lap
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail.boxes import iou_matrix
from boxtrail.trackers.assignment import assign
from boxtrail.trackers.overlaps import PAIR, find_pairs

seeds = st.integers(0, 2**32 - 1)


def solve(gains, listed):
    rows, columns = np.nonzero(listed)
    pairs = np.zeros(len(rows), PAIR)
    pairs["column"], pairs["gain"] = columns, gains[rows, columns]
    return assign(np.searchsorted(rows, np.arange(len(gains) + 1)), pairs, gains.shape[1])


def total(gains, matches):
    return gains[matches >= 0, matches[matches >= 0]].sum()


@given(seeds, st.integers(1, 40), st.integers(1, 40), st.sampled_from([0.1, 0.4, 1.0]), st.booleans())
def test_total_gain_equals_laps(seed, rows, columns, density, with_ties):
    random = np.random.default_rng(seed)
    for _ in range(10):
        gains = random.uniform(-0.3, 1, (rows, columns)).round(1 if with_ties else 12)
        listed = random.random(gains.shape) < density
        gains[~listed] = -1
        matches = solve(gains, listed)
        taken = matches[matches >= 0]
        assert len(set(taken)) == len(taken)
        assert (gains[matches >= 0, taken] > 0).all()
        _, best, _ = lap.lapjv(1 - gains, extend_cost=True, cost_limit=1)
        assert total(gains, matches) == pytest.approx(total(gains, best))


def test_one_good_match_beats_two_poor_ones():
    gains = np.array([[0.7, 0.1], [0.1, -1]])
    assert solve(gains, gains > 0).tolist() == [0, -1]


def random_boxes(random, count, spread):
    corners = random.uniform(-spread, spread, (count, 2)).round()
    return np.hstack([corners, corners + np.ceil(random.lognormal(3, 1, (count, 2)))])


@given(seeds, st.integers(0, 150), st.integers(0, 300), st.sampled_from([1, 300, 1e6]))
def test_pairs_include_every_overlap_once(seed, row_count, column_count, spread):
    random = np.random.default_rng(seed)
    rows, columns = random_boxes(random, row_count, spread), random_boxes(random, column_count, spread)
    starts, pairs = find_pairs(rows, columns)
    listed = np.zeros((row_count, column_count), int)
    np.add.at(listed, (np.repeat(np.arange(row_count), np.diff(starts)), pairs["column"]), 1)
    assert (listed <= 1).all()
    assert listed[iou_matrix(rows, columns) > 0].all()


def test_pairs_include_few_near_misses():
    boxes = random_boxes(np.random.default_rng(0), 1000, 1500)
    assert len(find_pairs(boxes, boxes)[1]) < 1.5 * (iou_matrix(boxes, boxes) > 0).sum()
