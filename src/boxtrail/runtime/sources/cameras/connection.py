"""One connection to a camera. A thread of its own receives packets, so arrival times are accurate."""

import math
import ssl
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from time import perf_counter

import av
from av.container import InputContainer
from av.stream import Discard

from boxtrail import defaults
from boxtrail.runtime.sources.address import CameraAddress
from boxtrail.runtime.sources.cameras import finished_files, tls
from boxtrail.runtime.sources.cameras.frame_pace import FramePace
from boxtrail.runtime.sources.cameras.network_opener import LONGEST_OPENING, NetworkOpener
from boxtrail.runtime.sources.cameras.webcam import UnsupportedModeError, WebcamMode, copy_packet, open_webcam
from boxtrail.runtime.sources.files.video import configure_decoder, main_video_stream

# In seconds.
OPEN_TIMEOUT = 10.0
STALL = 4.0  # of silence, after which a camera at a normal frame rate is reconnected
_KEYFRAME_WAIT = 30.0
_LONGEST_LAG = 1.0
_LONGEST_SEGMENT = 30.0
_SEGMENT_PAUSE = 0.25  # a longer pause between packets starts a new HLS segment
_CLOSE_TIMEOUT = 0.2

_LONGEST_GOP = 100  # frames between a slow camera's keyframes
_MOST_PACKETS = 4000  # limits the queue if a stream has no keyframes
# FFmpeg indexes every frame of HLS in MP4, which is 100 MB a day. So a connection is renewed after this many.
_HLS_PACKETS = 500_000
_ONE_THREAD_PIXELS = 2560 * 1440  # each further decoding thread holds a frame back
_UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg makes up 25 FPS for these
# FFmpeg ignores options that do not apply to a format.
_OPTIONS = {
    "fpsprobesize": "0",
    "rtsp_transport": "tcp",  # UDP loses packets, which smears the picture
    "allowed_media_types": "video",
    "live_start_index": "-1",  # HLS: the newest segment
    "m3u8_hold_counters": "8",
}


@dataclass
class HlsSegments:
    """Measures an HLS stream's segment length, and remembers its last timestamp across reconnects."""

    seconds: float = 0.0  # the longest segment so far; 0 for other streams
    last_timestamp: float = math.nan
    _first_timestamp: float = math.nan
    _arrival: float = -math.inf

    def add(self, timestamp: float, arrival: float) -> None:
        if arrival - self._arrival > _SEGMENT_PAUSE or not 0 <= timestamp - self.last_timestamp < STALL:
            self._first_timestamp = timestamp
        self.seconds = min(max(self.seconds, timestamp - self._first_timestamp), _LONGEST_SEGMENT)
        self.last_timestamp, self._arrival = timestamp, arrival

    def repeats(self, timestamp: float) -> bool:
        """Whether the packet was already received. A stalled playlist offers its last segment again."""
        return 0 <= self.last_timestamp - timestamp <= 2 * self.seconds


@dataclass
class CameraHistory:
    """What earlier connections to the same camera have shown."""

    segments: HlsSegments = field(default_factory=HlsSegments)
    pace: FramePace = field(default_factory=lambda: FramePace(OPEN_TIMEOUT))
    replays: finished_files.ReplayCheck = field(default_factory=finished_files.ReplayCheck)


@dataclass(slots=True)
class ReceivedFrame:
    frame: av.VideoFrame
    timestamp: float | None  # seconds, by the camera's clock
    arrival: float  # by perf_counter
    decoding_seconds: float
    skipped: int  # frames that were lost just before it


def _seconds(packet: av.Packet, ticks: int | None) -> float | None:
    return None if ticks is None else float(ticks * packet.time_base)


class Connection:
    def __init__(self, address: CameraAddress, mode: WebcamMode, history: CameraHistory) -> None:
        self._address, self._mode, self._started = address, mode, perf_counter()
        history.pace = history.pace.for_next_connection(self._started)
        self._segments, self._pace, self._replays = history.segments, history.pace, history.replays
        self.fault: str | None = None  # why it ended. Never FFmpeg's whole message, which holds the URL.
        self.is_login_refused = self.is_hls = False
        self.is_renewed = False  # ended on purpose, and the next connection continues the stream
        self.is_only_a_file = False  # the URL has never sent anything but one finished recording
        self._stream: av.VideoStream | None = None
        self._opener = NetworkOpener(address, self._pace.timeout, lambda: bool(self.fault))
        self._may_be_file = False
        self._trial_end = -math.inf
        self._has_timestamps = True
        self._packets: deque[tuple[av.Packet, float]] = deque()
        self._skipped = 0
        self._changed, self._closed = threading.Condition(), threading.Event()
        # A call into FFmpeg cannot be interrupted, so `close` waits only briefly for this thread.
        self._thread = threading.Thread(target=self._run, name="boxtrail", daemon=True)
        self._thread.start()

    @property
    def longest_lag(self) -> float:
        """How many seconds a packet may wait to be decoded."""
        return max(_LONGEST_LAG, 3 * self._segments.seconds)

    @property
    def longest_jitter(self) -> float:
        """How many seconds a frame's arrival may differ from its timestamp in a sound stream."""
        return max(self.longest_lag, 2 * self._pace.shortest_gap)

    @property
    def is_behind(self) -> bool:
        return bool(self._packets) and not self.is_hls

    def timing(self) -> tuple[float, float]:
        """The frame rate and the pixels' aspect, once there is a frame."""
        assert self._stream
        codec = self._stream.codec_context
        rates = [float(rate) for rate in (self._stream.average_rate, codec.framerate) if rate]
        frame_rate = next((rate for rate in rates if 0.1 <= rate <= 240), defaults.FRAME_RATE)
        return frame_rate, float(codec.sample_aspect_ratio or 1)

    def frames(self) -> Iterator[ReceivedFrame]:
        """Yields frames until the stream closes or stalls. `fault` then says which happened."""
        has_keyframe, waited = False, 0.0
        last_arrival, skipped = None, 0
        while taken := self._next_packet():
            packet, arrival, lost = taken
            assert self._stream
            skipped += lost
            if last_arrival and not lost:  # packets that we dropped are not the camera's fault
                waited += arrival - last_arrival
            last_arrival = arrival
            if waited > max(_KEYFRAME_WAIT, 2 * self.longest_lag, _LONGEST_GOP * self._pace.shortest_gap):
                self.end("it sends nothing that can be decoded")
                return
            if not (has_keyframe := has_keyframe or packet.is_keyframe):
                continue
            started = perf_counter()
            try:
                frames = self._stream.codec_context.decode(packet)
            except av.FFmpegError:
                skipped += 1
                continue
            for frame in frames:
                timestamp = frame.time if self._has_timestamps else None
                yield ReceivedFrame(frame, timestamp, arrival, perf_counter() - started, skipped)
                waited, skipped = 0.0, 0

    def end(self, fault: str) -> None:
        """Safe to call from any thread. Only the first fault is kept."""
        with self._changed:
            self.fault = self.fault or fault
            self._changed.notify()

    def close(self) -> None:
        self.end("it was closed")
        self._closed.set()
        self._thread.join(_CLOSE_TIMEOUT)

    def _next_packet(self) -> tuple[av.Packet, float, int] | None:
        with self._changed:
            if not self._stream:
                opening_limit = LONGEST_OPENING * self._pace.timeout
                if not self._changed.wait_for(lambda: self._stream or self.fault, opening_limit):
                    self.end("it does not answer")
            if (trial_left := self._trial_end - perf_counter()) > 0:
                self._changed.wait_for(lambda: self.fault, trial_left)
            waiting_since = perf_counter()
            while not (self._packets or self.fault):
                stall = max(STALL, self.longest_lag, self._pace.longest_silence)
                if (left := max(waiting_since, self._pace.last_arrival) + stall - perf_counter()) > 0:
                    self._changed.wait(left)
                else:
                    self.end(f"it has sent nothing for {stall:.0f} s")
            if not self._packets:
                return None
            skipped, self._skipped = self._skipped, 0
            return *self._packets.popleft(), skipped

    def _run(self) -> None:
        # FFmpeg's log repeats the URL, and the program around us may have switched that log on.
        with av.logging.Capture() as log:
            container = None
            try:
                container = self._open()
                self._receive(container, log)
            except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
                self._end_by_status(HTTPStatus.UNAUTHORIZED)
            except av.HTTPNotFoundError:
                self._end_by_status(HTTPStatus.NOT_FOUND)
            except (av.ExitError, TimeoutError):
                self._fail("it does not answer")
            except UnsupportedModeError as error:
                self.end(str(error))
            except ssl.SSLError as error:
                self.end(tls.explain(error))
            except (av.FFmpegError, OSError) as error:
                self._note_closed(str(error.strerror).lower())
            except Exception as error:
                self.end(f"it cannot be read ({type(error).__name__})")
            self._closed.wait()  # the packets that are left refer to the container
            if container:
                container.close()
            self._opener.close()

    def _fail(self, fault: str) -> None:
        """FFmpeg sees only an empty file where a download failed, so the downloader's fault comes first."""
        if (downloader := self._opener.downloader) and downloader.fault:
            self._end_by_status(downloader.status)
            fault = downloader.fault
        self.end(fault)

    def _note_closed(self, fault: str) -> None:
        """Without a Content-Length, FFmpeg reports the end of a file as an error."""
        now = perf_counter()
        if self._may_be_file and not self.fault and self._replays.was_file(now, now < self._trial_end):
            self._end_as_file()
        self._fail(fault)

    def _end_as_file(self) -> None:
        with self._changed:
            self._packets.clear()
            self.is_only_a_file = self._replays.has_sent_nothing_else
            self.end(finished_files.FINISHED)

    def _end_by_status(self, status: int | None) -> None:
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            self.is_login_refused = True
            self.end("it refused the user name, password or token")
        elif status == HTTPStatus.NOT_FOUND:
            self.end("it has no stream at that path")

    def _open(self) -> InputContainer:
        # Probing delays the first frame. RTSP describes its streams up front, so it needs less.
        is_rtsp = self._address.scheme.startswith("rtsp")
        options = _OPTIONS | {"analyzeduration": "100000" if is_rtsp else "1000000"}
        if self._address.is_webcam:
            return open_webcam(self._address.target, self._mode, options, OPEN_TIMEOUT)
        return self._opener.open(options)

    def _receive(self, container: InputContainer, log: list[tuple[int, str, str]]) -> None:
        stream = main_video_stream(container)
        if stream is None or stream.codec_context is None:
            return self.end("it has no video that FFmpeg can decode")
        is_http = self._address.scheme.startswith("http")
        if is_http and finished_files.declares_an_end(container):
            return self.end(finished_files.FINISHED)
        for other in container.streams:
            if other is not stream:
                other.discard = Discard.all
        configure_decoder(stream.codec_context, _ONE_THREAD_PIXELS)
        self.is_hls = container.format.name == "hls"
        self._has_timestamps = container.format.name not in _UNTIMED_FORMATS
        with self._changed:
            if self.fault:  # a newer connection has the history by now
                return None
            if is_http and not self.is_hls:  # a playlist says when it has ended
                is_multipart = container.format.name == "mpjpeg"
                self._replays.start_connection(self._started, is_multipart)
                self._may_be_file = True
                if not is_multipart:
                    self._trial_end = perf_counter() + finished_files.TRIAL_SECONDS
            self._stream = stream
            self._changed.notify()
        is_repeating, count = True, 0
        while not self.fault:
            try:
                for packet in container.demux(stream):
                    log.clear()
                    if self.fault:
                        break
                    if not packet.size:  # a damaged frame, or the one without a timestamp that ends a stream
                        with self._changed:
                            self._skipped += packet.pts is not None
                        continue
                    arrival = perf_counter()
                    timestamp = _seconds(packet, packet.dts)
                    if self.is_hls and timestamp is not None:
                        if is_repeating := is_repeating and self._segments.repeats(timestamp):
                            continue
                        if (count := count + 1) > _HLS_PACKETS and packet.is_keyframe and not self._packets:
                            return self._renew(packet, arrival)
                        self._segments.add(timestamp, arrival)
                    with self._changed:
                        shown_at = _seconds(packet, packet.pts) if timestamp is None else timestamp
                        self._pace.add(shown_at, arrival)
                    is_repeat = self._may_be_file and self._replays.is_repeat(packet, timestamp)
                    if self._may_be_file and self._replays.is_file(arrival):
                        return self._end_as_file()
                    if not is_repeat:
                        self._queue(copy_packet(packet) if self._address.is_webcam else packet, arrival)
                self._note_closed("it closed the stream")
            except BlockingIOError:  # how a webcam on macOS says that the next frame is not there yet
                self._closed.wait(0.002)
        return None

    def _renew(self, keyframe: av.Packet, arrival: float) -> None:
        """Ends the connection. The next one starts at the newest segment, which holds this keyframe."""
        last = av.Packet()  # an empty packet flushes the decoder
        last.time_base = keyframe.time_base
        self._queue(last, arrival)
        self.is_renewed = True
        self.end("it was renewed")

    def _queue(self, packet: av.Packet, arrival: float) -> None:
        with self._changed:
            packets = self._packets
            # If decoding has fallen behind, drop the backlog. Decoding can restart only at a keyframe.
            is_late = packet.is_keyframe and packets and arrival - packets[0][1] > self.longest_lag
            if is_late or len(packets) >= _MOST_PACKETS:
                self._skipped += len(packets)
                packets.clear()
            packets.append((packet, arrival))
            self._changed.notify()
