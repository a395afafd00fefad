"""What a run did, kept in constant memory."""

import collections
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from boxtrail.counting.counter import Counter
from boxtrail.runtime.detection.frame_detector import FrameDetector
from boxtrail.runtime.frames.letterbox import Shape
from boxtrail.runtime.pipeline.result import Result

TINY_HEIGHT = 12  # input pixels; the finest grid of a YOLO head is 8
_SIZE_SAMPLING = 8  # frames


@dataclass(frozen=True)
class Summary:
    frames: int
    dropped: int
    reconnects: int
    tracks: int
    seconds: float
    fps: float
    engine: str | None  # None when detections are replayed, like the next three
    device: str | None
    precision: str | None
    input_shape: Shape | None  # of several, the largest
    focus: str  # auto or off: which ran, or which made the recording
    looked_share: float | None  # of the frames, those that the model ran on; None in a replay, like the next
    pixel_share: float | None  # the pixels that it ran on, where the whole of every frame is 1
    tracks_by_class: dict[str, int]
    stage_ms: dict[str, float]  # mean per frame; the stages overlap
    tiny_share: float  # of the tracked boxes, those under TINY_HEIGHT in the detector's input
    counts: dict[str, Any]  # empty for several sources together, like the next
    counts_by_class: dict[str, Any]


class SourceStatistics:
    """Frame counts and timings for one source."""

    def __init__(self) -> None:
        self.detector: FrameDetector | None = None  # until the source has a first frame
        self.counter: Counter | None = None  # likewise
        self.frames = self.dropped = 0
        self.is_focused = False
        self.looks = self.pixels = 0
        self.started = self.ended = 0.0
        self.stage_seconds: defaultdict[str, float] = defaultdict(float)
        self.sampled_boxes = self.tiny_boxes = 0

    def start_clock(self) -> None:
        self.started = perf_counter()

    def add_times(self, seconds_by_stage: dict[str, float]) -> None:
        for stage, seconds in seconds_by_stage.items():
            self.stage_seconds[stage] += seconds
        self.ended = perf_counter()

    def add_look(self, pixels: int) -> None:
        self.looks += pixels > 0
        self.pixels += pixels

    def add(self, result: Result) -> None:
        tracks = result.tracks
        self.frames += 1
        self.dropped += result.dropped
        if self.frames % _SIZE_SAMPLING == 1:
            assert self.detector
            heights = tracks.xyxy[:, 3] - tracks.xyxy[:, 1]
            self.sampled_boxes += len(heights)
            self.tiny_boxes += int((heights < TINY_HEIGHT * self.detector.letterbox.scale[1]).sum())


def summarise(sources: Sequence[SourceStatistics], reconnects: int) -> Summary:
    detectors = [source.detector for source in sources if source.detector]
    largest = max(detectors, key=lambda detector: _area(detector.letterbox.input_shape), default=None)
    engine = largest.engine if largest else None
    counter = sources[0].counter if len(sources) == 1 else None
    by_class = sum((each.counter.tracks_by_class for each in sources if each.counter), collections.Counter())
    stage_seconds: defaultdict[str, float] = defaultdict(float)
    for source in sources:
        for stage, seconds in source.stage_seconds.items():
            stage_seconds[stage] += seconds
    frames = sum(source.frames for source in sources)
    seconds = max(source.ended for source in sources) - sources[0].started if frames else 0.0
    sampled_boxes = sum(source.sampled_boxes for source in sources)
    whole = sum(each.frames * _area(each.detector.letterbox.input_shape) for each in sources if each.detector)
    return Summary(
        frames=frames,
        dropped=sum(source.dropped for source in sources),
        reconnects=reconnects,
        tracks=by_class.total(),
        seconds=seconds,
        fps=frames / seconds if frames else 0.0,
        engine=engine.name if engine else None,
        device=engine.device if engine else None,
        precision=engine.precision if engine else None,
        input_shape=largest.letterbox.input_shape if largest and engine else None,
        focus="auto" if any(source.is_focused for source in sources) else "off",
        looked_share=sum(source.looks for source in sources) / max(frames, 1) if engine else None,
        pixel_share=sum(source.pixels for source in sources) / max(whole, 1) if engine else None,
        tracks_by_class=dict(by_class.most_common()),
        stage_ms={stage: 1e3 * total / max(frames, 1) for stage, total in stage_seconds.items()},
        tiny_share=sum(source.tiny_boxes for source in sources) / max(sampled_boxes, 1),
        counts=counter.counts if counter else {},
        counts_by_class=counter.counts_by_class if counter else {},
    )


def _area(shape: Shape) -> int:
    return shape[0] * shape[1]
