"""The annotated video."""

from fractions import Fraction

import av
import cv2
import numpy as np

from boxtrail.host import usable_cores
from boxtrail.runtime.pipeline.result import Result, Update
from boxtrail.runtime.sinks.base import NO_PICTURE, Destination
from boxtrail.runtime.sinks.drawing import Painter

_TICK = Fraction(1, 90_000)
_SLOWEST_RATE = Fraction(1, 1001)  # only the last frame's duration depends on it
# A fixed quantiser needs no look-ahead, which is a third of the time of this preset.
_X264 = {"preset": "ultrafast", "qp": "26"}
_BT601, _LIMITED_RANGE = 6, 1  # what OpenCV converts to
# Half-second fragments open after a crash. A clean close rewrites them as a plain, seekable MP4.
_CRASH_SAFE = {"movflags": "hybrid_fragmented", "frag_duration": "500000", "flush_packets": "1"}


class VideoSink:
    """H.264 that browsers play."""

    def __init__(self, destination: Destination) -> None:
        self._container = av.open(str(destination.path.absolute()), "w", format="mp4", options=_CRASH_SAFE)
        self._painter = Painter()
        self._origin: float | None = None  # the first frame's time
        self._last_tick = -1

    def _add_stream(self, first: Result) -> None:
        rate = max(Fraction(first.frame_rate).limit_denominator(1001), _SLOWEST_RATE)
        self._stream = self._container.add_stream("libx264", rate, _X264)
        self._stream.time_base = _TICK
        codec = self._stream.codec_context
        # 4:2:0 needs even sides; an odd one gets one more line.
        codec.height, codec.width = (side + side % 2 for side in first.shape)
        codec.pix_fmt, codec.colorspace, codec.color_range = "yuv420p", _BT601, _LIMITED_RANGE
        codec.time_base = _TICK
        codec.sample_aspect_ratio = Fraction(first.pixel_aspect).limit_denominator(10_000)
        codec.thread_type, codec.thread_count = "SLICE", max(1, min(usable_cores() // 2, 8))
        self._frame_ticks = round(1 / rate / _TICK)

    def write(self, update: Update) -> None:
        if isinstance(update, Result) and update.picture is not NO_PICTURE:
            self._encode(update)

    def close(self) -> None:
        with self._container:
            if self._origin is not None:
                self._mux(None)

    def _encode(self, result: Result) -> None:
        image = result.picture.bgr(result.shape)
        self._painter.paint(image, result)
        height, width = result.shape
        if height % 2 or width % 2:
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        planes: np.ndarray = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        if self._origin is None:
            self._add_stream(result)
            self._origin = result.time
        self._last_tick = max(round((result.time - self._origin) / _TICK), self._last_tick + 1)
        frame.pts, frame.time_base = self._last_tick, _TICK
        self._mux(frame)

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._frame_ticks  # it counts only for the last frame
            self._container.mux(packet)
