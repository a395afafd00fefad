import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from boxtrail import Detector, InputError
from boxtrail.export.half import to_fp16
from boxtrail.export.int8 import measure_ranges, quantise, to_int8
from boxtrail.runtime.checks.exporting import (
    _predict_with_onnx,
    calibration_frames,
    check_export,
    sample_frames,
)
from boxtrail.runtime.detection.agreement import Prediction, compare
from boxtrail.runtime.models.inspection import inspect_model
from boxtrail.runtime.models.loading import resolve_model
from boxtrail.runtime.models.model_file import OutputLayout

SHAPE = (256, 256)


@pytest.fixture(scope="module")
def video(data):
    return data / "video" / "square-256.mp4"


@pytest.fixture(scope="module")
def frames(video):
    return sample_frames(video)[:2]


@pytest.fixture(scope="module")
def calibration(video):
    return list(calibration_frames(video, SHAPE))[::8]


@pytest.fixture(scope="module")
def source(coco_weights, frames):
    return _predict_with_onnx(resolve_model(coco_weights), SHAPE, frames)


@pytest.mark.parametrize("rest", [bytes, to_fp16])
def test_it_is_symmetric_and_agrees_with_fp32(source, calibration, frames, coco_weights, tmp_path, rest):
    (tmp_path / "int8.onnx").write_bytes(graph := to_int8(rest(source.graph), calibration))
    assert len(graph) < 0.3 * len(source.graph)
    zeros = [
        tensor for tensor in onnx.load_from_string(graph).graph.initializer if tensor.name.endswith("_zero")
    ]
    assert len(zeros) > 100 and not any(numpy_helper.to_array(zero).any() for zero in zeros)
    sides = (Detector(coco_weights, precision="fp32"), Detector(tmp_path / "int8.onnx", engine="onnxruntime"))
    answers = ([Prediction(side.raw(frame), side(frame)) for frame in frames] for side in sides)
    assert compare(*answers, OutputLayout.RAW, "int8").verdict == "agrees"


def test_the_check_rejects_quantised_box_decoding(source, calibration, frames):
    graph = to_int8(source.graph, calibration)
    assert check_export(graph, source, frames, "int8").verdict == "agrees"
    # As a quantiser does when left to itself: the boxes in pixels and the scores, once they are joined.
    model = onnx.load_from_string(graph)
    output = model.graph.output[0].name
    next(node for node in model.graph.node if output in node.output).output[0] = "decoded"
    model.graph.node.append(onnx.helper.make_node("Identity", ["decoded"], [output]))
    ranges = {"decoded": measure_ranges(onnx.load_from_string(source.graph), [output], calibration)[output]}
    quantise(model, ranges, [len(model.graph.node) - 1])
    with pytest.raises(InputError, match="quantises boxes and scores in the same steps"):
        check_export(model.SerializeToString(), source, frames, "int8")


def test_one_odd_frame_does_not_set_the_range(toy_model):
    frames = [np.full((128, 128, 3), level, np.uint8) for level in (51, 51, 51, 255)]
    assert measure_ranges(onnx.load(toy_model), ["means"], frames)["means"] == pytest.approx((0.4, 0.4), 1e-3)


def test_the_command_needs_no_gpu(cli, coco_weights, video, tmp_path):
    result = cli("export", coco_weights, "--precision", "int8", "--source", video, "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["verdict"] == "agrees"
    written = inspect_model(tmp_path / "yolov8n-coco-int8.onnx")
    assert (written.precision, written.shape, written.names[0]) == ("int8", SHAPE, "person")
