"""Frames from a video file."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from boxtrail import defaults
from boxtrail.errors import InputError
from boxtrail.host import usable_cores
from boxtrail.limits import MAX_FRAME_PIXELS, check_frame_size
from boxtrail.runtime.sources.base import TIME_SLACK, Frame, Source
from boxtrail.runtime.sources.packets import read_packets
from boxtrail.runtime.sources.video_pictures import Orientation, VideoPicture

_PIXELS_PER_DECODER_THREAD = 1280 * 720  # below this, one thread keeps up and costs less
_MAX_DECODER_THREADS = 8
_CLOCK_RESET = 1.0  # seconds backwards that mean a new recording, not a muddled timestamp
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would draw text files as video


class VideoSource(Source):
    def __init__(self, path: Path) -> None:
        self.name, self.stored = str(path), path if path.is_file() else None
        self._container = _open(path)
        try:
            self._stream = _video_stream(path, self._container)
            self._read_first(path)
        except BaseException:
            self.close()
            raise

    def _read_first(self, path: Path) -> None:
        stream = self._stream
        check_frame_size(path, stream.codec_context.height, stream.codec_context.width)
        configure_decoder(stream.codec_context, _PIXELS_PER_DECODER_THREAD)
        self.frame_rate = _frame_rate(self._container, stream)
        seconds = (self._container.duration or 0) / av.time_base
        self.length = stream.frames or round(seconds * self.frame_rate) or None
        self._packets = read_packets(path, self._container, stream, self._note_damage)
        self._shown: list[int] = []  # the timestamps of the packets read, until the start is reached
        self._is_before_start = True
        self._decoded = self._decode()
        if (first := next(self._decoded, None)) is None:
            raise InputError(f"{path} is incomplete or damaged: none of its frames can be decoded")
        self._first_frame = first
        self._orientation = Orientation.of(first)
        self.first = VideoPicture(first, self._orientation)
        try:
            self.first.scale_into(np.empty((2, 2, 3), np.uint8), 0, 0, (2, 2))
        except av.FFmpegError:
            raise InputError(
                f"{path} has colour matrix {first.colorspace}, which FFmpeg cannot convert"
            ) from None
        aspect = float(stream.sample_aspect_ratio or 1)
        self.pixel_aspect = 1 / aspect if self._orientation.transpose else aspect

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        first, tick = self._first_frame, float(self._stream.time_base or 0)
        origin = first.pts or 0
        is_skipping = start > 0 and _has_exact_timestamps(self._container)
        if is_skipping:
            self._packets = self._skip_to(self._packets, origin + (start - TIME_SLACK) / tick)
        clock = _Clock(self.frame_rate)
        is_avi = self._container.format.name == "avi"
        number = 0
        for frame in itertools.chain([first], self._decoded):
            number += 1
            stamp = frame.dts if is_avi else frame.pts  # AVI stores only the order of decoding
            time = clock.time(None if stamp is None else stamp * tick)
            if self._is_before_start:
                if time < start - TIME_SLACK:
                    continue
                if is_skipping:
                    number = 1 + sum(origin <= shown < (frame.pts or 0) for shown in self._shown)
                self._is_before_start, self._shown = False, []
            yield Frame(number, time, VideoPicture(frame, self._orientation))

    def close(self) -> None:
        # These refer back to it, which would keep the decoder's frames until a full garbage collection.
        self._decoded, self._packets = iter(()), iter(())
        self._container.close()

    def _decode(self) -> Iterator[av.VideoFrame]:
        codec = self._stream.codec_context
        while True:
            packet = next(self._packets, None)  # None drains the decoder
            if packet is not None:
                self._count(packet)
            try:
                frames = codec.decode(packet)
            except av.FFmpegError as error:
                self._note_damage(f"a frame cannot be decoded ({error.strerror})")
                frames = []
            for frame in frames:
                if frame.is_corrupt:
                    self._note_damage("a frame is incomplete")
                yield frame
            if packet is None:
                return

    def _count(self, packet: av.Packet) -> None:
        if self._is_before_start and packet.pts is not None and not packet.is_discard:
            self._shown.append(packet.pts)

    def _skip_to(self, packets: Iterator[av.Packet], target: float) -> Iterator[av.Packet]:
        """Leave out what lies before the last keyframe ahead of `target`. Seeking would lose the count."""
        held: list[av.Packet] = []
        has_jumped = False
        for packet in packets:
            if packet.is_keyframe and (packet.pts or 0) <= target:
                for skipped in held:
                    self._count(skipped)
                held, has_jumped = [], True
            if has_jumped and held and (packet.pts or 0) < (held[0].pts or 0):
                self._count(packet)  # it is predicted from frames that were left out
            else:
                held.append(packet)
            if (packet.pts or 0) > target:
                break
        if has_jumped:
            self._stream.codec_context.flush_buffers()
        yield from held
        yield from packets


class _Clock:
    """Times that count from the first frame and always rise, from timestamps that may do neither."""

    def __init__(self, frame_rate: float) -> None:
        self._period = 1 / frame_rate
        self._origin: float | None = None
        self._last = -self._period

    def time(self, stamp: float | None) -> float:
        expected = self._last + self._period
        if stamp is None:
            self._last = expected
            return expected
        if self._origin is None or stamp - self._origin < self._last - _CLOCK_RESET:
            self._origin = stamp - expected
        time = stamp - self._origin
        # Half a step, so that the file's own clock catches up.
        self._last = time if time > self._last + TIME_SLACK else self._last + self._period / 2
        return self._last


def _open(path: Path) -> InputContainer:
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path} is empty")
    try:
        # A joined transport stream may carry its video on under another number.
        return av.open(path.absolute(), options={"merge_pmt_versions": "1"})
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is not a readable video: it is incomplete, damaged or another kind of file"
        ) from error


def configure_decoder(codec: av.VideoCodecContext, pixels_per_thread: int) -> None:
    codec.options["max_pixels"] = str(MAX_FRAME_PIXELS)  # a stream can change size after its header
    wanted = math.ceil(codec.width * codec.height / pixels_per_thread)
    codec.thread_type = "AUTO"
    codec.thread_count = max(1, min(wanted, usable_cores(), _MAX_DECODER_THREADS))


def main_video_stream(container: InputContainer) -> av.VideoStream | None:
    """The one marked as the default, or else the largest. Cover art is no video."""

    def rank(stream: av.VideoStream) -> tuple[bool, int]:
        codec = stream.codec_context
        return bool(stream.disposition & Disposition.default), codec.width * codec.height if codec else 0

    streams = (each for each in container.streams.video if not each.disposition & Disposition.attached_pic)
    return max(streams, key=rank, default=None)


def _video_stream(path: Path, container: InputContainer) -> av.VideoStream:
    stream = main_video_stream(container)
    if stream is None or container.format.name in _TEXT_FORMATS:
        raise InputError(f"{path} has no video in it")
    if stream.codec_context is None:
        raise InputError(f"{path} is in a video format that FFmpeg cannot decode")
    return stream


def _frame_rate(container: InputContainer, stream: av.VideoStream) -> float:
    # A bare stream's average is made up; elsewhere the guess can be a field rate or a clock's tick.
    is_bare = av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
    return float((None if is_bare else stream.average_rate) or stream.guessed_rate or defaults.FRAME_RATE)


def _has_exact_timestamps(container: InputContainer) -> bool:
    return "mp4" in container.format.name or "matroska" in container.format.name
