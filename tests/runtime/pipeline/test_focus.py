"""`--focus auto` through the real pipeline."""

import json
import threading
import time
from queue import SimpleQueue

import cv2
import numpy as np
import onnx
import pytest
import toys
from recording import Recorder
from toys import BLUE, RED, scene

import boxtrail
from boxtrail.formats.tables import FocusNote, read_boxes
from boxtrail.runtime.detection.detector import Detector
from boxtrail.runtime.engines import base
from boxtrail.runtime.focus.effort import Effort
from boxtrail.runtime.focus.planner import Planner
from boxtrail.runtime.sources import Frame
from boxtrail.runtime.sources.arrays import ArraySource
from boxtrail.scenes import BUNDLED_MODEL
from boxtrail.scenes.clips import generate_clip

EMPTY, ONE = scene(), scene((1, 1, RED))
CELL_BOX = [32, 32, 64, 64]


@pytest.fixture(scope="module")
def shoes(tmp_path_factory):
    """Large enough to be magnified, with a camera that pans."""
    frames = (cv2.resize(frame.image, (640, 640)) for frame in generate_clip(1004, 30))
    images = (image[140:500, 3 * index : 3 * index + 512].copy() for index, image in enumerate(frames))
    return toys.write_video(tmp_path_factory.mktemp("shoes") / "shoes.mp4", images)


def rows(results):
    return [
        (r.frame, r.tracks.ids.tolist(), r.tracks.xyxy.tolist(), r.tracks.carried.tolist()) for r in results
    ]


def frames_with_tracks(results):
    return [result.frame for result in results if len(result.tracks)]


@pytest.mark.parametrize("tracker", ["trail", "bytetrack", "botsort"])
@pytest.mark.parametrize("first", range(21, 25))
def test_an_object_that_shows_for_four_frames_is_tracked(toy_model, first, tracker):
    results = list(
        boxtrail.track([EMPTY] * (first - 1) + [ONE] * 4 + [EMPTY] * 9, toy_model, tracker=tracker)
    )
    assert {first + 1, first + 2, first + 3} <= set(frames_with_tracks(results)) <= {*range(first, first + 7)}
    assert all(result.tracks.carried.all() for result in results[first + 3 :])


@pytest.mark.parametrize("stay", range(100, 104))
def test_a_still_object_keeps_its_track_without_looks_and_loses_it_when_it_goes(toy_model, stay):
    run = boxtrail.track(
        [ONE] * stay + [EMPTY] * 20, toy_model, zones="0,0,128,0,128,128,0,128", min_duration=2
    )
    results = list(run)
    assert frames_with_tracks(results) == [*range(1, stay + 1)]
    for result in results[:stay]:
        assert (result.tracks.ids.tolist(), result.tracks.carried.tolist()) == ([1], [result.skipped])
        assert result.tracks.xyxy[0] == pytest.approx(CELL_BOX, abs=0.01)
    assert run.summary().looked_share < 0.07
    assert run.summary().counts["zone1"]["mean_dwell"] == pytest.approx(stay / 30, abs=0.15)


def test_a_repeated_frame_needs_no_look(toy_model, monkeypatch):
    run, decode, calls = boxtrail.track([ONE] * 100, toy_model), Detector.decode, []
    monkeypatch.setattr(Detector, "decode", lambda *given: calls.append(1) or decode(*given))
    assert len(frames_with_tracks(run)) == 100
    summary = run.summary()
    assert len(calls) == 2  # the first frame, and one more in case that was a miss
    assert (summary.focus, summary.looked_share, summary.pixel_share) == ("auto", 0.02, 0.02)


@pytest.mark.parametrize("options", [{"focus": "off"}, {"detect_every": 1}])
def test_focus_off_or_a_given_detect_every_looks_at_every_frame(toy_model, options):
    run = boxtrail.track([ONE] * 9, toy_model, **options)
    assert [len(result.detections) for result in run] == [1] * 9
    assert (run.summary().focus, run.summary().looked_share, run.summary().pixel_share) == ("off", 1, 1)


def test_results_depend_neither_on_timing_nor_on_the_workers_nor_on_other_sources(shoes, monkeypatch):
    expected = rows(boxtrail.track(shoes, BUNDLED_MODEL))
    assert expected[-1][1]
    random, decode = np.random.default_rng(0), Detector.decode
    monkeypatch.setattr(Detector, "decode", lambda *given: time.sleep(random.random() / 50) or decode(*given))
    together = list(boxtrail.track({"a": shoes, "b": shoes}, BUNDLED_MODEL))
    assert rows(result for result in together if result.source == "b") == expected
    monkeypatch.setattr(base, "_MAX_WORKERS", 1)
    monkeypatch.setattr("boxtrail.runtime.detection.detector.usable_cores", lambda: 1)
    run = boxtrail.track(shoes, BUNDLED_MODEL)
    assert rows(next(iter(run)) for _ in expected) == expected  # each `iter` pauses the run, too


@pytest.mark.parametrize(
    ("options", "is_generator"),
    [({}, False), ({"crop": "10,4,490,350", "conf": 0.3, "max_detections": 2}, False), ({}, True)],
)
def test_a_recording_replays_exactly_with_no_option_repeated(shoes, tmp_path, options, is_generator):
    images = [result.image for result in boxtrail.track(shoes, BUNDLED_MODEL, detect_every=30)]
    source = images if is_generator else shoes
    run = boxtrail.track(iter(images) if is_generator else shoes, BUNDLED_MODEL, **options)
    paths = [tmp_path / f"saved{suffix}" for suffix in (".csv", ".jsonl", ".txt")]
    for path in paths:
        results = Recorder([], save_detections=path).record(run)
    results = list(results)
    assert len(frames_with_tracks(results)) > 10
    assert any(result.skipped for result in results)
    assert max(len(result.detections) for result in results) <= options.get("max_detections", 99)
    for path in paths:
        area = (10, 4, 500, 354) if options else (0, 0, 512, 360)
        assert read_boxes(path).focus == FocusNote(area, not is_generator)
        replay = boxtrail.track(source, detections=path)
        assert rows(replay) == rows(results)
        assert (replay.summary().focus, replay.summary().looked_share) == ("auto", None)


def test_a_recording_from_a_later_kind_of_focus_is_refused(tmp_path):
    (path := tmp_path / "saved.txt").write_text("1,-21,0,0,128,128,0,-2,-1,-1\n")
    with pytest.raises(boxtrail.InputError, match=r"line 1.*kind of focus"):
        boxtrail.track([ONE], detections=path)


def test_a_generator_may_wait_for_each_result_before_its_next_frame(toy_model):
    answered = SimpleQueue()

    def frames():
        for index in range(30):
            yield scene((1, 1, RED), *[(3, 3, BLUE)] * (index >= 15))
            answered.get(timeout=60)

    counts = []
    for result in boxtrail.track(frames(), toy_model):
        counts.append(len(result.tracks))
        answered.put(True)
    assert counts[:15] + counts[16:] == [1] * 15 + [2] * 14


def test_a_model_that_finds_objects_in_padding_gets_whole_frames(toy_model, tmp_path):
    model = onnx.load(toy_model)
    (mix,) = (tensor for tensor in model.graph.initializer if tensor.name == "mix")
    mix.CopyFrom(onnx.numpy_helper.from_array(np.float32([[0, 1, 0], [0, 0, 0]]).reshape(2, 3, 1, 1), "mix"))
    onnx.save(model, tmp_path / "grey.onnx")
    run = boxtrail.track([EMPTY] * 9, tmp_path / "grey.onnx")
    assert [len(result.detections) for result in run] == [16] * 9
    assert run.summary().focus == "off"


def test_a_moving_object_leaves_no_box_behind_when_it_goes(toy_video, tmp_path):
    rows = [f"{frame},-1,{2 * frame},20,30,30,0.9,0,-1,-1" for frame in range(1, 18, 4)]
    rows += [f"{frame},-1,0,0,0,0,0,-2,-1,-1" for frame in range(1, 51) if frame % 4 != 1]
    (path := tmp_path / "saved.txt").write_text("\n".join(["1,-11,0,0,128,128,0,-2,-1,-1", *rows]))
    assert frames_with_tracks(boxtrail.track(toy_video, detections=path)) == [*range(1, 18)]


def test_ignored_boxes_start_no_track(toy_model):
    frames = [scene((1, 1, RED), (3, 2, BLUE))] * 12
    results = boxtrail.track(frames, toy_model, ignore="0,0,80,0,80,80,0,80")
    assert [result.tracks.classes.tolist() for result in results] == [[1]] * 12


def test_frames_of_other_sizes_give_boxes_in_the_first_frames_pixels(toy_model):
    wide = np.ascontiguousarray(scene((1, 1, RED))[32:96])  # the cell is in its upper half
    results = list(boxtrail.track([ONE] * 6 + [cv2.resize(ONE, (256, 256))] * 6 + [wide] * 6, toy_model))
    (larger, *_) = (result for result in results[6:12] if not result.skipped)  # later ones near the next box
    assert larger.tracks.xyxy[0] == pytest.approx(CELL_BOX, abs=0.01)
    assert [result.detections.xyxy.tolist() for result in results[12:]] == [[[32, 0, 64, 64]]] * 6


class Camera(ArraySource):
    """A live source whose picture keeps changing. `pace` is called after each frame."""

    is_live = True

    def __init__(self, count, pace):
        super().__init__(toys.numbered_scenes(count), 25)
        self._pace = pace

    def frames(self, start=0.0):
        for frame in super().frames():
            yield Frame(frame.number, frame.time, frame.picture, clock=1.8e9 + frame.time, stale_at=0)
            self._pace(frame.number)


def test_a_cameras_frames_that_need_no_look_push_no_others_out(toy_model, monkeypatch):
    is_read, is_asked = threading.Event(), threading.Event()
    run = boxtrail.track(
        Camera(7, lambda number: is_read.set() if number == 7 else is_asked.wait(60)), toy_model
    )
    decode = Detector.decode
    monkeypatch.setattr(
        Detector, "decode", lambda *given: is_asked.set() or (is_read.wait(60) and decode(*given))
    )
    assert [(result.frame, len(result.tracks)) for result in run] == [(number, 2) for number in range(1, 8)]


def test_a_camera_whose_frames_are_late_is_looked_at_less_often(toy_model, monkeypatch):
    answered, plan, efforts = SimpleQueue(), Planner.plan, []
    run = boxtrail.track(
        Camera(80, lambda number: answered.get(timeout=60)), toy_model
    )  # stale from the start
    monkeypatch.setattr(Planner, "plan", lambda *given: efforts.append(given[0].effort) or plan(*given))
    results = [answered.put(True) or result for result in run]
    assert (efforts[0], efforts[-1]) == (1, 0.25)
    assert sum(not result.skipped for result in results[32:]) == 3
    assert frames_with_tracks(results) == [*range(1, 81)]


@pytest.mark.parametrize(("on_gpu", "usual"), [(False, 1), (True, 2)])
def test_effort_recovers_when_frames_are_on_time_again(on_gpu, usual):
    effort = Effort(on_gpu)
    levels = [effort.adjusted(frame / 25, 0.5 if 25 <= frame < 50 else 0.01) for frame in range(225)]
    assert (levels[24], levels[49], levels[-1]) == (usual, 0.25, usual)


def test_the_summary_and_eval_say_which_ran(cli, toy_video, toy_model):
    done = cli("track", toy_video, "--model", toy_model, "--json")
    summary = json.loads(done.stdout)
    assert summary["focus"] == "auto"
    assert 0 < summary["looked_share"] < 1
    assert f"Focus looked at {summary['looked_share']:.0%} of the frames" in done.stderr
    done = cli("eval", "--source", toy_video, "--model", toy_model, "--focus=off", "--focus=auto", "--json")
    assert [(row["focus"], round(row["hota"])) for row in json.loads(done.stdout)["rows"]] == [
        ("off", 100),
        ("auto", 100),
    ]
