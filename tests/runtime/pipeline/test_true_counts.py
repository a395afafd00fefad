"""No count is lost, misplaced or invented."""

import json
import time

import numpy as np
import pytest
import toys
from prometheus_client import generate_latest
from recording import Recorder

import boxtrail
from boxtrail.formats.tables import read_boxes
from boxtrail.runtime.pipeline.result import Result
from boxtrail.runtime.sources import Frame
from boxtrail.runtime.sources.arrays import ArraySource
from boxtrail.runtime.web.metrics import registry_of
from boxtrail.runtime.web.monitors import FrameLog, SourceMonitor

LINE, ROOM = "64,0,64,128", "0,0,128,0,128,128,0,128"
BLANK = toys.scene()


def walker(path, places, label="person"):
    """Detections of one box, whose margin is 6 px. A place of None is a frame with no box."""
    rows = [f"{n},{x - 20},20,{x + 20},100,0.9,{label}\n" for n, x in enumerate(places, 1) if x is not None]
    path.write_text("frame,x1,y1,x2,y2,score,class\n" + "".join(rows))
    return path


@pytest.mark.parametrize("realtime", [False, True])
@pytest.mark.parametrize("bounds", [{}, {"max_frames": 19}, {"duration": 0.19}])
def test_the_last_result_has_the_events_that_the_end_settles(tmp_path, bounds, realtime):
    detections = walker(tmp_path / "d.csv", range(48, 68))
    options = {"lines": LINE, "zones": ROOM, "realtime": realtime, "frame_rate": 100, **bounds}
    run = boxtrail.track([BLANK] * 20, detections=detections, **options)
    *earlier, last = run
    assert len(earlier) + 1 == run.summary().frames
    assert not any(result.events for result in earlier)
    assert [(event.direction, event.source) for event in last.events] == [("right", "frames")]
    assert last.counts == run.summary().counts


def test_an_iterable_whose_end_settles_an_event_gets_one_more_result(tmp_path):
    detections = walker(tmp_path / "d.csv", range(48, 68))
    *_, before, last = boxtrail.track(iter([BLANK] * 20), detections=detections, lines=LINE)
    assert (before.frame, len(before.tracks), last.frame, len(last.tracks)) == (20, 1, 20, 0)
    assert [event.direction for event in last.events] == ["right"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "txt"])
def test_a_box_that_is_carried_over_the_line_does_not_cross_it(tmp_path, suffix):
    detections = walker(tmp_path / "d.csv", [*np.linspace(-20, 54, 51), *[None] * 29])
    run = boxtrail.track([BLANK] * 80, detections=detections, detect_every=10, lines=LINE, zones=ROOM)
    results = list(Recorder([tmp_path / f"t.{suffix}"]).record(run))
    assert max(result.tracks.xyxy[:, ::2].mean() for result in results if len(result.tracks)) > 64
    assert results[59].counts["zone1"]["occupancy"] == 1
    assert run.summary().counts["line1"] == {"left": 0, "right": 0}
    assert boxtrail.count(tmp_path / f"t.{suffix}", LINE).counts["line1"] == {"left": 0, "right": 0}


def test_carried_boxes_keep_a_track_in_its_zone_between_rare_detections(tmp_path):
    detections = walker(tmp_path / "d.csv", [60] * 91)
    run = boxtrail.track([BLANK] * 91, detections=detections, detect_every=30, zones=ROOM, frame_rate=25)
    assert {result.counts["zone1"]["occupancy"] for result in run} == {1}
    assert run.summary().counts["zone1"]["visits"] == 1


@pytest.mark.parametrize(("empty_frames", "inside"), [(0, 1), (5, 1), (60, 0)])
def test_a_csv_file_knows_how_long_the_room_was_empty_at_the_end(cli, tmp_path, empty_frames, inside):
    detections = walker(tmp_path / "d.csv", [60] * 20, label="x,-1,-1".join('""'))
    run = boxtrail.track([BLANK] * (20 + empty_frames), detections=detections, zones=ROOM)
    list(Recorder([tmp_path / "t.csv"]).record(run))
    counted = json.loads(cli("count", "t.csv", "--zone", ROOM, "--json").stdout)
    assert (counted["frames"], counted["counts"]["zone1"]["occupancy"]) == (20 + empty_frames, inside)
    assert counted["counts"] == run.summary().counts
    assert read_boxes(tmp_path / "t.csv").names == {0: "x,-1,-1"}


def test_a_line_of_another_source_is_an_error_with_one_source_too(toy_video, toy_model):
    with pytest.raises(boxtrail.InputError, match="'yard:gate' names no source; the sources are door"):
        boxtrail.track(f"door={toy_video}", toy_model, lines=f"yard:gate={LINE}")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "txt"])
@pytest.mark.parametrize("every", [1, 3])
def test_a_recording_tells_a_skipped_frame_from_an_empty_one(tmp_path, toy_model, every, suffix):
    frames = [toys.scene((1, 1, toys.RED)), BLANK, BLANK] * 7

    def rows(results):
        return [(r.skipped, r.tracks.ids.tolist(), r.tracks.carried.tolist()) for r in results]

    outputs = Recorder([tmp_path / "t.csv"], tmp_path / f"d.{suffix}")
    recorded = rows(outputs.record(boxtrail.track(frames, toy_model, detect_every=every)))
    assert [skipped for skipped, *_ in recorded[:3]] == [False, every > 1, every > 1]
    for options in ({}, {"detect_every": every}):
        assert rows(boxtrail.track(frames, detections=tmp_path / f"d.{suffix}", **options)) == recorded


def test_max_detections_reaches_the_detector(cli, toy_video, toy_model):
    done = cli("track", toy_video, "--model", toy_model, "--max-detections=1", "--save-detections=-")
    assert {
        len(json.loads(line)["detections"]) for line in done.stdout.splitlines() if "skipped" not in line
    } == {1}


class Dying(ArraySource):
    """A camera that shows one object, and is then down until it is stopped."""

    is_live = True

    def __init__(self):
        super().__init__([toys.scene((1, 1, toys.RED))], 25)

    def frames(self, start=0.0):
        for number in range(1, 11):
            yield Frame(number, number / 25, self.first, clock=time.time(), stale_at=time.perf_counter() + 60)
        self.state = "reconnecting"
        while self.state == "reconnecting":
            time.sleep(0.01)

    def interrupt(self):
        self.state = "ended"


def test_a_dead_camera_empties_its_zones_and_has_its_objects_written(tmp_path, toy_model):
    camera, objects, scraped = Dying(), tmp_path / "objects.jsonl", []
    run = boxtrail.track({"cam": camera}, toy_model, zones=ROOM, focus="off")

    class Page(SourceMonitor):
        def write(self, update):
            super().write(update)
            if isinstance(update, Result) or update.is_down:
                scraped.append(generate_latest(registry_of([self])).decode())
            if objects.exists() and objects.read_text():
                camera.interrupt()
            assert len(scraped) < 400

    outputs = Recorder([tmp_path / "t.csv"], objects=objects, sources={"cam": True})
    list(outputs.record(run, Page("cam", lambda: run.status("cam"), FrameLog())))
    for metrics, number in ((scraped[9], 1), (scraped[-1], 0)):
        assert f'boxtrail_tracks{{source="cam"}} {number}.0' in metrics
        assert f'boxtrail_zone_occupancy{{name="zone1",source="cam"}} {number}.0' in metrics
    assert json.loads(objects.read_text())["frames"] == 10
