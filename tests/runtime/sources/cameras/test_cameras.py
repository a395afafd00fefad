"""Against MediaMTX, and small servers of our own, all on loopback."""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import cv2
import numpy as np
import pytest
import toys
from camera_rig import (
    PASSWORD,
    USER,
    Mjpeg,
    Publisher,
    Quiet,
    Server,
    followed,
    free_ports,
    http_server,
    wait_for_more,
    wait_until,
)
from toys import index_shown, numbered_scenes

import boxtrail
from boxtrail.runtime.sources.cameras import connection

AS_A_CAMERA = {"g": "10", "bf": "0"}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return toys.write_video(
        tmp_path_factory.mktemp("cam") / "a.mp4", numbered_scenes(250), options=AS_A_CAMERA
    )


@pytest.fixture
def server(unavailable, tmp_path_factory):
    if not shutil.which("mediamtx"):
        unavailable("needs mediamtx on PATH; conda-forge has it")
    with Server(tmp_path_factory.mktemp("server"), hls=True) as started:
        yield started


def assert_frames_follow_the_clip(results):
    """Each gap in the pictures is a gap in the numbers, and in time."""
    steps = np.diff([result.frame for result in results])
    assert (np.diff([index_shown(result.image) for result in results]) % 250).tolist() == steps.tolist()
    assert sorted(results[-1].tracks.classes) == [0, 1]
    return steps


def test_rtsp_rtmp_and_hls_beside_a_dead_camera(server, clip, toy_model):
    cameras = {scheme: server.url(scheme) for scheme in server.ports}
    cameras["dead"] = f"rtsp://127.0.0.1:{free_ports(1)[0]}/cam"
    started = time.time()
    with Publisher(server.url(), clip):
        run = boxtrail.track(cameras, toy_model)
        with followed(run) as results:
            wait_until(lambda: all(run.status(name).frames > 30 for name in server.ports))
            assert [run.status(name).state for name in cameras] == ["live"] * 3 + ["connecting"]
    for name in server.ports:
        own = [result for result in results if result.source == name]
        steps = assert_frames_follow_the_clip(own)
        assert np.median(np.diff([result.time for result in own]) / steps) == pytest.approx(0.04, rel=0.05)
        assert (own[0].frame - 1, own[0].time) == (0, 0) or run.status(name).dropped
        assert all(started < result.clock < time.time() + 3 for result in own)


def test_a_server_is_killed_frozen_and_restarted_at_another_size(server, clip, toy_model, tmp_path, caplog):
    larger = (cv2.resize(image, (256, 256)) for image in numbered_scenes(250))
    larger = toys.write_video(tmp_path / "larger.mp4", larger, options=AS_A_CAMERA)
    with Publisher(server.url(), clip) as publisher:
        run = boxtrail.track({"door": server.url()}, toy_model, focus="off")
        with followed(run) as results:
            before = wait_for_more(results)
            server.freeze()
            wait_until(lambda: run.status("door").state == "reconnecting")
            server.thaw()
            thawed = wait_for_more(results)
            server.kill()
            wait_until(lambda: run.status("door").state == "reconnecting")
            publisher.clip = larger
            server.start()
            resized = wait_for_more(results)
            assert run.status("door").state == "live"
    assert run.summary().reconnects >= 2
    assert "sent nothing for 4 s" in caplog.text
    assert before.tracks.ids.max() < thawed.tracks.ids.min()
    assert thawed.time - before.time == pytest.approx(thawed.clock - before.clock, abs=2)
    assert thawed.time - before.time > connection.STALL - 1
    assert (resized.picture.shape, resized.image.shape) == ((256, 256), (128, 128, 3))
    np.testing.assert_allclose(resized.tracks.xyxy[resized.tracks.classes == 0], [[32, 32, 64, 64]], atol=1)
    assert (np.diff([(result.frame, result.time) for result in results], axis=0) > 0).all()
    assert all(len(result.detections) == 2 for result in results)  # so none is black or smeared


def test_a_decoder_that_falls_behind_skips_to_a_keyframe(server, clip, toy_model, monkeypatch):
    received = connection.ReceivedFrame
    monkeypatch.setattr(connection, "_LONGEST_LAG", 0.3)
    with Publisher(server.url(), clip), boxtrail.track(server.url(), toy_model) as run:
        results = [next(run)]
        monkeypatch.setattr(
            connection, "ReceivedFrame", lambda *fields: time.sleep(0.15) or received(*fields)
        )
        results += itertools.islice(run, 12)
    assert assert_frames_follow_the_clip(results).max() > 1
    assert run.summary().frames + run.summary().dropped == results[-1].frame


def test_a_password_from_the_environment_appears_nowhere(server, clip, toy_model, cli, tmp_path):
    url = server.url(path="locked?token=t0ken", login=USER + ":${CAMERA_PASSWORD}@")
    command = ["track", url, "--model", toy_model, "--max-frames=8", "--json"]
    with Publisher(server.url(path="locked"), clip):
        done = cli(*command, "--out={source}.jsonl", env={**os.environ, "CAMERA_PASSWORD": PASSWORD})
    assert json.loads(done.stdout)["outputs"] == ["127.0.0.1.jsonl"]
    text = (tmp_path / "127.0.0.1.jsonl").read_text()
    assert [json.loads(line)["source"] for line in text.splitlines()] == ["127.0.0.1"] * 8
    assert not any(secret in done.stdout + done.stderr + text for secret in ("s3cr", "t0ken"))


@pytest.mark.parametrize(
    ("path", "password", "cause"),
    [("locked", "wr0ng", "refused the user name, password"), ("locked", PASSWORD, "no stream at that path")],
)
def test_a_lone_camera_that_cannot_be_opened(server, refusal, path, password, cause):
    url = server.url(path=f"{path}?token=t0ken", login=f"{USER}:{password}@")
    shown = refusal(url, cause)
    assert not any(secret in shown for secret in ("s3cr", "wr0ng", "t0ken"))


def test_a_refused_password_does_not_stop_the_others(server, toy_video, toy_model):
    frames = []
    with pytest.raises(boxtrail.InputError, match=r"door .* refused"):
        frames.extend(boxtrail.track([toy_video, "door=" + server.url(path="locked")], toy_model))
    assert len(frames) == 50


@pytest.mark.parametrize("bound", [{"duration": 0.5}, {"max_frames": 5}])
def test_a_bound_ends_a_run_with_a_dead_camera(toy_video, toy_model, bound):
    run = boxtrail.track([toy_video, f"rtsp://127.0.0.1:{free_ports(1)[0]}"], toy_model, **bound)
    assert {result.source for result in run} == {"toy"}


@pytest.mark.parametrize("count", [1, 2])
def test_stopping_while_connecting(toy_model, tmp_path, count):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = [f"rtsp://me:s3cret@127.0.0.1:{silent.getsockname()[1]}/cam"] * count
        command = [sys.executable, "-m", "boxtrail", "track", *urls, "--model", toy_model]
        silent.settimeout(60)
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as process, silent.accept()[0]:
            process.send_signal(signal.SIGTERM)
            assert process.communicate(timeout=connection.OPEN_TIMEOUT - 1)[1] == b""
    assert process.returncode == 130
    assert not list(tmp_path.iterdir())


def test_a_webcam_that_is_not_there(toy_model):
    with pytest.raises(boxtrail.InputError, match=r"cannot open webcam99 \(webcam 99\): no such"):
        boxtrail.track(99, toy_model)


def test_mjpeg_is_timed_by_its_arrival(toy_model):
    with http_server(Mjpeg) as url:
        results = list(boxtrail.track(f"{url}/video", toy_model, max_frames=10))
    assert_frames_follow_the_clip(results)
    assert results[-1].time - results[0].time == pytest.approx(results[-1].clock - results[0].clock, abs=0.1)


def test_an_hls_playlist_that_stops_is_not_played_again(toy_model, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "STALL", 1.0)
    settings = {"hls_time": "0.4", "hls_list_size": "0"}
    playlist = toys.write_video(tmp_path / "all.m3u8", numbered_scenes(40), "libx264", AS_A_CAMERA, settings)
    lines = playlist.read_text().replace("TARGETDURATION:0", "TARGETDURATION:1").splitlines(keepends=True)

    def publish(segments):
        (draft := tmp_path / "draft").write_text("".join(lines[: 4 + 2 * segments]))
        draft.replace(tmp_path / "live.m3u8")

    publish(2)
    with http_server(partial(Quiet, directory=tmp_path)) as url:
        with pytest.raises(boxtrail.InputError, match="a finished recording"):
            boxtrail.track(f"{url}/all.m3u8", toy_model)
        run = boxtrail.track({"cam": f"{url}/live.m3u8"}, toy_model)
        with followed(run) as results:
            wait_until(lambda: run.status("cam").state == "reconnecting")
            time.sleep(1)
            publish(3)
            wait_until(lambda: results and index_shown(results[-1].image) > 25)
            shown = [index_shown(result.image) for result in results]
            publish(4)
    assert shown == sorted(set(shown))


def test_a_decoder_that_is_behind_from_the_start_still_gives_frames(server, clip, toy_model, monkeypatch):
    received = connection.ReceivedFrame
    monkeypatch.setattr(connection, "ReceivedFrame", lambda *fields: time.sleep(0.15) or received(*fields))
    with Publisher(server.url(), clip), followed(boxtrail.track(server.url(), toy_model)) as results:
        wait_for_more(results, 3)


def test_a_long_wait_for_the_model_is_no_fault_of_the_camera(toy_model, monkeypatch, caplog):
    monkeypatch.setattr(connection, "_KEYFRAME_WAIT", 0)
    with http_server(Mjpeg) as url, boxtrail.track({"cam": url}, toy_model, max_frames=1) as run:
        opened = run.sources["cam"].source._connection
        wait_until(lambda: opened._skipped > 35)
        assert len(list(run)) == 1
    assert "decoded" not in caplog.text


def test_an_hls_connection_is_renewed_and_loses_nothing(toy_model, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(connection, "STALL", 60.0)
    monkeypatch.setitem(connection._OPTIONS, "m3u8_hold_counters", "1000")
    monkeypatch.setattr(connection, "_HLS_PACKETS", 40)
    settings = {"hls_time": "2", "hls_list_size": "0", "hls_segment_type": "fmp4"}
    coding = {"g": "50", "sc_threshold": "0", "bf": "2"}
    playlist = toys.write_video(tmp_path / "all.m3u8", numbered_scenes(150), "libx264", coding, settings)
    lines = playlist.read_text().splitlines(keepends=True)

    def publish(segments):
        (draft := tmp_path / "draft").write_text("".join(lines[: 5 + 2 * segments]))
        draft.replace(tmp_path / "live.m3u8")

    publish(1)
    with http_server(partial(Quiet, directory=tmp_path)) as url:
        run = boxtrail.track({"cam": f"{url}/live.m3u8"}, toy_model)
        first = run.sources["cam"].source._connection
        with followed(run) as results:
            wait_until(lambda: results and results[-1].frame > 45)
            publish(2)
            wait_until(lambda: results[-1].frame > 95)
            assert run.sources["cam"].source._connection is not first
            assert (run.status("cam").reconnects, caplog.text) == (0, "")
            shown = results.copy()
            publish(3)
    steps = assert_frames_follow_the_clip(shown)
    assert np.diff([result.time for result in shown]) / steps == pytest.approx(0.04, rel=0.5)


@pytest.mark.parametrize(
    "command", ["{url}", "demo {url}", "count {url} --line=0,0,9,9", "track {video} --model={url}"]
)
def test_a_url_in_the_wrong_place_is_not_repeated(cli, toy_video, command):
    url = "rtsp://me:s3cret pa55@127.0.0.1:9/k3y?token=t0ken"
    done = cli(*(word.format(url=url, video=toy_video) for word in command.split()))
    assert done.returncode == 2
    assert "rtsp://..." in done.stderr
    assert not any(secret in done.stdout + done.stderr for secret in ("s3cret", "pa55", "k3y", "t0ken"))
