"""Linux webcams run through FFmpeg against a stand-in driver. For macOS and Windows, PyAV is replaced."""

import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import av
import cv2
import pytest
import toys

from boxtrail import InputError
from boxtrail.runtime.sources.address import parse_address
from boxtrail.runtime.sources.cameras.camera import Camera
from boxtrail.runtime.sources.cameras.webcam import UnsupportedModeError, WebcamMode, locate, open_webcam


@pytest.fixture(scope="module")
def run_with_webcam(tmp_path_factory, unavailable):
    """Runs a Python program that has a webcam 90, and gives what it prints as JSON."""
    if sys.platform != "linux" or not shutil.which("gcc"):
        unavailable("needs Linux and gcc")
    folder = tmp_path_factory.mktemp("webcam")
    source = Path(toys.__file__).with_name("stand_in_webcam.c")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", folder / "webcam.so"], check=True)
    for side in (128, 256, 512):
        image = cv2.resize(next(toys.numbered_scenes(1)), (side, side))
        cv2.cvtColor(image, cv2.COLOR_BGR2YUV_YUYV).tofile(folder / f"YUYV-{side}x{side}")
        cv2.imencode(".jpg", image)[1].tofile(folder / f"MJPG-{side}x{side}")

    def run(program, *arguments, **settings):
        env = {**os.environ, "LD_PRELOAD": folder / "webcam.so", "WEBCAM_FRAMES": folder, **settings}
        command = [sys.executable, "-c", program, *map(str, arguments)]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


TRACK = """
import json, sys, boxtrail
run = boxtrail.track(90, sys.argv[1], max_frames=40)
results = list(run)
print(json.dumps({
    "frames": [result.frame for result in results],
    "classes": sorted(results[-1].tracks.classes.tolist()),
    "pictures": len({result.image.tobytes() for result in results}),
    "reconnects": run.summary().reconnects,
}))
"""


def test_frames_outlive_a_webcam_that_is_unplugged_and_then_closed(run_with_webcam, toy_model):
    seen = run_with_webcam(TRACK, toy_model, WEBCAM_UNPLUG="20")
    assert (len(seen["frames"]), seen["classes"], seen["pictures"], seen["reconnects"]) == (40, [0, 1], 1, 1)


def test_a_damaged_frame_is_dropped_and_the_webcam_stays_open(run_with_webcam, toy_model):
    seen = run_with_webcam(TRACK, toy_model, WEBCAM_DAMAGED="5")
    assert (len(seen["frames"]), seen["classes"], seen["pictures"], seen["reconnects"]) == (40, [0, 1], 1, 0)
    assert seen["frames"][-1] - seen["frames"][0] >= 48


OPEN_EACH = """
import json, sys, boxtrail
from boxtrail.runtime.sources.address import parse_address
from boxtrail.runtime.sources.cameras.camera import Camera
def opened(size, rate):
    camera = Camera("desk", parse_address("90"), True, size, rate)
    try:
        camera.connect()
    except boxtrail.InputError as error:
        return str(error).partition(": ")[2]
    codec = camera._connection._stream.codec_context.name
    camera.close()
    return f"{codec} {camera.shape[1]}x{camera.shape[0]} {camera.frame_rate:g}"
print(json.dumps([opened(*mode) for mode in json.loads(sys.argv[1])]))
"""
WITH_MJPEG = {
    (None, None): "rawvideo 128x128 30",
    (None, 15): "rawvideo 128x128 15",
    ("128x128", 60): "mjpeg 128x128 60",
    ("256x256", None): "mjpeg 256x256 30",
    ("256 X 256", 5): "rawvideo 256x256 5",
    ("512x512", None): "mjpeg 512x512 15",
    ("500x500", None): "it does not offer 500x500; the nearest is 256x256 at 5 FPS or 512x512 at 15 FPS",
    ("128x128", 12): "it does not offer 128x128 at 12 FPS; the nearest is 128x128 at 10 FPS",
}
RAW_ONLY = {
    ("256x256", None): "rawvideo 256x256 5",
    ("256x256", 30): "it does not offer 256x256 at 30 FPS; the nearest is 256x256 at 5 FPS",
}


@pytest.mark.parametrize(("raw_only", "modes"), [("0", WITH_MJPEG), ("1", RAW_ONLY)])
def test_a_size_and_rate_are_given_exactly_or_refused(run_with_webcam, raw_only, modes):
    opened = run_with_webcam(OPEN_EACH, json.dumps(list(modes)), WEBCAM_RAW_ONLY=raw_only)
    assert opened == list(modes.values())


@pytest.mark.parametrize(
    ("size", "rate"),
    [("720", None), ("0x0", None), ("hd720", None), ("", None), (None, 0), (None, float("nan"))],
)
def test_a_mistyped_size_or_rate(size, rate):
    with pytest.raises(InputError, match="frame_rate" if size is None else "WIDTHxHEIGHT"):
        Camera("desk", parse_address("90"), True, size, rate)


def pretend(monkeypatch, platform, *listings):
    """Each listing, of (name, description, kind), answers one call. The last one stays."""
    listings = [
        [SimpleNamespace(name=name, description=text, media_types=[kind]) for name, text, kind in listing]
        for listing in listings
    ]
    answers = itertools.chain(listings, itertools.repeat(listings[-1]))
    monkeypatch.setattr(av, "enumerate_input_devices", lambda format_name: next(answers))
    monkeypatch.setattr(av, "open", Mock())
    monkeypatch.setattr(sys, "platform", platform)


@pytest.mark.parametrize(
    ("platform", "typed", "located"),
    [
        ("linux", "1", ("/dev/video1", "v4l2")),
        ("linux", "/dev/v4l/by-id/usb-cam", ("/dev/v4l/by-id/usb-cam", "v4l2")),
        ("darwin", "1", ("1:none", "avfoundation")),
        ("win32", "1", ("video=@device_b", "dshow")),
        ("win32", "@device_pnp_x", ("video=@device_pnp_x", "dshow")),
    ],
)
def test_webcams_on_each_system(monkeypatch, platform, typed, located):
    devices = [("@device_a", "A", "video"), ("@device_mic", "Mic", "audio"), ("@device_b", "B", "video")]
    pretend(monkeypatch, platform, devices)
    assert locate(parse_address(typed).target) == located


MAC = [("0", "FaceTime HD Camera", "video"), ("1", "Capture screen 0", "video"), ("0", "Mic", "audio")]
MAC_WITHOUT_CAMERA = [("0", "Capture screen 0", "video")]


@pytest.mark.parametrize(("devices", "number"), [(MAC, "1"), (MAC, "2"), (MAC_WITHOUT_CAMERA, "0")])
def test_a_mac_never_opens_a_screen(monkeypatch, devices, number):
    pretend(monkeypatch, "darwin", devices)
    with pytest.raises(InputError, match="no such device"):
        Camera("desk", parse_address(number), True).connect()
    av.open.assert_not_called()


def test_a_screen_that_takes_the_number_of_an_unplugged_camera_is_closed_unread(monkeypatch):
    pretend(monkeypatch, "darwin", MAC, MAC_WITHOUT_CAMERA)
    with pytest.raises(FileNotFoundError):
        open_webcam("0", WebcamMode(), {}, 1)
    assert [call[0] for call in av.open.return_value.method_calls] == ["close"]


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_systems_are_asked_for_the_size_and_rate(monkeypatch, platform):
    pretend(monkeypatch, platform, MAC)
    av.open.side_effect = OSError(errno.EIO, "Input/output error")
    with pytest.raises(UnsupportedModeError, match="does not offer 1280x720 at 60 FPS"):
        open_webcam("0", WebcamMode.parse("1280x720", 60), {}, 1)
    assert av.open.call_args.args[4] == {"video_size": "1280x720", "framerate": "60"}
