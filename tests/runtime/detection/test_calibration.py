import gc
import itertools
import logging
import os
import shutil
from contextlib import closing

import numpy as np
import onnx
import pytest
import toys
from onnx import helper, numpy_helper
from toys import BLUE, RED, scene

from boxtrail import BoxtrailError, Detector, InputError, track, track_archive
from boxtrail.boxes import iou_matrix
from boxtrail.export import int8_cpu
from boxtrail.export.half import to_fp16
from boxtrail.formats.tables import read_boxes
from boxtrail.runtime.detection import calibration
from boxtrail.runtime.detection.detector import infer, letterboxed
from boxtrail.runtime.detection.engine_check import predict
from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.runtime.models.loading import resolve_model
from boxtrail.runtime.sources import open_source
from boxtrail.runtime.sources.files.samples import sample_pictures

BLACK, BUSY = np.zeros_like(scene()), scene((1, 1, RED), (3, 2, BLUE))


@pytest.fixture
def model(tmp_path, toy_model):
    """The toy, with two inner convolutions that pass the colours on, and logits as a real head has."""
    toy = onnx.load(toy_model)
    graph, same = toy.graph, np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1)
    gains = 24 * numpy_helper.to_array(graph.initializer.pop(1))
    for name, values in {"same": same, "also": same, "mix": gains, "three": [0] * 3, "two": [-8] * 2}.items():
        graph.initializer.append(numpy_helper.from_array(np.float32(values), name))
    graph.node[2].op_type = "Sigmoid"
    graph.node[1].input[:] = ["second", "mix", "two"]
    graph.node.insert(1, helper.make_node("Conv", ["first", "also", "three"], ["second"]))
    graph.node.insert(1, helper.make_node("Conv", ["means", "same", "three"], ["first"]))
    onnx.save(toy, tmp_path / "deep.onnx")
    return tmp_path / "deep.onnx"


@pytest.fixture
def calibrations(monkeypatch, tmp_path):
    """The frames of each one, with an empty cache."""
    monkeypatch.setenv("BOXTRAIL_CACHE", str(tmp_path / "cache"))
    seen, real = [], calibration._quantised
    monkeypatch.setattr(calibration, "_quantised", lambda *given: seen.append(given[1]) or real(*given))
    return seen


def scores(source, model, **options):
    return [result.detections.scores.tolist() for result in track(source, model, precision="int8", **options)]


def test_a_file_is_calibrated_once_for_each_content_and_crop(model, calibrations, tmp_path):
    video = toys.write_video(tmp_path / "a.mp4", [BUSY] * 3)
    assert scores(video, model) == scores(video, model, conf=0.2)
    assert len(calibrations) == 1
    scores(video, model, crop="0,0,64,64")
    scores(toys.write_video(video, [BUSY // 2] * 3), model)
    assert len(calibrations) == 3


def test_each_of_several_sources_has_its_own_calibration(model, calibrations):
    with track({"day": [BUSY], "dusk": [BUSY // 2]}, model, precision="int8") as run:
        assert [len(result.detections) for result in run] == [2, 2]
    assert run.summary().precision == "int8"
    assert [frames[0].max() for frames in calibrations] == [255, 127]


def test_an_archive_gives_each_video_what_it_gets_alone_and_keeps_no_calibration(
    model, calibrations, tmp_path
):
    videos = [toys.write_video(tmp_path / f"{divisor}.mp4", [BUSY // divisor] * 2) for divisor in (1, 2, 3)]
    recordings, engines = tmp_path / "{source}.jsonl", []
    options = {"model": model, "precision": "int8", "save_detections": recordings}
    for _ in track_archive(videos, tmp_path / "{source}.csv", **options):
        gc.collect()
        engines.append(sum(type(each) is calibration.Int8Engine for each in gc.get_objects()))
    assert len(calibrations) == 3 and engines[-1] <= engines[0]
    shutil.rmtree(tmp_path / "cache/int8")
    alone = np.concatenate(scores(videos[1], model))
    np.testing.assert_array_equal(np.float32(read_boxes(tmp_path / "2.jsonl").scores), alone)


def test_an_iterator_that_starts_black_loses_no_frame_and_no_object(model, calibrations):
    found = scores(iter([BLACK, BUSY, BUSY]), model)
    assert found[0] == []
    np.testing.assert_allclose(found[1:], np.ones((2, 2)), atol=0.05)


def test_a_detector_calibrates_on_its_first_image_or_on_those_given(model, calibrations):
    detector = Detector(model, precision="int8")
    assert [len(detector(image)) for image in (BLACK, BUSY)] == [0, 2]
    detector.calibrate(itertools.cycle([BUSY, BUSY[:50]]))
    assert len(detector(BUSY)) == 2
    assert [len(frames) for frames in calibrations] == [1 + calibration._PATTERNS, 64]
    with pytest.raises(InputError, match="no images"):
        detector.calibrate([])


@pytest.mark.parametrize("image", [BUSY, BLACK], ids=["busy", "empty"])
def test_a_graph_that_disagrees_is_refused_and_not_kept(model, calibrations, monkeypatch, image, tmp_path):
    real = int8_cpu.measure_extremes
    monkeypatch.setattr(int8_cpu, "measure_extremes", lambda *given: real(*given) * 1e4)
    with pytest.raises(BoxtrailError, match="in int8 disagrees with fp32 for the frames"):
        scores([image], model)
    assert not list(tmp_path.glob("cache/int8/*"))


def test_the_cache_is_bounded_and_survives_damage(model, calibrations, monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(calibration, "_MAX_CACHED", 2)
    expected = scores([BUSY], model)
    (entry,) = tmp_path.glob("cache/int8/*")
    entry.write_bytes(entry.read_bytes()[:-9])
    with caplog.at_level(logging.INFO):
        assert scores([BUSY], model) == expected
    assert "calibrating" in caplog.text
    os.utime(entry, (0, 0))
    for divisor in (2, 3):
        scores([BUSY // divisor], model)
    assert len(list(entry.parent.iterdir())) == 2
    assert not entry.exists()


def test_samples_come_from_all_over_a_source_which_still_gives_every_frame(tmp_path):
    images = list(toys.numbered_scenes(250))
    for given in (images, toys.write_video(tmp_path / "long.mp4", images)):
        with closing(open_source(given)) as source:
            shown = [toys.index_shown(each.bgr(each.shape)) for each in sample_pictures(source)]
            assert (len(shown), min(shown)) == (16, 0)
            assert max(shown) > 200
            assert len(list(source.frames())) == 250


@pytest.mark.parametrize("is_half", [False, True])
def test_a_real_model_calibrated_at_night_works_by_day(coco_weights, data, tmp_path, is_half):
    path = resolve_model(coco_weights)
    if is_half:
        (tmp_path / "half.onnx").write_bytes(to_fp16(path.read_bytes()))
        path = tmp_path / "half.onnx"
    with closing(open_source(data / "clips/TUD-Stadtmitte/video.mp4")) as source:
        day = source.first.bgr(source.shape)
    detector = Detector(path, precision="int8")
    detector.calibrate([day // 32])
    expected, found = Detector(path, precision="fp32")(day), detector(day)
    expected = expected[expected.scores > 0.4]
    overlaps = iou_matrix(expected.xyxy, found.xyxy)
    assert len(expected) >= 4
    assert overlaps.max(axis=1).min() > 0.9
    np.testing.assert_allclose(found.scores[overlaps.argmax(axis=1)], expected.scores, atol=0.1)

    letterbox = detector.letterbox(day.shape[:2])
    (session,) = detector.open_sessions(letterbox.input_shape, 1)
    assert infer(session, ArrayPicture(day), letterbox)["output0"].shape[1] < 200  # the head is still sparse
    layers = session._trunk._request.get_compiled_model().get_runtime_model().get_ops()
    facts = [{name: value.astype(str) for name, value in layer.get_rt_info().items()} for layer in layers]
    kinds = [fact["runtimePrecision"] for fact in facts if fact["layerType"] in ("Convolution", "Concat")]
    assert len(kinds) - kinds.count("u8") == 3 + calibration._sums_overflow()  # 3 class branches end so


def test_scores_stay_near_fp32_on_this_cpu(coco_weights, data):
    """Sums that overflow, as the first layer's do without VNNI, move them twice as far as is allowed here."""
    with closing(open_source(data / "clips/PETS09-S2L1/video.mp4")) as source:
        pictures = [frame.picture for frame in itertools.islice(source.frames(), 0, 48, 4)]
    detector = Detector(coco_weights, precision="fp32")
    frames = [letterboxed(picture, detector.letterbox(source.shape)) for picture in pictures]
    exact, rounded = (
        np.array([prediction.raw[4:].max(axis=0) for prediction in predict(engine, frames)])
        for engine in (detector.engine, calibration.calibrated_engine(detector.engine.model, frames, "PETS"))
    )
    assert np.abs(exact - rounded)[exact > 0.1].mean() < 0.04
