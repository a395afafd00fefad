"""The jobs of a source under `--focus auto`, made on the thread that hands them out."""

from collections.abc import Iterator
from dataclasses import dataclass
from queue import SimpleQueue
from time import perf_counter

from boxtrail.boxes import Detections, Tracks
from boxtrail.runtime.detection.frame_detector import FrameDetections, ModelDetector
from boxtrail.runtime.focus.effort import Effort
from boxtrail.runtime.focus.looks import Look, Mosaic
from boxtrail.runtime.focus.planner import Planner
from boxtrail.runtime.frames.pictures import Picture
from boxtrail.runtime.pipeline.detecting import FrameJob, Job, JobMaker
from boxtrail.runtime.sources import Frame, Source


@dataclass(slots=True)
class MosaicJob(Job):
    """One input of a look. The workers share a look's inputs between them."""

    detector: ModelDetector
    mosaic: Mosaic
    picture: Picture
    found: FrameDetections | None = None

    def run(self, worker: int) -> None:
        self.found = self.detector.detect_in(self.mosaic, self.picture, worker)


@dataclass(slots=True)
class _LookUnderWay:
    """It follows its mosaics through the pool, so they are done when the tracking thread gets it."""

    planner: Planner
    look: Look
    parts: list[MosaicJob]
    outcomes: "SimpleQueue[tuple[Look, Detections, Tracks] | None]"

    def merged(self) -> FrameDetections:
        started, found = perf_counter(), [part.found for part in self.parts if part.found]
        detections = self.planner.merge(self.look, [each.detections for each in found])
        seconds = {"boxes": perf_counter() - started, "letterbox": 0.0, "inference": 0.0}
        for each in found:
            for stage, spent in each.seconds.items():
                seconds[stage] += spent
        return FrameDetections(detections, None, seconds, self.look.pixels)

    def report(self, detections: Detections, tracks: Tracks) -> None:
        self.outcomes.put((self.look, detections, tracks))


class FocusJobMaker(JobMaker):
    """Plans each look from the tracks of earlier ones.

    A file's plan uses all but a fixed number of the latest looks, and waits for their tracks if it must. So
    it does not depend on timing. A live source's plan uses the tracks that are ready.
    """

    def __init__(self, name: str, source: Source, detector: ModelDetector) -> None:
        super().__init__(name, source, detector, detect_every=1)
        self._model, self._is_live = detector, source.is_live
        self._effort = effort = Effort(on_gpu=detector.engine.gpu is not None)
        self._planner = Planner(
            detector.letterbox,
            source.shape,
            source.frame_rate,
            small_shape=detector.small_shape,
            effort=effort.level,
            lag=effort.lag,
        )
        self._outcomes: SimpleQueue[tuple[Look, Detections, Tracks] | None] = SimpleQueue()
        self._unobserved = 0  # looks

    def jobs(self, frame: Frame, lateness: float = 0.0) -> Iterator[Job | None]:
        planner, picture, seconds = self._planner, frame.picture, 0.0
        if not self._model.has_first_proportions(picture):  # its crops would be stretched
            yield from super().jobs(frame)
            return
        started = perf_counter()
        thumbnail = picture.grey(planner.thumbnail_shape, self._model.letterbox.part)
        while not self._outcomes.empty() if self._is_live else self._unobserved > self._effort.lag:
            seconds += perf_counter() - started
            while (outcome := self._outcomes.get()) is None:
                yield None
            started = perf_counter()
            planner.observe(*outcome)
            self._unobserved -= 1
        if self._is_live:
            planner.effort = self._effort.adjusted(frame.time, lateness)
        look = planner.plan(frame.time, thumbnail, frame.is_last)
        job = FrameJob(self._name, frame, self._model, None, planning=seconds + perf_counter() - started)
        if look:
            parts = [MosaicJob(self._model, mosaic, picture) for mosaic in look.mosaics]
            job.look = _LookUnderWay(planner, look, parts, self._outcomes)
            self._unobserved += 1
            yield from parts
        yield job

    def wake(self) -> None:
        if not self._is_live:
            self._outcomes.put(None)
