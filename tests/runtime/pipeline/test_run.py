import itertools
import threading
import time

import cv2
import numpy as np
import pytest
from recording import Recorder
from toys import BLUE, RED, index_shown, numbered_scenes, scene

import boxtrail
from boxtrail.runtime.detection.detector import Detector
from boxtrail.runtime.pipeline.ordered_pool import OrderedPool
from boxtrail.trackers import camera_motion


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    assert not running_threads()


def running_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("boxtrail")]


def test_results_come_in_order_from_uneven_workers():
    def slow_on_thirds(number):
        time.sleep(0.003 * (number % 3 == 0))
        return -number

    pipeline = OrderedPool(iter(range(60)), [slow_on_thirds] * 3, 5)
    assert list(pipeline) == [-number for number in range(60)]
    pipeline.pause()


def test_a_video_is_tracked(toy_video, toy_model):
    run = boxtrail.track(toy_video, model=toy_model)
    results = list(run)
    assert [(result.frame, index_shown(result.image)) for result in results] == [
        (i + 1, i) for i in range(50)
    ]
    last = results[-1]
    assert last.time == pytest.approx(49 / 25)
    assert sorted(last.tracks.ids) == [1, 2]
    np.testing.assert_allclose(last.tracks.xyxy[last.tracks.classes == 0], [[32, 32, 64, 64]], atol=0.5)
    assert (run.summary().frames, run.summary().tracks_by_class) == (50, {"red": 1, "blue": 1})


def test_two_runs_are_identical(data, coco_weights):
    def rows():
        run = boxtrail.track(data / "clips/MOT16-11/video.mp4", coco_weights, max_frames=40)
        return [(result.tracks.xyxy.tolist(), result.tracks.ids.tolist()) for result in run]

    first = rows()
    assert first[-1][1]
    assert rows() == first


def test_a_producer_may_refill_one_buffer(toy_model):
    def refilled(buffer=scene()):  # noqa: B008
        for image in numbered_scenes(30):
            buffer[:] = image
            yield buffer

    assert [index_shown(result.image) for result in list(boxtrail.track(refilled(), toy_model))] == [
        *range(30)
    ]


def test_leaving_the_loop_stops_the_threads_and_loses_nothing(toy_model):
    counter = itertools.count()
    run = boxtrail.track((scene() for _ in counter), toy_model)
    for result in run:
        assert running_threads()
        if result.frame == 3:
            break
    assert not running_threads()
    assert next(counter) < 25
    assert [result.frame for result in itertools.islice(run, 40)] == [*range(4, 44)]


def test_dropping_a_run_stops_the_threads(toy_video, toy_model):
    run = boxtrail.track(toy_video, toy_model)
    next(run)
    assert running_threads()
    del run


def test_an_error_in_the_source_comes_after_the_results_before_it(toy_model):
    def failing():
        yield from numbered_scenes(5)
        raise OSError("unplugged")

    frames = []
    with pytest.raises(OSError, match="unplugged"):
        frames.extend(result.frame for result in boxtrail.track(failing(), toy_model))
    assert frames == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(("stage", "method"), [(Detector, "decode"), (boxtrail.Tracker, "update")])
def test_an_error_in_a_later_stage_ends_the_run(toy_model, monkeypatch, stage, method):
    run = boxtrail.track(itertools.repeat(scene()), toy_model)
    monkeypatch.setattr(stage, method, lambda *arguments, **options: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        next(run)
    assert list(run) == []


@pytest.mark.parametrize(
    ("bounds", "frames"),
    [
        ({"max_frames": 3}, [1, 2, 3]),
        ({"start": 1, "duration": 0.12}, [26, 27, 28]),
        ({"start": 1.9, "duration": 60, "max_frames": 10}, [49, 50]),
    ],
)
def test_bounds(toy_video, toy_model, bounds, frames):
    assert [result.frame for result in boxtrail.track(toy_video, toy_model, **bounds)] == frames


def test_a_start_after_the_end_is_an_error(toy_video, toy_model):
    with pytest.raises(boxtrail.InputError, match="start 9"):
        list(boxtrail.track(toy_video, toy_model, start=9))


def test_min_score_filters_what_is_reported(toy_model):
    images = [scene((0, 0, RED), (2, 2, (170, 0, 0)))] * 5
    *_, last = boxtrail.track(images, toy_model, min_score=0.9, focus="off")
    assert (len(last.detections), last.tracks.classes.tolist()) == (2, [0])


def test_gaps_are_filled_on_request(toy_model):
    images = [scene((1, 1, RED))] * 5 + [scene()] * 3 + [scene((1, 1, RED))] * 5
    for fill_gaps, in_gap in ((False, 0), (True, 1)):
        run = boxtrail.track(images, toy_model, fill_gaps=fill_gaps, focus="off")
        counts = [len(result.tracks) for result in run]
        assert counts[4:] == [1, *[in_gap] * 3, *[1] * 5]


def test_tracks_are_counted_once_although_old_ids_are_forgotten(toy_model, monkeypatch):
    monkeypatch.setattr("boxtrail.counting.counter.FORGOTTEN_AFTER", 0)
    monkeypatch.setattr("boxtrail.counting.counter._FORGETTING_PERIOD", 0)
    images = [scene((0, 0, RED), (visit % 4, 1 + visit // 4, BLUE)) for visit in range(12) for _ in range(4)]
    run = boxtrail.track(images, toy_model, tracker="bytetrack", frame_rate=4)
    assert len({id_ for result in run for id_ in result.tracks.ids.tolist()}) == 13
    assert run.summary().tracks_by_class == {"blue": 12, "red": 1}


def test_camera_motion_reaches_the_tracker_from_other_threads(toy_model, monkeypatch):
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (256, 400), np.uint8), (0, 0), 2)
    texture = cv2.normalize(texture, None, 0, 255, cv2.NORM_MINMAX)
    run = boxtrail.track(
        [texture[:, 4 * step : 4 * step + 256] for step in range(20)],
        toy_model,
        tracker="botsort",
        focus="off",
    )
    threads, motions = set(), []
    estimate, update = camera_motion.estimate, boxtrail.Tracker.update

    def noting_estimate(*views):
        threads.add(threading.current_thread())
        return estimate(*views)

    def noting_update(*arguments, motion):
        motions.append(motion)
        return update(*arguments, motion=motion)

    monkeypatch.setattr(camera_motion, "estimate", noting_estimate)
    monkeypatch.setattr(boxtrail.Tracker, "update", noting_update)
    assert len(list(run)) == 20
    assert threading.current_thread() not in threads
    assert motions[0] is None
    np.testing.assert_allclose(motions[1:], [[[1, 0, -4], [0, 1, 0]]] * 19, atol=0.3)


def test_an_error_does_not_lose_the_results_held_for_filling_gaps(toy_model):
    def failing():
        yield from numbered_scenes(20)
        raise OSError("unplugged")

    results = []
    with pytest.raises(OSError, match="unplugged"):
        results.extend(boxtrail.track(failing(), toy_model, fill_gaps=True))
    assert len(results) == 20


def test_a_frame_of_another_aspect_is_not_squashed(toy_model):
    square = scene((1, 1, RED))
    _, wide = boxtrail.track([square, square[32:96]], toy_model)
    assert wide.detections.xyxy.tolist() == [[32, 0, 64, 64]]


@pytest.mark.parametrize("suffix", ["csv", "txt"])
@pytest.mark.parametrize("classes", ["red,blue", "thing=red+blue", "blue"])
def test_a_replay_takes_the_classes_of_its_recording(toy_model, tmp_path, classes, suffix):
    def tracked(**options):
        run = boxtrail.track([scene((1, 1, RED))] * 5, toy_model, classes=classes, **options)
        saved = None if options else recording
        results = Recorder([tmp_path / "a.csv"], saved, overwrite=True).record(run)
        return [[result.names[label] for label in result.tracks.classes] for result in results]

    recording = tmp_path / f"detections.{suffix}"
    assert tracked() == tracked(detections=recording)


def test_a_default_name_that_is_taken_during_the_run_gives_way(toy_video, toy_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outputs = Recorder([], sources={"toy": False})
    for _ in outputs.record(boxtrail.track(toy_video, toy_model)):
        (tmp_path / "toy-tracks.csv").write_text("another run's")
    assert [path.name for path in outputs.written] == ["toy-tracks-2.csv"]
