import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from boxtrail.boxes import iou_matrix
from boxtrail.eval.metrics.matching import Overlaps, best_matching
from boxtrail.formats.tables import BoxTable

WEIGHTS = {
    "even": lambda random, shape: random.random(shape),
    "tied": lambda random, shape: random.integers(1, 4, shape).astype(float),
    "tiny": lambda random, shape: random.random(shape) ** 12,
}


@pytest.mark.parametrize("kind", WEIGHTS)
@given(
    st.integers(0, 2**32),
    st.integers(1, 60),
    st.integers(1, 60),
    st.sampled_from([0.05, 0.3, 1]),
    st.integers(1, 6),
)
def test_the_matching_is_as_heavy_as_scipys(kind, seed, height, width, density, blocks):
    random = np.random.default_rng(seed)
    shape = (blocks * height, blocks * width)
    possible = np.kron(np.eye(blocks), np.ones((height, width))) * (random.random(shape) < density)
    matrix = WEIGHTS[kind](random, shape) * possible
    rows, columns = (np.ascontiguousarray(ends) for ends in np.nonzero(matrix))

    chosen = best_matching(rows, columns, matrix[rows, columns])
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == chosen.sum()
    best = matrix[linear_sum_assignment(matrix, maximize=True)].sum()
    assert matrix[rows, columns][chosen].sum() == pytest.approx(best, abs=1e-10)


@given(st.integers(0, 2**32), st.integers(0, 30), st.integers(0, 30), st.sampled_from([0.0, 0.25]))
def test_overlaps_are_the_nonzero_ious_within_each_frame(seed, truths, predictions, at_least):
    random = np.random.default_rng(seed)

    def table(count):  # on a coarse grid, so that boxes touch, coincide, are empty and are inverted
        corners = random.integers(0, 5, (count, 2)).astype(float)
        xyxy = np.hstack([corners, corners + random.integers(-1, 5, (count, 2))])
        return BoxTable(
            np.sort(random.integers(1, 7, count)), np.arange(count), xyxy, np.ones(count), np.ones(count)
        )

    truth, predicted = table(truths), table(predictions)
    expected = iou_matrix(truth.xyxy, predicted.xyxy) * (truth.frames[:, None] == predicted.frames)
    rows, columns = np.nonzero((expected > 0) & (expected >= at_least))
    overlaps = Overlaps.between(truth, predicted, at_least)
    assert (overlaps.truth.tolist(), overlaps.predicted.tolist()) == (rows.tolist(), columns.tolist())
    assert overlaps.iou.tolist() == expected[rows, columns].tolist()
