"""Opens a webcam on Linux, macOS or Windows, at the size and frame rate that the user asked for."""

import errno
import math
import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import av
from av.container import InputContainer

from boxtrail.errors import InputError

_SMOOTH_RATE = 24.0  # FPS; below it, MJPEG is tried in case it is faster
_RATE_TOLERANCE = 0.02  # so that 29.97 FPS counts as 30
_FASTEST_RATE = 1000.0
_SIZE = re.compile(r"([1-9][0-9]{0,4})\s*[xX\u00d7]\s*([1-9][0-9]{0,4})")
# PyAV lists macOS's devices by changing FFmpeg's log level, which all threads share.
_LISTING = threading.Lock()


class UnsupportedModeError(Exception):
    """The webcam does not offer the size or frame rate that was asked for."""


@dataclass(frozen=True)
class WebcamMode:
    """A size, such as `1280x720`, and a frame rate. None leaves the choice to the driver."""

    size: str | None = None
    frame_rate: float | None = None

    @classmethod
    def parse(cls, size: str | None, frame_rate: float | None) -> Self:
        if frame_rate is not None and not 0 < frame_rate <= _FASTEST_RATE:
            raise InputError(
                f"a webcam's --frame-rate must be above 0 and at most {_FASTEST_RATE:g}, not {frame_rate:g}"
            )
        if size is None:
            return cls(None, frame_rate)
        if not (sides := _SIZE.fullmatch(str(size).strip())):
            raise InputError(f"--webcam-size must be WIDTHxHEIGHT, such as 1280x720, not {size!r}")
        return cls(f"{sides[1]}x{sides[2]}", frame_rate)

    def __str__(self) -> str:
        rate = f"{self.frame_rate:.4g} FPS" if self.frame_rate else None
        return " at ".join(filter(None, [self.size, rate]))

    def options(self) -> dict[str, str]:
        options = {"video_size": self.size, "framerate": self.frame_rate}
        return {name: str(value) for name, value in options.items() if value}

    def accepts(self, offered: "WebcamMode") -> bool:
        wanted, given = self.frame_rate, offered.frame_rate
        is_same_rate = not (wanted and given) or math.isclose(wanted, given, rel_tol=_RATE_TOLERANCE)
        return is_same_rate and self.size in (None, offered.size)


def open_webcam(device: str, mode: WebcamMode, options: dict[str, str], timeout: float) -> InputContainer:
    """`device` is a number or a path. It is looked up on each call, since a webcam may be replugged."""
    target, format_name = locate(device)

    def open_device(extra_options: dict[str, str]) -> InputContainer:
        # In `options`, the size would reach the decoder too, and hide the one that the driver chose.
        return av.open(target, "r", format_name, options, extra_options | mode.options(), timeout=timeout)

    if format_name == "v4l2":
        return _open_in_best_format(open_device, mode)
    try:
        # Few cameras offer AVFoundation's default of 29.97 FPS.
        container = open_device({"framerate": "30"} if format_name == "avfoundation" else {})
    except OSError as error:
        if error.errno == errno.EIO and mode.options():
            raise UnsupportedModeError(f"it does not offer {mode}, or another program is using it") from None
        raise
    try:
        locate(device)  # if a camera was unplugged just now, a screen has taken its number
    except OSError:
        container.close()
        raise
    return container


def locate(device: str) -> tuple[str, str]:
    """FFmpeg's name for the device, and for its input format."""
    if sys.platform == "darwin":
        _camera_name("avfoundation", device)
        return f"{device}:none", "avfoundation"
    if sys.platform == "win32":
        return f"video={_camera_name('dshow', device) if device.isdecimal() else device}", "dshow"
    return f"/dev/video{device}" if device.isdecimal() else device, "v4l2"


def _camera_name(format_name: str, number: str) -> str:
    """On macOS, FFmpeg numbers the screens after the cameras. A screen must never be recorded."""
    with _LISTING:
        devices = av.enumerate_input_devices(format_name)
    cameras = [
        device.name
        for device in devices
        if "video" in device.media_types and not device.description.startswith("Capture screen")
    ]
    if not number.isdecimal() or int(number) >= len(cameras):
        raise FileNotFoundError(errno.ENOENT, "No such device")
    return cameras[int(number)]


def _open_in_best_format(
    open_device: Callable[[dict[str, str]], InputContainer], mode: WebcamMode
) -> InputContainer:
    """Raw frames need no decoding, but USB 2 carries large ones at only 5 or 10 FPS. MJPEG is then faster.

    A V4L2 driver gives its nearest size and rate without an error, so each result is checked.
    """
    offers: dict[WebcamMode, dict[str, str]] = {}
    for format_options in ({}, {"input_format": "mjpeg"}):
        try:
            container = open_device(format_options)
        except av.FFmpegError:
            if not offers:
                raise
            break  # it has no MJPEG
        stream = container.streams.video[0]
        size = f"{stream.codec_context.width}x{stream.codec_context.height}"
        offer = WebcamMode(size, float(stream.average_rate) if stream.average_rate else None)
        if mode.accepts(offer) and (mode.frame_rate or (offer.frame_rate or math.inf) >= _SMOOTH_RATE):
            return container
        container.close()
        offers.setdefault(offer, format_options)
    if not (accepted := list(filter(mode.accepts, offers))):
        nearest = " or ".join(map(str, offers))
        raise UnsupportedModeError(f"it does not offer {mode}; the nearest is {nearest}")
    return open_device(offers[max(accepted, key=lambda offer: offer.frame_rate or 0)])


def copy_packet(packet: av.Packet) -> av.Packet:
    """A V4L2 packet, and the raw frame decoded from it, point into memory that closing the device unmaps."""
    copy = av.Packet(packet.size)
    copy.update(packet)
    copy.pts, copy.dts, copy.time_base = packet.pts, packet.dts, packet.time_base
    copy.is_keyframe = packet.is_keyframe
    return copy
