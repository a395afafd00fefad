"""A finished file on an HTTP server is refused, and a live stream in the same format is not."""

import itertools
import time
from contextlib import suppress

import av
import cv2
import pytest
import toys
from camera_rig import Quiet, followed, http_server, wait_until
from toys import index_shown, numbered_scenes

import boxtrail
from boxtrail.runtime.sources.cameras import finished_files

# Codec, its options, and the container's. None of these files states its duration.
FORMATS = {
    "ts": ("libx264", {"g": "10", "bf": "0"}, {}),
    "webm": ("libvpx", {"g": "10"}, {"live": "1", "cluster_time_limit": "100"}),
    "h264": ("libx264", {"g": "10", "bf": "0"}, {}),
}
FRAMES = 100


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    written = {
        suffix: toys.write_video(folder / f"a.{suffix}", numbered_scenes(FRAMES), *settings).read_bytes()
        for suffix, settings in FORMATS.items()
    }
    jpeg = cv2.imencode(".jpg", next(numbered_scenes(1)))[1].tobytes()
    return written | {"jpg": jpeg, "mjpg": multipart(numbered_scenes(FRAMES))}


def multipart(images):
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
    jpegs = (cv2.imencode(".jpg", image)[1].tobytes() for image in images)
    return b"".join(part % (len(jpeg), jpeg) for jpeg in jpegs)


def sending(bodies, length=None, seconds=0.0):
    """A handler without ranges. It sends the next body, spread over `seconds`, on each connection."""
    bodies = iter(bodies)

    class Handler(Quiet):
        def do_GET(self):
            body = next(bodies)
            self.send_response(200)
            if length:
                self.send_header("Content-Length", length)
            self.end_headers()
            with suppress(OSError):
                for part in range(50):
                    self.wfile.write(body[len(body) * part // 50 : len(body) * (part + 1) // 50])
                    time.sleep(seconds / 50)

    return Handler


@pytest.mark.parametrize("suffix", [*FORMATS, "jpg"])
def test_a_file_with_a_size_is_refused_however_slowly_it_comes(files, refusal, suffix):
    with http_server(sending([files[suffix]], len(files[suffix]), seconds=1)) as url:
        refusal(f"{url}/a.{suffix}", "a finished recording")


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_file_without_a_size_is_refused_if_it_comes_at_once(files, refusal, suffix):
    with http_server(sending([files[suffix]])) as url:
        refusal(f"{url}/a.{suffix}", "a finished recording")


@pytest.mark.parametrize(("suffix", "cuts"), [("ts", [1]), ("webm", [0.7, 0.4, 1]), ("mjpg", [1])])
def test_a_slow_file_without_a_size_is_read_once_and_then_refused(files, toy_model, suffix, cuts):
    whole, shown = files[suffix], []
    bodies = itertools.chain((whole[: int(cut * len(whole))] for cut in cuts), itertools.repeat(whole))
    with (
        http_server(sending(bodies, seconds=2)) as url,
        pytest.raises(boxtrail.InputError, match="a finished recording"),
    ):
        shown.extend(index_shown(result.image) for result in boxtrail.track(url, toy_model))
    assert shown == sorted(set(shown))
    assert shown[-1] > FRAMES - 10


def test_a_multipart_file_that_comes_at_once_is_not_replayed(files, toy_model):
    shown = []
    with (
        http_server(sending(itertools.repeat(files["mjpg"]))) as url,
        pytest.raises(boxtrail.InputError, match="a finished recording"),
    ):
        run = boxtrail.track(url, toy_model, max_frames=3 * FRAMES)
        shown.extend(index_shown(result.image) for result in run)
    assert shown == sorted(set(shown))


def test_a_camera_that_shows_a_still_picture_is_live_after_each_reconnect(toy_model):
    body = multipart([next(numbered_scenes(1))] * 30)
    with http_server(sending(itertools.repeat(body), seconds=0.3)) as url:
        run = boxtrail.track({"cam": url}, toy_model)
        with followed(run):
            wait_until(lambda: run.status("cam").reconnects >= 3)


@pytest.mark.parametrize("has_size", [True, False])
def test_a_file_among_several_sources_is_given_up(files, toy_video, toy_model, has_size):
    body, frames = files["ts"], []
    with (
        http_server(sending(itertools.repeat(body), has_size and len(body))) as url,
        pytest.raises(boxtrail.InputError, match=r"door .* a finished recording"),
    ):
        frames.extend(boxtrail.track([toy_video, f"door={url}/a.ts"], toy_model, duration=20))
    assert [frame.source for frame in frames] == ["toy"] * 50


@pytest.mark.parametrize(("suffix", "length"), [("ts", None), ("ts", 2**31 - 1), ("webm", None)])
def test_a_live_stream_reconnects(toy_model, tmp_path, suffix, length):
    """Its timestamps start again each time, as a restarted encoder's do."""
    scenes = list(numbered_scenes(200))
    parts = [
        toys.write_video(tmp_path / f"{start}.{suffix}", scenes[start : start + 50], *FORMATS[suffix])
        for start in range(0, 200, 50)
    ]
    with http_server(sending([part.read_bytes() for part in parts], length, seconds=2)) as url:
        run = boxtrail.track({"cam": url}, toy_model)
        with followed(run) as results:
            wait_until(lambda: results and index_shown(results[-1].image) > 60)
            assert run.status("cam").reconnects >= 1


def verdicts(check, packets, speed, started=0.0):
    """For each packet at 25 FPS, whether it is a repeat, and whether the stream is then known as a file."""
    check.start_connection(started)
    for index, number in enumerate(packets):
        packet = av.Packet(str(number).encode())
        yield check.is_repeat(packet, index / 25), check.is_file(started + index / 25 / speed)


@pytest.mark.parametrize(("speed", "is_file"), [(1, False), (2.4, False), (10, True), (1000, True)])
def test_a_long_file_is_known_by_its_speed(speed, is_file):
    assert list(verdicts(finished_files.ReplayCheck(), range(12_000), speed))[-1] == (False, is_file)


def test_a_file_longer_than_the_part_that_is_remembered_is_not_replayed(monkeypatch):
    monkeypatch.setattr(finished_files, "_PACKETS_CHECKED", 10)
    check = finished_files.ReplayCheck()
    for start in (100, 200, 300, 0):
        assert set(verdicts(check, range(start, start + 30), 1)) == {(False, False)}
    assert list(verdicts(check, range(30), 1)) == [(True, False)] * 9 + [(True, True)] * 21


def test_a_live_server_may_repeat_its_last_frames():
    check = finished_files.ReplayCheck()
    list(verdicts(check, range(50), 1))
    list(verdicts(check, range(40, 50), 1000))
    assert not check.has_sent_nothing_else
    assert [repeat for repeat, _ in verdicts(check, range(40, 60), 1)] == [True] * 10 + [False] * 10
