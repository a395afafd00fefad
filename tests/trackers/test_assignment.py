import lap
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail.boxes import iou_matrix
from boxtrail.trackers.assignment import COLUMN, PAIR, assign
from boxtrail.trackers.overlaps import allocate_bit_sets, bounds, find_near, index_boxes

seeds = st.integers(0, 2**32 - 1)


def solve(gains, rounds):
    rows, columns = np.nonzero(gains > 0)
    pairs = np.zeros(len(rows), PAIR)
    pairs["column"], pairs["gain"], pairs["round"] = columns, gains[rows, columns], rounds[rows, columns]
    matches, owners = np.empty(len(gains), np.int64), np.zeros(gains.shape[1], COLUMN)
    assign(np.searchsorted(rows, np.arange(len(gains) + 1)), pairs, gains.shape, owners, matches)
    assert owners["owner"][matches[matches >= 0]].tolist() == np.flatnonzero(matches >= 0).tolist()
    assert (owners["owner"] >= 0).sum() == (matches >= 0).sum()
    return matches


def solve_with_lap(gains):
    return lap.lapjv(1 - gains, extend_cost=True, cost_limit=1)[1]


def chosen(gains, matches):
    return gains[matches >= 0, matches[matches >= 0]]


@given(seeds, st.integers(1, 40), st.integers(1, 40), st.sampled_from([0.1, 0.4, 1.0]), st.booleans())
def test_total_gain_equals_laps(seed, rows, columns, density, with_ties):
    random = np.random.default_rng(seed)
    for _ in range(10):
        gains = random.uniform(-0.1, 1, (rows, columns)).round(1 if with_ties else 12)
        gains[random.random(gains.shape) > density] = -1
        ours = chosen(gains, solve(gains, np.zeros(gains.shape)))
        assert (ours > 0).all()
        assert ours.sum() == pytest.approx(chosen(gains, solve_with_lap(gains)).sum())


@given(seeds, st.integers(1, 30), st.integers(1, 30))
def test_rounds_equal_lap_on_what_each_leaves(seed, rows, columns):
    random = np.random.default_rng(seed)
    gains, rounds = random.uniform(-3, 1, (rows, columns)), random.integers(0, 3, (rows, columns))
    expected = np.full(rows, -1)
    for round_ in range(3):
        is_open = (rounds == round_) & (expected < 0)[:, None] & ~np.isin(np.arange(columns), expected)
        expected = np.maximum(expected, solve_with_lap(np.where(is_open, gains, -1)))
    assert solve(gains, rounds).tolist() == expected.tolist()


def test_one_good_match_beats_two_poor_ones():
    assert solve(np.array([[0.7, 0.1], [0.1, -1]]), np.zeros((2, 2))).tolist() == [0, -1]


def random_boxes(random, count, spread):
    corners = random.uniform(-spread, spread, (count, 2)).round()
    return np.hstack([corners, corners + np.ceil(random.lognormal(3, 1, (count, 2)))])


def times_listed(queries, boxes):
    sets, near = allocate_bit_sets(len(boxes)), np.empty(len(boxes), np.int64)
    grid = index_boxes(sets, boxes, len(boxes), bounds(boxes, len(boxes)))
    listed = np.zeros((len(queries), len(boxes)), int)
    for row, query in enumerate(queries):
        np.add.at(listed[row], near[: find_near(sets, grid, tuple(query), near)], 1)
    return listed


@given(seeds, st.integers(0, 300), st.sampled_from([1, 300, 1e6]))
def test_index_lists_every_overlap_once(seed, count, spread):
    random = np.random.default_rng(seed)
    queries, boxes = random_boxes(random, 50, 1.2 * spread), random_boxes(random, count, spread)
    listed = times_listed(queries, boxes)
    assert (listed <= 1).all()
    assert listed[iou_matrix(queries, boxes) > 0].all()


def test_index_lists_few_near_misses():
    boxes = random_boxes(np.random.default_rng(0), 1000, 1500)
    assert times_listed(boxes, boxes).sum() < 1.5 * (iou_matrix(boxes, boxes) > 0).sum()
