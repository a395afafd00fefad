import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from boxtrail.runtime.detection.decoding import find_candidates
from boxtrail.runtime.models.model_file import OutputLayout


def plain_candidates(boxes, scores, classes, conf, every_class):
    found = []
    for (x, y, width, height), row in zip(boxes, scores, strict=True):
        for number in classes if every_class else [max(classes, key=lambda number: row[number])]:
            if row[number] > conf:
                corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
                found.append((*corners, row[number], 100 + number))
    return sorted(found)


@given(
    st.integers(0, 2**32),
    st.sampled_from(OutputLayout),
    st.sets(st.integers(0, 4), min_size=1).map(sorted),
    st.sampled_from([0.0, 0.25, 0.75, 1.0]),
    st.booleans(),
)
def test_every_layout_decodes_as_a_plain_loop_does(seed, layout, classes, conf, every_class):
    random = np.random.default_rng(seed)
    count = random.integers(0, 30)
    boxes = random.permutation(200)[: count * 4].reshape(count, 4)
    scores = random.integers(0, 9, (count, 5)) / 8  # exact in float32, with ties
    if layout is OutputLayout.RAW:
        output = np.hstack([boxes, scores]).T
    elif layout is OutputLayout.OBJECTNESS:
        objectness = random.integers(0, 5, (count, 1)) / 4
        output, scores = np.hstack([boxes, objectness, scores]), scores * objectness
    else:
        rows = plain_candidates(boxes, scores, range(5), -1, every_class=True)
        output = np.reshape(rows, (-1, 6)) - (0, 0, 0, 0, 0, 100)
    chosen = np.array(classes)
    output = np.ascontiguousarray(output, np.float32)
    xyxy, found_scores, labels = find_candidates(output, layout, chosen, chosen + 100, conf, every_class)
    found = sorted(map(tuple, np.column_stack([xyxy, found_scores, labels])))
    assert found == plain_candidates(boxes, scores, classes, conf, every_class)
