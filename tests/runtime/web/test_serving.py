"""Pictures, events and metrics, over real HTTP."""

import gc
import itertools
import threading
import time
import weakref
from contextlib import ExitStack

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from watched import (
    ANY_PORT,
    BLUE,
    MARKUP,
    RED,
    ZONE,
    Camera,
    SpiedPicture,
    events,
    request,
    stall,
    view,
    with_counts,
)

from boxtrail.runtime.sinks.drawing import colour_of
from boxtrail.runtime.web import monitors, views
from boxtrail.runtime.web.monitors import RECORDS_KEPT, FrameLog
from boxtrail.runtime.web.viewer import Viewer


@pytest.fixture
def viewer():
    with Viewer(ANY_PORT) as viewer:
        yield viewer


def samples(url):
    families = text_string_to_metric_families(request(url, "/metrics").read().decode())
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


def noise(shape):
    return SpiedPicture(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))


@pytest.mark.parametrize(
    ("shape", "box", "shown"),
    [
        ((1080, 1920), (400, 480), (270, 480)),
        ((360, 640), (2000, 2000), (360, 640)),
        ((128, 64), (2000, 2000), (640, 320)),
        ((1200, 3840), (999999, 999999), (600, 1920)),
    ],
)
def test_a_picture_fits_its_tile_and_has_its_box_in_place(viewer, shape, box, shown):
    Camera(viewer, "door", shape=shape).step()
    picture = view(viewer.url, height=box[0], width=box[1])[1][0].astype(int)
    assert picture.shape[:2] == shown
    row = picture[shown[0] // 2]
    assert np.abs(row[shown[1] // 2] - BLUE).max() < 5
    drawn = np.flatnonzero(row.mean(1) > (np.mean(BLUE) + np.mean(colour_of(7))) / 2) / shown[1]
    assert [drawn.min(), drawn.max()] == pytest.approx([0.25, 0.75], abs=0.01)


def test_only_frames_that_a_viewer_asks_for_are_drawn(viewer):
    door, yard = Camera(viewer, "door"), Camera(viewer, "yard", RED)
    with request(viewer.url, "/events"):
        for _ in range(20):
            door.step()
            yard.step()
        samples(viewer.url)
    assert (door.picture.reads, yard.picture.reads) == (0, 0)

    figures, pictures = view(viewer.url)
    assert list(pictures) == [0, 1]
    yard.step()
    figures, pictures = view(viewer.url, seen=figures["seen"])
    assert list(pictures) == [1]
    assert view(viewer.url, seen=figures["seen"])[1] == {}
    assert list(view(viewer.url, only=0)[1]) == [0]
    assert (door.picture.reads, yard.picture.reads) == (2, 2)


def test_marks_of_an_earlier_server_hide_no_picture(viewer):
    with Viewer(ANY_PORT) as earlier:
        Camera(earlier, "door").step()
        seen = view(earlier.url)[0]["seen"]
    Camera(viewer, "door").step()
    assert list(view(viewer.url, seen=seen)[1]) == [0]


def test_drawing_rests_in_proportion_to_its_cost(viewer, monkeypatch):
    cost = 0.04
    monkeypatch.setattr(views, "thread_time", itertools.count(step=cost).__next__)
    Camera(viewer, "door").step()
    started = time.monotonic()
    for _ in range(3):
        view(viewer.url)
    assert time.monotonic() - started >= 2 * cost / views.CORE_SHARE  # load can only lengthen it


def test_only_the_last_picture_is_kept(viewer):
    camera, kept = Camera(viewer, "door"), weakref.WeakSet()
    for _ in range(50):
        camera.picture = noise((8, 8))
        kept.add(camera.step().picture)
    gc.collect()
    assert list(kept) == [camera.picture]


def test_fps_and_latency_follow_the_last_seconds(viewer, monkeypatch):
    now = 0.0
    monkeypatch.setattr(monitors, "monotonic", lambda: now)
    camera = Camera(viewer, "door")

    def pace():
        (source,) = view(viewer.url, only=9)[0]["sources"]
        return source["fps"], source["latency"]

    assert pace() == (0, None)
    for rate, latency in ((30, 0.1), (0.5, 0.2), (12, 0.004)):
        for _ in range(100):
            now += 1 / rate
            camera.step(latency)
        assert pace() == pytest.approx((rate, latency))
    now += 6
    assert pace()[0] < 7
    camera.state = "reconnecting"
    assert pace() == (0, None)


def test_metrics_give_each_source_under_its_exact_name(viewer):
    door = Camera(viewer, MARKUP, boxes=3)
    Camera(viewer, "caf\udce9")
    for latency in (0.004, 0.012, 0.012, 7):
        door.step(latency, counted=with_counts({MARKUP: {"left": 18, "right": 14}, "hall": ZONE}))
    door.dropped, door.reconnects = 5, 2
    found = samples(viewer.url)
    expected = {
        ("boxtrail_frames_total", MARKUP): 4,
        ("boxtrail_dropped_frames_total", MARKUP): 5,
        ("boxtrail_reconnects_total", MARKUP): 2,
        ("boxtrail_tracks", MARKUP): 3,
        ("boxtrail_crossings_total", "left", MARKUP, MARKUP): 18,
        ("boxtrail_crossings_total", "exits", "hall", MARKUP): 2,
        ("boxtrail_zone_occupancy", "hall", MARKUP): 1,
        ("boxtrail_zone_visits_total", "hall", MARKUP): 4,
        ("boxtrail_zone_mean_dwell_seconds", "hall", MARKUP): 4.2,
        ("boxtrail_source_state", MARKUP, "live"): 1,
        ("boxtrail_source_state", MARKUP, "connecting"): 0,
        ("boxtrail_source_state", "caf\\udce9", "connecting"): 1,
        ("boxtrail_latency_seconds_bucket", "0.01", MARKUP): 1,
        ("boxtrail_latency_seconds_bucket", "0.015", MARKUP): 3,
        ("boxtrail_latency_seconds_count", MARKUP): 4,
        ("boxtrail_latency_seconds_sum", MARKUP): pytest.approx(7.028),
    }
    assert {key: found.get(key) for key in expected} == expected
    assert ("boxtrail_frame_age_seconds", MARKUP) in found


def test_events_hold_every_frame_in_order_until_the_end():
    with Viewer(ANY_PORT) as viewer:
        door, yard = Camera(viewer, MARKUP, label=MARKUP), Camera(viewer, "yard")
        door.step()  # before anyone listens
        both, one = events(request(viewer.url, "/events")), events(request(viewer.url, "/events?source=yard"))
        for _ in range(40):
            door.step(clock=1.8e9)
            yard.step(clock=1.8e9)
        records = [record for _, record in itertools.islice(both, 80)]
        assert [record["frame"] for _, record in itertools.islice(one, 40)] == list(range(1, 41))
        yard.step()
    assert [(record["source"], record["frame"]) for record in records] == [
        pair for frame in range(1, 41) for pair in ((MARKUP, frame + 1), ("yard", frame))
    ]
    box = {"id": 7, "xyxy": [160, 90, 480, 270], "score": 0.5, "class_id": 0, "class": MARKUP}
    assert records[0]["tracks"] == [box]
    assert [(name, record.get("frame")) for name, record in one] == [("message", 41), ("end", None)]


def test_events_of_an_unknown_source_are_refused(viewer):
    Camera(viewer, "door")
    response = request(viewer.url, "/events?source=dor")
    assert (response.status, b"'door'" in response.read()) == (404, True)


def test_a_reader_that_falls_behind_is_told_how_much_it_missed(viewer):
    camera, total = Camera(viewer, "door", label="x" * 4000), 5 * RECORDS_KEPT
    stream = events(request(viewer.url, "/events"))
    for _ in range(total):
        camera.step()
    position = missed = 0
    while position < total:
        name, record = next(stream)
        if name == "skipped":
            position, missed = position + record["frames"], missed + record["frames"]
        else:
            position += 1
            assert record["frame"] == position
    assert missed > 0


def test_the_journal_loses_nothing_between_threads():
    journal = FrameLog()

    def add(source):
        for number in range(500):
            journal.add((source, number))

    threads = [threading.Thread(target=add, args=(source,)) for source in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(journal.read(0, 9999)[1]) == list(itertools.product("abcd", range(500)))


def test_stalled_viewers_hold_up_neither_tracking_nor_others_nor_the_end(caplog):
    threads = set(threading.enumerate())
    with ExitStack() as stalled, Viewer(ANY_PORT) as viewer:
        camera = Camera(viewer, "door", label="x" * 4000)
        camera.picture = noise((720, 1280))
        camera.step()
        stalled.enter_context(stall(viewer.url, "/view", times=200))
        stalled.enter_context(stall(viewer.url, "/events"))
        for _ in range(2 * RECORDS_KEPT):
            camera.step()
        for _ in range(5):
            assert view(viewer.url, width=64)[0]["sources"][0]["frames"] == camera.frames
        assert camera.picture.reads < 5 + 5
    assert set(threading.enumerate()) <= threads
    assert not caplog.records
