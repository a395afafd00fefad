"""A session gives every output of its model. The GPU engines' share is in test_batching.py and tests/gpu."""

import cv2
import numpy as np
import onnx
import pytest
from planted import assert_both_outputs, two_output_model

from boxtrail import Detector
from boxtrail.runtime.detection.detector import infer
from boxtrail.runtime.engines import ENGINES, open_engine
from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.runtime.models.loading import load_model, resolve_model


@pytest.mark.parametrize("name", ENGINES)
def test_every_engine_gives_every_output_by_name(tmp_path, name):
    path = two_output_model(tmp_path / "m.onnx")
    inspected, remembered = load_model(path), load_model(path)
    assert inspected == remembered and remembered.outputs == ("boxes", "maps")
    assert_both_outputs(open_engine(remembered, name, "fp32"))


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_second_output_survives_the_sparse_head_and_int8(coco_weights, data, tmp_path, precision):
    model = onnx.load(resolve_model(coco_weights))
    first_layer = next(node.output[0] for node in model.graph.node if node.op_type == "Conv")
    model.graph.node.append(onnx.helper.make_node("Relu", [first_layer], ["maps"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("maps", onnx.TensorProto.FLOAT, [None] * 4))
    onnx.save(model, tmp_path / "two.onnx")
    image = cv2.imread(data / "awkward/images/1.jpg")
    detector = Detector(tmp_path / "two.onnx", precision=precision, imgsz=160)
    assert len(detector(image))

    picture, letterbox = ArrayPicture(image), detector.letterbox(image.shape[:2])
    (sparse,) = detector.open_sessions(letterbox.input_shape, 1)
    (whole,) = detector.engine.open(letterbox.input_shape, 1, 1)
    found, expected = infer(sparse, picture, letterbox), infer(whole, picture, letterbox)
    assert found["output0"].shape[1] < expected["output0"].shape[1] / 4
    assert expected["maps"].max() > 1
    np.testing.assert_allclose(found["maps"], expected["maps"], atol=1e-3)
