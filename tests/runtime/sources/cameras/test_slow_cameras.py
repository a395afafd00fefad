"""A camera that sends a frame every few seconds is not dropped, and a normal one's outage is noticed."""

import shutil

import numpy as np
import pytest
import toys
from camera_rig import Mjpeg, Publisher, Server, http_server
from toys import index_shown, numbered_scenes

import boxtrail
from boxtrail.runtime.sources.cameras import connection
from boxtrail.runtime.sources.cameras.frame_pace import FramePace


def paced(arrivals, timestamps=None, pace=None):
    pace = pace or FramePace(10)
    for index, arrival in enumerate(arrivals):
        pace.add(timestamps and timestamps[index], arrival)
    return pace


@pytest.mark.parametrize(
    ("arrivals", "timestamps", "silence"),
    [
        ([], None, 10),
        ([0], None, 10),
        ([0, 5], None, 12.5),
        ([0, 0.04, 0.08, 0.12], None, 0.1),
        ([0, 5, 10, 15], None, 12.5),
        ([0, 0, 0, 0], [0, 5, 10, 15], 12.5),
        ([0, 0.04, 0.08, 0.12], [0, 0.04, 9000, 0], 0.1),
        ([0, *np.arange(3, 4, 0.04)], None, 0.1),
    ],
)
def test_the_silence_that_is_an_outage(arrivals, timestamps, silence):
    assert paced(arrivals, timestamps).longest_silence == pytest.approx(silence)


def test_only_a_camera_that_falls_silent_early_gets_longer_next_time():
    assert paced([0]).for_next_connection(10).timeout == 20
    assert paced([0]).for_next_connection(1).timeout == 10
    assert paced([]).for_next_connection(10).timeout == 10
    assert paced([0, 0.04, 0.08, 0.12]).for_next_connection(11).timeout == 10
    assert paced([0, 8, 16, 24]).for_next_connection(50).timeout == 20


@pytest.fixture
def five_times_as_fast(monkeypatch):
    """So that 1 FPS stands for 0.2 FPS."""
    for name in ("STALL", "OPEN_TIMEOUT", "_KEYFRAME_WAIT", "_LONGEST_LAG"):
        monkeypatch.setattr(connection, name, getattr(connection, name) / 5)


@pytest.mark.usefixtures("five_times_as_fast")
def test_slow_mjpeg(toy_model, caplog):
    with http_server(type("Slow", (Mjpeg,), {"gap": 1.0})) as url:
        run = boxtrail.track(url, toy_model, max_frames=4)
        assert set(np.diff([index_shown(result.image) for result in run])) == {1}
    assert (run.summary().reconnects, caplog.text) == (0, "")


@pytest.mark.usefixtures("five_times_as_fast")
def test_slow_rtsp_and_rtmp(toy_model, tmp_path, caplog, unavailable):
    if not shutil.which("mediamtx"):
        unavailable("needs mediamtx on PATH; conda-forge has it")
    clip = toys.write_video(tmp_path / "a.mp4", numbered_scenes(30), options={"g": "2", "bf": "0"})
    with Server(tmp_path) as server, Publisher(server.url(), clip, frame_rate=1):
        run = boxtrail.track({name: server.url(name) for name in ("rtsp", "rtmp")}, toy_model, max_frames=4)
        assert len(list(run)) == 8
    assert (run.summary().reconnects, caplog.text) == (0, "")
