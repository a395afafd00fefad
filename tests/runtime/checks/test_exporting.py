import json
from dataclasses import replace
from functools import partial

import checkpoints
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from boxtrail import BoxtrailError, Detector, InputError, vendors
from boxtrail.export.half import to_fp16
from boxtrail.export.isolation import run_isolated
from boxtrail.export.weights import export_and_predict
from boxtrail.runtime.checks import exporting
from boxtrail.runtime.checks.exporting import check_export, export_checked, sample_frames
from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.runtime.models.inspection import inspect_model


@pytest.fixture(scope="module")
def frames():
    """Two photos, and a frame with nothing in it."""
    return [*sample_frames(vendors.folder("ultralytics") / "assets"), np.full((90, 160, 3), 114, np.uint8)]


@pytest.fixture(scope="module")
def export(coco_weights, frames):
    return run_isolated(partial(export_and_predict, coco_weights, (250, 250), frames, dynamic=True), "export")


def test_a_true_export_agrees(export, frames):
    agreement = check_export(export.graph, export, frames, "fp32")
    assert agreement.verdict == "agrees" and agreement.matched == agreement.detections >= 10
    assert export.shape == (256, 256)


def test_grey_weights_agree_with_ultralytics_and_run_in_int8(frames, tmp_path):
    grey = run_isolated(partial(checkpoints.export_grey, frames[:1], tmp_path), "export")
    agreement = check_export(grey.graph, grey, frames[:1], "fp32")
    assert agreement.verdict == "agrees" and agreement.matched >= 3
    (tmp_path / "grey.onnx").write_bytes(grey.graph)
    assert len(Detector(tmp_path / "grey.onnx", precision="int8")(frames[0]))


def test_two_empty_results_are_unverified(export, frames):
    empty = replace(export, raw_outputs=export.raw_outputs[2:], detections=export.detections[2:])
    assert check_export(export.graph, empty, frames[2:], "fp32").verdict == "unverified"


def test_channels_swapped_by_the_runtime_are_caught(export, frames, monkeypatch):
    monkeypatch.setattr(
        "boxtrail.runtime.detection.detector.ArrayPicture", lambda bgr: ArrayPicture(bgr[..., ::-1].copy())
    )
    assert check_export(export.graph, export, frames, "fp16").verdict == "disagrees"


def test_channels_swapped_in_the_model_are_caught_and_nothing_is_written(
    export, frames, coco_weights, tmp_path, monkeypatch
):
    model = onnx.load_from_string(export.graph)
    (first,) = (weights for weights in model.graph.initializer if weights.dims[1:] == [3, 3, 3])
    first.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(first)[:, ::-1], first.name))
    monkeypatch.setattr(
        exporting, "run_isolated", lambda *_: replace(export, graph=model.SerializeToString())
    )
    out = tmp_path / "best.onnx"
    out.write_text("an earlier export")
    with pytest.raises(BoxtrailError, match="disagrees"):
        export_checked(coco_weights, out, precision="fp16", source=frames, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["an earlier export"]


def test_fp16_is_half_the_size_and_keeps_large_coordinates_exact(export, frames, tmp_path):
    (tmp_path / "full.onnx").write_bytes(export.graph)
    (tmp_path / "half.onnx").write_bytes(half := to_fp16(export.graph))
    assert len(half) < 0.52 * len(export.graph)
    onnx.checker.check_model(half, full_check=True)
    strip = np.hstack([frames[1][::4, ::4]] * 8)  # 2560 wide, where FP16 numbers are 2 apart
    expected = Detector(tmp_path / "full.onnx", imgsz=2560, precision="fp32").raw(strip)
    found = expected[4:].max(axis=0) > 0.25
    assert expected[0, found].max() > 2048
    for options in ({"precision": "fp32"}, {"engine": "onnxruntime"}):
        actual = Detector(tmp_path / "half.onnx", imgsz=2560, **options).raw(strip)
        assert np.abs(actual - expected)[:4, found].max() < 0.5


def test_the_command_writes_a_static_model_with_its_names(cli, coco_weights, data, tmp_path):
    # The export extra does not bring ONNX Runtime.
    (tmp_path / "onnxruntime.py").write_text("raise ImportError")
    source = data / "video" / "square-256.mp4"
    result = cli("export", coco_weights, "--precision", "fp16", "--source", source, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["verdict"], report["frames"]) == ("agrees", 6)
    written = inspect_model(tmp_path / "yolov8n-coco-fp16.onnx")
    assert (written.shape, written.precision, written.names[0]) == ((256, 256), "fp16", "person")


@pytest.mark.parametrize(
    ("model", "out", "options", "cause"),
    [
        ("best.pt", "taken.onnx", {}, "pass overwrite"),
        ("best.pt", "best.pt", {"overwrite": True}, "must end in .onnx"),
        ("taken.onnx", "new.onnx", {}, "already ONNX"),
        ("missing.pt", "new.onnx", {}, "there is no model"),
        ("best.pt", "new.onnx", {"precision": "bf16"}, "fp32, fp16 or int8"),
        ("best.pt", "new.onnx", {"precision": "int8"}, "pass source"),
        ("best.pt", "new.onnx", {"file_format": "tensorrt"}, "must end in .engine"),
        ("best.pt", "new.engine", {"file_format": "tensorrt", "dynamic": True}, "one size"),
        ("best.pt", "new.engine", {"file_format": "tensorrt", "device": "cpu"}, "pass device cuda"),
        ("best.pt", "new.onnx", {"device": "cuda"}, "leave out device"),
        ("best.pt", "new.tflite", {"file_format": "tflite"}, "onnx or tensorrt"),
        ("best.pt", "new.onnx", {"imgsz": "big"}, "imgsz takes"),
    ],
)
def test_mistakes_are_refused_before_any_work(tmp_path, model, out, options, cause):
    for name in ("best.pt", "taken.onnx"):
        (tmp_path / name).write_text("kept")
    with pytest.raises(InputError, match=cause):
        export_checked(tmp_path / model, tmp_path / out, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept", "kept"]
