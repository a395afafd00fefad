"""The torch engine on the CPU, where it runs the graph that it captures on a GPU."""

from unittest.mock import create_autospec

import numpy as np
import pytest

from boxtrail import Detector, InputError, vendors
from boxtrail.export import gpu_graph
from boxtrail.runtime.agreement import Answer, compare
from boxtrail.runtime.engines.py_torch import _CudaLane
from boxtrail.runtime.exporting import sample_frames


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_it_agrees_with_openvino(coco_weights, precision):
    photo = sample_frames(vendors.folder("ultralytics") / "assets")[0]
    sides = [
        Detector(coco_weights, imgsz=160, classes="person,truck", **options)
        for options in ({"precision": "fp32"}, {"engine": "torch", "precision": precision})
    ]
    expected, actual = (Answer(side.raw(photo), side(photo)) for side in sides)
    assert compare([expected], [actual], sides[0].model.layout, precision).verdict == "agrees"
    assert (np.abs(actual.raw - expected.raw)[4:].max() > 1e-4) == (precision == "fp16")


def test_an_operator_that_it_lacks_is_named(toy_model):
    with pytest.raises(InputError, match="no AveragePool operator"):
        Detector(toy_model, engine="torch")(np.zeros((8, 8, 3), np.uint8))


def test_the_cuda_calls_fit_torchs_signatures_and_come_in_order(monkeypatch):
    torch = vendors.load("torch", "tests")
    cuda = create_autospec(torch.cuda)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    frames, result = torch.zeros((2, 4, 4, 3), dtype=torch.uint8), torch.zeros(2)
    with monkeypatch.context() as patch:
        patch.setattr(torch, "cuda", cuda)
        lane = _CudaLane(torch, lambda inputs: result, {gpu_graph.PIXELS: frames})
    cuda.CUDAGraph.return_value.replay.side_effect = lambda: result.copy_(frames[:, 0, 0, 0])
    lane.pixels[1] = 7
    assert lane.run().tolist() == [0, 7]
    assert [call[0] for call in cuda.Event.return_value.method_calls] == ["record", "synchronize"]
