"""The torch engine on the CPU, where it runs the graph that it captures on a GPU."""

import numpy as np
import pytest

from boxtrail import Detector, InputError, vendors
from boxtrail.runtime.checks.exporting import sample_frames
from boxtrail.runtime.detection.agreement import Prediction, compare


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_it_agrees_with_openvino(coco_weights, precision):
    photo = sample_frames(vendors.folder("ultralytics") / "assets")[0]
    sides = [
        Detector(coco_weights, imgsz=160, classes="person,truck", **options)
        for options in ({"precision": "fp32"}, {"engine": "torch", "precision": precision})
    ]
    expected, actual = (Prediction(side.raw(photo), side(photo)) for side in sides)
    assert compare([expected], [actual], sides[0].model.layout, precision).verdict == "agrees"
    assert (np.abs(actual.raw - expected.raw)[4:].max() > 1e-4) == (precision == "fp16")


def test_an_operator_that_it_lacks_is_named(toy_model):
    with pytest.raises(InputError, match="no AveragePool operator"):
        Detector(toy_model, engine="torch")(np.zeros((8, 8, 3), np.uint8))
