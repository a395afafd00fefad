"""Real exports, made by Ultralytics with its own options."""

from functools import partial

import checkpoints
import cv2
import onnx
import pytest

from boxtrail import Detector, InputError, vendors
from boxtrail.boxes import iou_matrix
from boxtrail.export.isolation import run_isolated
from boxtrail.runtime.models.inspection import inspect_model


@pytest.fixture(scope="module")
def photo():
    return cv2.imread(str(vendors.folder("ultralytics") / "assets" / "bus.jpg"))


@pytest.fixture(scope="module")
def exports(coco_weights, photo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    return folder, run_isolated(
        partial(checkpoints.export_as_users_do, coco_weights, photo, folder), "export"
    )


def without_metadata(path):
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path.with_name("bare.onnx"))
    return path.with_name("bare.onnx")


@pytest.mark.parametrize(
    ("name", "engine"),
    [(name, engine) for name in checkpoints.USER_EXPORTS for engine in ("openvino", "onnxruntime")]
    + [(name, "torch") for name in checkpoints.USER_EXPORTS if "nms" not in name],
)
def test_finds_what_ultralytics_finds(exports, photo, name, engine):
    folder, predictions = exports
    precision = "fp32" if engine == "openvino" else "auto"
    # Ultralytics lists a box of an NMS-free head under each of its classes.
    detector = Detector(folder / f"{name}.onnx", engine=engine, precision=precision)
    found = (detector.with_every_class() if name == "26-nms-free" else detector)(photo)
    expected = predictions[name]
    expected = expected[(expected[:, 4] > 0.3) & (expected[:, 2:4] > expected[:, :2]).all(axis=1)]
    matches = (
        (iou_matrix(expected[:, :4].copy(), found.xyxy) > 0.98)
        & (abs(expected[:, 4:5] - found.scores) < 0.01)
        & (expected[:, 5:6] == found.classes)
    )
    assert len(expected) >= 3 and matches.any(axis=1).all()
    assert (found.scores > 0.31).sum() <= len(expected)


@pytest.mark.parametrize("name", checkpoints.USER_EXPORTS)
def test_the_layout_needs_no_metadata(exports, name):
    path = exports[0] / f"{name}.onnx"
    bare = inspect_model(without_metadata(path))
    assert bare.layout is inspect_model(path).layout
    assert bare.names[79] == "79" and len(bare.names) >= 80


@pytest.mark.parametrize("has_metadata", [True, False])
@pytest.mark.parametrize(
    ("task", "kind"), [("seg", "segmentation"), ("pose", "pose"), ("cls", "classification"), ("obb", "OBB")]
)
def test_other_tasks_are_refused_by_name(exports, task, kind, has_metadata):
    path = exports[0] / f"{task}.onnx"
    with pytest.raises(InputError, match=f" is an? .*{kind}"):
        Detector(path if has_metadata else without_metadata(path))
