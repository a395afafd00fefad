import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from boxtrail import Detector
from boxtrail.runtime.detection.detector import infer
from boxtrail.runtime.engines.sparse_head import BINS, BoxBranch, decode_level, logit_floor
from boxtrail.runtime.frames.pictures import ArrayPicture


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def dense_boxes(features, branch, stride):
    hidden = features.astype(float)
    for weights, bias in (branch[0:2], branch[2:4]):
        patches = sliding_window_view(np.pad(hidden, ((1, 1), (1, 1), (0, 0))), (3, 3), axis=(0, 1))
        hidden = patches.transpose(0, 1, 3, 4, 2).reshape(*features.shape[:2], -1) @ weights.T + bias
        hidden *= sigmoid(hidden)
    odds = np.exp(hidden @ branch.last_weights.T + branch.last_bias).reshape(-1, 2, 2, BINS)
    before, after = (odds @ np.arange(BINS) / odds.sum(axis=3)).transpose(1, 2, 0)
    centres = np.indices(features.shape[:2])[::-1].reshape(2, -1) + 0.5
    return np.vstack([centres + (after - before) / 2, before + after]) * stride


@given(st.integers(0, 2**32), st.integers(1, 12), st.integers(1, 12), st.integers(1, 40), st.floats(0, 1))
def test_boxes_equal_those_of_the_whole_branch(seed, height, width, channels, conf):
    random = np.random.default_rng(seed)

    def noise(*shape, gain=1.0):
        return (gain * random.normal(size=shape)).astype(np.float32)

    shapes = [(8, 9 * channels), (8, 72), (4 * BINS, 8)]
    branch = BoxBranch(*(array for shape in shapes for array in (noise(*shape, gain=0.2), noise(shape[0]))))
    features, logits = noise(height, width, channels), noise(height, width, 2)
    output = decode_level(features, logits, logit_floor(conf), 8.0, np.array([0, 2]), 3, branch)

    scores = sigmoid(logits.reshape(-1, 2).T)
    expected = np.vstack([dense_boxes(features, branch, 8), scores[0], 0 * scores[0], scores[1]])
    above = [array[:, array[4:].max(axis=0) > conf] for array in (output, expected)]
    np.testing.assert_allclose(*above, atol=5e-3)


@pytest.mark.parametrize(("count", "classes"), [(1, None), (3, "person,car")])
def test_a_real_model_gives_the_same_detections_with_far_fewer_boxes(coco_weights, data, count, classes):
    detector = Detector(coco_weights, precision="fp32", classes=classes)
    picture = ArrayPicture(cv2.imread(data / "awkward/images/1.jpg"))
    letterbox = detector.letterbox(picture.shape)
    sparse = infer(detector.open_sessions(letterbox.input_shape, count)[-1], picture, letterbox)
    whole = infer(detector.engine.open(letterbox.input_shape, 1, 1)[0], picture, letterbox)
    assert sparse["output0"].shape[1] < whole["output0"].shape[1] / 4
    found, expected = detector.decode(sparse, letterbox), detector.decode(whole, letterbox)
    assert len(expected) > 3
    np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=1e-2)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
    assert found.classes.tolist() == expected.classes.tolist()
