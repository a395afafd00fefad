"""What a run did, kept in constant memory."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from time import perf_counter

from boxtrail.runtime.finders import Finder
from boxtrail.runtime.letterbox import Shape
from boxtrail.runtime.result import Result

TINY_HEIGHT = 12  # input pixels; the finest grid of a YOLO head is 8
_IDS_REMEMBERED = 20_000
_SIZE_SAMPLING = 8  # frames


@dataclass(frozen=True)
class Summary:
    frames: int
    dropped: int
    tracks: int
    seconds: float
    fps: float
    engine: str | None  # None when detections are replayed, like the next two
    precision: str | None
    input_shape: Shape | None
    tracks_by_class: dict[str, int]
    stage_ms: dict[str, float]  # mean per frame; the stages overlap
    tiny_share: float  # of the tracked boxes, those under TINY_HEIGHT in the detector's input


class Tally:
    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._frames = 0
        self._started = self._ended = 0.0
        self._stage_seconds: defaultdict[str, float] = defaultdict(float)
        # A track counts under its last class. Ids unseen for a whole generation are folded into a count.
        self._recent: dict[int, int] = {}
        self._older: dict[int, int] = {}
        self._retired: Counter[int] = Counter()
        self._sampled_boxes = self._tiny_boxes = 0

    def start_clock(self) -> None:
        self._started = self._started or perf_counter()

    def add_time(self, stage: str, seconds: float) -> None:
        self._stage_seconds[stage] += seconds
        self._ended = perf_counter()

    def add(self, result: Result) -> None:
        tracks = result.tracks
        self._frames += 1
        self._recent.update(zip(tracks.ids.tolist(), tracks.classes.tolist(), strict=True))
        if len(self._recent) > _IDS_REMEMBERED:
            self._retired.update(label for id_, label in self._older.items() if id_ not in self._recent)
            self._older, self._recent = self._recent, {}
        if self._frames % _SIZE_SAMPLING == 1:
            heights = tracks.xyxy[:, 3] - tracks.xyxy[:, 1]
            self._sampled_boxes += len(heights)
            self._tiny_boxes += int((heights < TINY_HEIGHT * self._finder.letterbox.scale[1]).sum())

    def summary(self) -> Summary:
        finder, frames = self._finder, self._frames
        by_class: Counter[str] = Counter()
        for label, count in (self._retired + Counter((self._older | self._recent).values())).items():
            by_class[finder.names[label]] += count
        seconds = self._ended - self._started if frames else 0.0
        return Summary(
            frames=frames,
            dropped=0,  # a file or an iterable waits for the detector
            tracks=by_class.total(),
            seconds=seconds,
            fps=frames / seconds if frames else 0.0,
            engine=finder.engine,
            precision=finder.precision,
            input_shape=finder.letterbox.input_shape if finder.engine else None,
            tracks_by_class=dict(by_class.most_common()),
            stage_ms={stage: 1e3 * total / max(frames, 1) for stage, total in self._stage_seconds.items()},
            tiny_share=self._tiny_boxes / max(self._sampled_boxes, 1),
        )
