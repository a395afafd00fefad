"""One source of a run, with the stage that each thread runs for it."""

import logging
from collections.abc import Callable, Iterator

from boxtrail.counting.counter import Counter
from boxtrail.counting.regions import CountingRules
from boxtrail.errors import BoxtrailError
from boxtrail.formats.tables import FocusNote
from boxtrail.runtime.detection.frame_detector import FrameDetector, ModelDetector
from boxtrail.runtime.frames.crop import Crop
from boxtrail.runtime.options import SourceOptions
from boxtrail.runtime.pipeline.detecting import JobMaker
from boxtrail.runtime.pipeline.focusing import FocusJobMaker
from boxtrail.runtime.pipeline.reading import read_frames
from boxtrail.runtime.pipeline.result import Notice, Status
from boxtrail.runtime.pipeline.summary import SourceStatistics
from boxtrail.runtime.pipeline.tracking import SourceTracker
from boxtrail.runtime.sources import Frame, Source

logger = logging.getLogger(__name__)


class RunningSource:
    """The stages are made once the source has a first frame, which for a camera may be much later."""

    jobs: JobMaker
    detector: FrameDetector

    def __init__(
        self,
        name: str,
        source: Source,
        options: SourceOptions,
        rules: CountingRules,
        open_detector: Callable[[], FrameDetector],
    ) -> None:
        self.name, self.source, self.options = name, source, options
        self._rules, self._open_detector = rules, open_detector
        self.statistics = SourceStatistics()
        self.tracker: SourceTracker | None = None
        self.error: Exception | None = None  # why it was given up
        self.has_ended = False

    def prepare(self) -> None:
        name, source, options = self.name, self.source, self.options
        self.detector = self.statistics.detector = self._open_detector()
        self._rules.warn_if_outside_frame(name, source.shape)
        focus = self.detector.recorded_focus
        if isinstance(self.detector, ModelDetector) and self.detector.is_focused:
            self.jobs, focus = FocusJobMaker(name, source, self.detector), self._focus_note()
        else:
            self.jobs = JobMaker(name, source, self.detector, options.detect_every or 1)
        self.statistics.is_focused = focus is not None
        self.tracker = SourceTracker(
            name, source, self.detector, options, self._rules, self.statistics, focus
        )

    def _focus_note(self) -> FocusNote:
        source = self.source
        crop = self.detector.letterbox.crop or Crop(0, 0, *source.shape[::-1])
        # An iterable's next frame may wait for this one's result, so no result can wait for later frames.
        waits = not source.is_live and source.stored is not None
        return FocusNote((crop.x, crop.y, crop.x + crop.width, crop.y + crop.height), waits)

    def frames(self) -> Iterator[Frame]:
        try:
            if not self.source.connect():
                return
            if not self.tracker:
                self.prepare()
        except BoxtrailError as error:
            self.give_up(error)
            return
        yield from read_frames(self.source, self.options)

    def give_up(self, error: Exception) -> None:
        """One camera's fault is raised at the end of the run, and the others carry on until then."""
        is_ours = isinstance(error, BoxtrailError)
        logger.error("%s", error if is_ours else f"{self.source.name} was given up: {type(error).__name__}")
        self.error = error

    def end(self, is_whole: bool) -> Notice:
        self.has_ended = True
        if self.tracker:
            return self.tracker.end(is_whole)
        return Notice(self.name, 0.0, None, Counter(rules=self._rules).finish(), has_ended=is_whole)

    def status(self) -> Status:
        state = "ended" if self.has_ended else self.source.state
        return Status(state, self.statistics.frames, self.statistics.dropped, self.source.reconnects)
