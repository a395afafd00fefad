"""Frames from a video file."""

import itertools
import logging
import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from boxtrail import defaults
from boxtrail.errors import InputError
from boxtrail.host import usable_cores
from boxtrail.limits import MAX_FRAME_PIXELS, check_frame_size
from boxtrail.runtime.frames.video_pictures import Orientation, VideoPicture
from boxtrail.runtime.sources.base import TIME_SLACK, Frame, Source
from boxtrail.runtime.sources.files.numbering import MOST_REORDERED, FrameNumbers
from boxtrail.runtime.sources.files.packets import read_packets

logger = logging.getLogger(__name__)

# Below this, one thread keeps up, and a second adds 10 to 30% to the processor time. Several threads also
# paint over damage differently from run to run, and can leave it unreported.
_PIXELS_PER_DECODER_THREAD = 1280 * 720
_MAX_DECODER_THREADS = 8
_CLOCK_RESET = 1.0  # seconds backwards that mean a new recording, not a muddled timestamp
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would draw text files as video


class VideoSource(Source):
    def __init__(self, path: Path, frame_rate: float | None = None) -> None:
        """`frame_rate` replaces the file's own timing."""
        self._given_rate = frame_rate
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
        own_rate = _frame_rate(self._container, stream)
        self.frame_rate = self._given_rate or own_rate
        self.is_rate_guessed = not self._given_rate and _states_no_rate(self._container, stream)
        seconds = (self._container.duration or 0) / av.time_base
        self.length = stream.frames or round(seconds * own_rate) or None
        self._tick = float(stream.time_base or 1)
        format_name = self._container.format.name
        self._is_avi = format_name == "avi"  # AVI stores only the order of decoding
        self._is_mp4 = "mp4" in format_name
        self._is_exact = self._is_mp4 or "matroska" in format_name  # has exact timestamps
        self._numbers = FrameNumbers(1 / (own_rate * self._tick))
        self._time = 0.0  # of the last frame
        self._packets = self._counted(read_packets(path, self._container, stream, self._note_hole))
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
        first, clock, numbers = self._first_frame, _Clock(self.frame_rate), self._numbers
        origin = first.pts or 0
        if self.damage and self._is_exact:  # its opening frames may be among those lost
            origin = numbers.start_before(origin)
            if numbers.number:
                clock.time(origin * self._tick)
        if start > 0 and self._is_exact:
            self._packets = self._skip_to(self._packets, origin, start - TIME_SLACK)
        for frame in itertools.chain([first], self._decoded):
            stamp = frame.dts if self._is_avi else frame.pts
            if (number := numbers.next(stamp, self.damage is not None)) is None:
                continue
            if self._given_rate:
                self._time = (number - 1) / self._given_rate
            else:
                self._time = clock.time(None if stamp is None else stamp * self._tick)
            if self._time >= start - TIME_SLACK:
                yield Frame(number, self._time, VideoPicture(frame, self._orientation))

    def extent(self) -> tuple[int, float]:
        """The length in frames and in seconds, including a damaged end. Call it after the last frame."""
        last = self._numbers.number
        declares_length = self._is_exact or self._is_avi
        count = max(last, self.length or 0) if self.damage and declares_length else last
        return count, self._time + (count - last + 1) / self.frame_rate

    def close(self) -> None:
        # These generators refer to self, which would keep decoded frames until a full garbage collection.
        self._decoded, self._packets = iter(()), iter(())
        self._container.close()

    def _decode(self) -> Iterator[av.VideoFrame]:
        codec = self._stream.codec_context
        while True:
            packet = next(self._packets, None)  # None drains the decoder
            try:
                frames = codec.decode(packet)
            except av.FFmpegError as error:
                self._note_bad_frame(f"a frame cannot be decoded ({error.strerror})")
                frames = []
            for frame in frames:
                if frame.is_corrupt:
                    self._note_bad_frame("a frame is incomplete")
                yield frame
            if packet is None:
                return

    def _note_hole(self, fault: str) -> None:
        self._note_damage(fault)
        self._numbers.note_hole()

    def _note_bad_frame(self, fault: str) -> None:
        self._note_damage(fault)
        if not self._is_mp4:  # only MP4 lists every packet; elsewhere this may be the only sign of a hole
            self._numbers.note_hole(is_late=True)

    def _counted(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        for packet in packets:
            stamp = packet.dts if self._is_avi else packet.pts
            if stamp is not None and not packet.is_discard:
                self._numbers.add_packet(stamp, packet.dts)
            yield packet

    def _is_past(self, packet: av.Packet, origin: int, start: float) -> bool:
        """Whether the packet just read may lie after `start` seconds."""
        if self._given_rate:
            numbers = self._numbers
            return numbers.has_holes or numbers.packets + MOST_REORDERED > start * self._given_rate
        return ((packet.pts or 0) - origin) * self._tick > start

    def _skip_to(self, packets: Iterator[av.Packet], origin: int, start: float) -> Iterator[av.Packet]:
        """Leave out what lies before the last keyframe ahead of `start`. Seeking would lose the count."""
        held: list[av.Packet] = []
        has_jumped = False
        for packet in packets:
            is_past = self._is_past(packet, origin, start)
            if packet.is_keyframe and not is_past:
                held, has_jumped = [], True
            # A frame that is shown before its keyframe is predicted from frames that were left out.
            if not (has_jumped and held and (packet.pts or 0) < (held[0].pts or 0)):
                held.append(packet)
            if is_past:
                break
        if has_jumped:
            self._numbers.note_skip(held[0].pts or 0)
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


@cache  # some commands open a file several times
def warn_of_guessed_rate(name: str, rate: float) -> None:
    logger.warning(
        "%s does not state its frame rate, so %.4g FPS is a guess; set it with --frame-rate", name, rate
    )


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
    """The stream that is marked as the default, or else the largest. Cover art is left out."""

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
    average = None if _is_bare(container) else stream.average_rate
    return float(average or stream.guessed_rate or defaults.FRAME_RATE)


def _states_no_rate(container: InputContainer, stream: av.VideoStream) -> bool:
    if _is_bare(container):
        return not stream.codec_context.framerate
    return container.format.name.endswith("_pipe")  # images, one after another


def _is_bare(container: InputContainer) -> bool:
    return av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
