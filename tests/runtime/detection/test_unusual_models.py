"""Grey models, boxes from 0 to 1, and scores that cannot be used."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from planted import SIDE, grey_model, planted_model, raw_output

from boxtrail import Detector, InputError
from boxtrail.runtime.detection.decoding import scale_fractions

ENGINES = ["openvino", "onnxruntime", "torch"]
IMAGE = np.zeros((SIDE, SIDE, 3), np.uint8)
NAMED = {"metadata": {"names": "['a']"}}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_grey_model_sees_luma(tmp_path, engine):
    for _ in range(2):  # the second reads the model's description from the cache
        path = tmp_path / "grey.onnx"
        detector = Detector(path if path.exists() else grey_model(path), engine=engine, precision="fp32")
        scores = [detector(IMAGE + np.uint8(bgr)).scores[0] for bgr in 255 * np.eye(3)]
        assert scores == pytest.approx([0.114, 0.587, 0.299], abs=1e-5)


def test_other_numbers_of_channels_are_refused(tmp_path):
    with pytest.raises(InputError, match="takes FLOAT, 1x4x64x64"):
        Detector(planted_model(tmp_path / "m.onnx", raw_output(1), inputs=(1, 4, SIDE, SIDE)))


FRACTIONS = {
    "raw": np.float32([[[0.25], [0.5], [0.25], [0.5], [0.75]]]),
    "objectness": np.float32([[[0.25, 0.5, 0.25, 0.5, 0.75, 1]]]),
    "final": np.float32([[[0.125, 0.25, 0.375, 0.75, 0.75, 0], [-1] * 6]]),
}


@pytest.mark.parametrize("engine", ENGINES[:2])
@pytest.mark.parametrize("layout", FRACTIONS)
def test_boxes_from_0_to_1_are_scaled_by_width_and_height(tmp_path, layout, engine):
    options = {"inputs": (1, 3, 64, 128), "selects": layout == "final", **NAMED}
    detector = Detector(planted_model(tmp_path / "m.onnx", FRACTIONS[layout], **options), engine=engine)
    assert detector(np.zeros((128, 256, 3), np.uint8)).xyxy.tolist() == [[32, 32, 96, 96]]


def test_a_small_box_in_the_corner_stays_in_pixels():
    for boxes in ([[0, 0, 3, 3]], [[0, 0, 1, 1], [20, 20, 30, 30]]):
        xyxy = np.float32(boxes)
        scale_fractions(xyxy, SIDE, SIDE)
        assert xyxy.tolist() == boxes


@pytest.mark.parametrize(
    ("background", "score", "cause"),
    [(-9, -3, "from -9 to -3"), (-9, 0.5, "sigmoid"), (0, 75, "to 75, not"), (np.nan, np.nan, "not numbers")],
)
def test_scores_outside_0_to_1_are_refused(tmp_path, background, score, cause):
    output = raw_output(1)
    output[0, 4], output[0, 4, 7] = background, score
    with pytest.raises(InputError, match=cause):
        Detector(planted_model(tmp_path / "m.onnx", output), precision="fp32")(IMAGE)


def test_percentages_are_refused_after_an_empty_first_frame(tmp_path):
    detector = Detector(grey_model(tmp_path / "m.onnx", gain=100), precision="fp32")
    assert not len(detector(IMAGE))
    with pytest.raises(InputError, match="to 100, not from 0 to 1"):
        detector(IMAGE + 255)


def quantised(path, tensor, step):
    """The grey model, with that tensor rounded to uint8 steps."""
    model = onnx.load(grey_model(path))
    graph = model.graph
    place, maker = next((place, node) for place, node in enumerate(graph.node) if tensor in node.output)
    maker.output[0] = "exact"
    graph.initializer.append(numpy_helper.from_array(np.float32(step), "step"))
    graph.node.insert(place + 1, helper.make_node("QuantizeLinear", ["exact", "step"], ["levels"]))
    graph.node.insert(place + 2, helper.make_node("DequantizeLinear", ["levels", "step"], [tensor]))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("tensor", ["output0", "scores"])
def test_scores_that_share_a_step_with_pixels_are_refused(tmp_path, tensor):
    with pytest.raises(InputError, match=r"steps of 2\.5, which destroys scores"):
        Detector(quantised(tmp_path / "m.onnx", tensor, 2.5))


@pytest.mark.parametrize(("tensor", "step"), [("scores", 1 / 255), ("boxes", 2)])
def test_scores_with_a_step_of_their_own_are_kept(tmp_path, tensor, step):
    found = Detector(quantised(tmp_path / "m.onnx", tensor, step), engine="onnxruntime")(IMAGE + 204)
    assert found.scores == pytest.approx([0.8])
