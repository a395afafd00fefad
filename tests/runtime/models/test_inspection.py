import numpy as np
import onnx
import pytest
from planted import ANCHORS, SIDE, planted_model, raw_output

from boxtrail import Detector, InputError
from boxtrail.runtime.models.inspection import inspect_model

IMAGE = np.zeros((SIDE, SIDE, 3), np.uint8)
DYNAMIC = ("batch", 3, "height", "width")


def objectness_output(classes):
    output = np.zeros((1, 3 * ANCHORS, 5 + classes), np.float32)
    output[0, 7, :5], output[0, 7, -1] = (20, 40, 20, 40, 0.8), 0.9375
    output[0, 9, :5], output[0, 9, -1] = (50, 10, 8, 8, 0.05), 1.0  # a sure class, but no object
    return output


def final_output(classes):
    output = np.zeros((1, 300, 6), np.float32)
    output[0, 0] = 10, 20, 30, 60, 0.75, classes - 1
    output[0, 1] = 10, 20, 30, 60, 0.5, 0  # the same box again
    return output


def assert_finds_the_box(path, classes, **options):
    found = Detector(path, imgsz=SIDE, **options)(IMAGE)
    np.testing.assert_allclose(found.xyxy, [[10, 20, 30, 60]])
    np.testing.assert_allclose(found.scores, [0.75], atol=0.005)
    assert found.classes.tolist() == [classes - 1]


# One class of YOLOv5, two of YOLOv8 and any model with NMS all have a side of 6. With 80, YOLOv8 is square.
@pytest.mark.parametrize("classes", [1, 2, 80])
@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("is_dynamic", [True, False])
@pytest.mark.parametrize("make", [raw_output, objectness_output])
def test_layouts_are_told_apart(tmp_path, make, classes, is_named, is_dynamic):
    output = make(classes)
    metadata = {"names": str({number: f"c{number}" for number in range(classes)})} if is_named else {}
    stated = ["batch", *output.shape[1:]]
    stated[2 if make is raw_output else 1] = "anchors"
    shapes = {"inputs": DYNAMIC, "stated": stated} if is_dynamic else {}
    path = planted_model(tmp_path / "m.onnx", output, metadata=metadata, **shapes)
    assert_finds_the_box(path, classes)
    assert len(inspect_model(path).names) == classes


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("make", [raw_output, objectness_output, final_output])
def test_each_layout_on_each_engine(tmp_path, make, dtype, engine):
    options = {"metadata": {"names": "['a', 'b']"}, "selects": make is final_output}
    assert_finds_the_box(
        planted_model(tmp_path / "m.onnx", make(2).astype(dtype), **options), 2, engine=engine
    )


def test_a_shape_that_is_not_stated_is_worked_out(tmp_path):
    assert_finds_the_box(planted_model(tmp_path / "m.onnx", raw_output(3), stated=("a", "b", "c")), 3)


@pytest.mark.parametrize("text", ["{0: 'cat', 1: 'é'}", "['cat', 'é']", '{"0": "cat", "1": "\\u00e9"}'])
def test_names_as_each_tool_writes_them(tmp_path, text):
    path = planted_model(tmp_path / "m.onnx", raw_output(2), metadata={"names": text})
    assert inspect_model(path).names == {0: "cat", 1: "é"}


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
def test_weights_in_a_file_of_their_own(tmp_path, engine):
    path = planted_model(tmp_path / "m.onnx", raw_output(2))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="m.data")
    assert_finds_the_box(path, 2, engine=engine)
    (tmp_path / "m.data").unlink()
    with pytest.raises(InputError, match=r"keeps its weights in m\.data"):
        inspect_model(path)


@pytest.mark.parametrize(
    ("output", "options", "cause"),
    [
        (raw_output(3), {"metadata": {"names": "['a']"}}, "1 x 7 x 84 for 1 classes"),
        (raw_output(3).transpose(0, 2, 1), {}, "1 x 84 x 7"),
        (raw_output(3), {"metadata": {"names": "print('x')"}}, "class names that cannot be read"),
        (raw_output(3), {"metadata": {"head": "RTDETRDecoder"}}, "RT-DETR"),
        (raw_output(3), {"metadata": {"task": "depth"}}, "a depth model"),
        (raw_output(3), {"inputs": (1, SIDE, SIDE, 3)}, "takes FLOAT, 1x64x64x3"),
        (np.zeros((1, 300, 57), np.float32), {"selects": True}, "a pose model"),
        (np.zeros((100, 7), np.float32), {"selects": True}, "100 x 7"),
    ],
)
def test_what_is_not_understood_is_refused(tmp_path, output, options, cause):
    with pytest.raises(InputError, match=cause):
        inspect_model(planted_model(tmp_path / "m.onnx", output, **options))


@pytest.mark.parametrize("kept", [0, 40, -30])
def test_a_file_that_is_cut_short_is_refused(tmp_path, kept):
    path = planted_model(tmp_path / "m.onnx", raw_output(2))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="not an ONNX model, or it is cut short"):
        inspect_model(path)
