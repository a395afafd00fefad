"""The GPU engines on a real GPU. test_double.py also runs TensorRT's share of them without one."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import boxtrail
from boxtrail import Detector, InputError
from boxtrail.cuda import find_gpu
from boxtrail.runtime.checks.exporting import sample_frames
from boxtrail.runtime.detection.agreement import Prediction, compare
from boxtrail.runtime.detection.detector import infer
from boxtrail.runtime.engines import GPU_ENGINES
from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.runtime.models.loading import resolve_model

pytestmark = pytest.mark.gpu
IMGSZ = 160


@pytest.fixture(scope="module", autouse=True)
def gpu():
    try:
        return find_gpu(0)
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def video(data):
    return data / "video" / "square-256.mp4"


@pytest.fixture(scope="module")
def frames(video):
    return sample_frames(video)


@pytest.fixture(params=GPU_ENGINES)
def options(request, coco_weights):
    options = {"model": coco_weights, "engine": request.param, "device": "cuda", "imgsz": IMGSZ}
    try:
        Detector(**options)
    except InputError as missing:
        pytest.skip(str(missing))
    return options


def agreement(detector, weights, frames):
    reference = Detector(weights, precision="fp32", imgsz=IMGSZ)
    answers = (
        [Prediction(side.raw(frame), side(frame)) for frame in frames] for side in (reference, detector)
    )
    return compare(*answers, reference.model.layout, detector.engine.precision)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_it_agrees_with_fp32_on_the_cpu(options, frames, precision):
    detector = Detector(**options, precision=precision)
    found = agreement(detector, options["model"], frames[:2])
    assert found.verdict == "agrees", found
    assert (detector.engine.device, detector.engine.precision) == ("cuda:0", precision)


def test_each_frame_of_a_batch_gets_the_best_of_its_chosen_classes(options, frames):
    detector = Detector(**options, precision="fp32", classes="person,car,truck", conf=0.02)
    letterbox = detector.letterbox(frames[0].shape[:2])
    sessions = detector.open_sessions(letterbox.input_shape, len(frames))
    with ThreadPoolExecutor(len(frames)) as pool:
        outputs = list(pool.map(infer, sessions, map(ArrayPicture, frames), [letterbox] * len(frames)))
    (whole,) = detector.engine.open(letterbox.input_shape, 1, 1)
    for frame, output in zip(frames, outputs, strict=True):
        found = detector.decode(output, letterbox)
        expected = detector.decode(infer(whole, ArrayPicture(frame), letterbox), letterbox)
        assert len(found) and found.classes.tolist() == expected.classes.tolist()
        np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=0.05)


def test_a_file_gives_the_same_tracks_on_every_run(options, video):
    def rows():
        results = boxtrail.track(video, **options, precision="fp32", max_frames=20)
        return [(result.frame, result.tracks.ids.tolist(), result.tracks.xyxy.tolist()) for result in results]

    first = rows()
    assert [row[0] for row in first] == list(range(1, 21)) and first[-1][1]
    assert rows() == first


@pytest.mark.parametrize("options", ["tensorrt"], indirect=True)
@pytest.mark.parametrize(("precision", "suffix"), [("fp16", ".pt"), ("int8", ".onnx")])
def test_an_exported_plan_runs_with_no_options(options, cli, frames, video, tmp_path, precision, suffix):
    weights = options["model"]
    model = weights if suffix == ".pt" else resolve_model(weights)
    settings = ["--precision", precision, "--imgsz", IMGSZ, "--source", video, "--out", "best.engine"]
    result = cli("export", model, "--format", "tensorrt", *settings, "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["verdict"] == "agrees"
    detector = Detector(tmp_path / "best.engine")
    assert (detector.names[0], detector.engine.precision) == ("person", precision)
    assert (detector.model.shape, detector.model.batches) == ((IMGSZ, IMGSZ), range(1, 9))
    assert agreement(detector, weights, frames[:2]).verdict == "agrees"
