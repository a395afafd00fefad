"""The caller's thread: one source's detections in; its tracks, counts and results out."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from boxtrail.boxes import Detections, Tracks
from boxtrail.counting.borders import outside, pack
from boxtrail.counting.counter import Counted, Counter
from boxtrail.counting.regions import CountingRules
from boxtrail.counting.state import LOST_AFTER
from boxtrail.formats.tables import FocusNote
from boxtrail.runtime.detection.frame_detector import FrameDetector
from boxtrail.runtime.focus.motion import MotionBetweenLooks
from boxtrail.runtime.focus.planner import tracker_settings
from boxtrail.runtime.options import SourceOptions
from boxtrail.runtime.pipeline.detecting import FrameJob
from boxtrail.runtime.pipeline.result import Notice, Result
from boxtrail.runtime.pipeline.summary import SourceStatistics
from boxtrail.runtime.sources import Frame, Source
from boxtrail.trackers.carrying import Carrier
from boxtrail.trackers.gaps import GapFiller
from boxtrail.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

_DOUBT_PERIOD = 16  # frames between two questions to the tracker, as each takes a microsecond
_Pending = tuple[FrameJob, Detections, float]  # a frame whose tracks are not final yet, with its latency


class SourceTracker:
    def __init__(
        self,
        name: str,
        source: Source,
        detector: FrameDetector,
        options: SourceOptions,
        rules: CountingRules,
        statistics: SourceStatistics,
        focus: FocusNote | None = None,
    ) -> None:
        self._name, self._source, self._names = name, source, detector.names
        self._min_score, self._rules, self._statistics = options.min_score, rules, statistics
        self._focus, self._conf, self._max_detections = focus, options.conf, options.max_detections
        settings = tracker_settings(options.tracker_settings) if focus else options.tracker_settings
        every = max(options.detect_every or 1, detector.detect_every)
        rate = source.frame_rate / every
        # Each detection stands for that many frames, or a weak object would wait as much longer for its id.
        settings = replace(settings, evidence_needed=settings.evidence_needed / every)
        # Drops, outages and uneven skips make a count of frames untrue.
        if (source.is_live or focus) and settings.counts_updates:
            settings = replace(settings, counts_updates=False, lifetime=settings.lifetime / rate)
        self._tracker = Tracker(settings, rate)
        self._motion = None
        if focus and settings.compensates_motion:
            self._motion = MotionBetweenLooks(source.shape, source.pixel_aspect, focus.area)
        self._ids_expire_after = max(LOST_AFTER, settings.longest_lifetime)
        self._has_warned = False
        waits = not source.is_live and (focus.waits if focus else True)
        self._fillers: list[Any] = (
            [Carrier(waits, ends_lost=bool(focus))] if focus or every > 1 or detector.skipped else []
        )
        self._fillers += [GapFiller()] if options.fill_gaps or (focus and waits) else []
        self._ignored = pack(rules.ignored)
        class_wait = 0 if source.is_live else None
        self.counter = statistics.counter = Counter(
            rules=rules, names=detector.names, class_wait=class_wait, keep_lost=options.keep_lost or 0.0
        )
        self.last_frame = Frame(0, 0.0, source.first)  # of the newest result

    def track(self, job: FrameJob) -> Iterator[Result]:
        """The results that this frame completes."""
        if job.look:
            job.found = job.look.merged()
        frame, found, started = job.frame, job.found, perf_counter()
        detections, tracks = found.detections if found else Detections.empty(), None
        if found:
            if self._rules.ignored:
                detections = detections[outside(detections.xyxy, self._rules.anchor, self._ignored)]
            if self._focus:
                detections, tracks = self._track_look(job, detections)
            else:
                tracks = self._tracker.update(detections, frame.time, motion=job.motion)
            self._statistics.add_look(found.pixels)
        if frame.number % _DOUBT_PERIOD == 0 or frame.is_last:
            self._warn_of_doubt()
        ended = perf_counter()
        stages = {
            "decoding": frame.read_seconds,
            **({"planning": job.planning} if job.planning else {}),
            **(found.seconds if found else {}),
            "tracking": ended - started,
        }
        self._statistics.add_times(stages)
        return self._results([((job, detections, ended - frame.read_at), tracks)], flushes=frame.is_last)

    def _warn_of_doubt(self) -> None:
        if not self._has_warned and self._tracker.doubts_direction:
            self._has_warned = True
            logger.warning(
                "%s: evenly spaced objects move about half their spacing in a frame, so their "
                "direction and ids may be wrong; use a higher frame rate, or start with an empty scene",
                self._name,
            )

    def flush(self) -> Iterator[Result]:
        """The results that were held back to fill their gaps."""
        return self._results([], flushes=True)

    def wait(self) -> Notice:
        """Let time pass for the counts of a camera that is down, so that its zones empty."""
        last = self.last_frame
        silence = perf_counter() - last.read_at
        now = replace(last, time=last.time + silence, clock=last.clock and last.clock + silence)
        counted = self._count(Tracks.empty(), now, is_end=silence > self._ids_expire_after)
        return Notice(self._name, now.time, now.clock, counted, is_down=True)

    def end(self, is_whole: bool) -> Notice:
        """Settle what is still open. `is_whole` is false if the run was cut short."""
        last, is_damaged = self.last_frame, bool(self._source.damage)
        counted = self._with_source(self.counter.finish(), last)
        return Notice(self._name, last.time, last.clock, counted, has_ended=is_whole, is_damaged=is_damaged)

    def _track_look(self, job: FrameJob, boxes: Detections) -> tuple[Detections, Tracks]:
        """Under focus. Returns the boxes that the tracker was given, and its tracks."""
        frame, detections = job.frame, boxes
        if job.look and len(boxes):  # merging lowers the scores of cut boxes, and joins several inputs' boxes
            best = np.argsort(-boxes.scores, kind="stable")[: self._max_detections]
            detections = boxes[best[boxes.scores[best] > self._conf]]
        motion = self._motion.estimate(frame.picture, detections) if self._motion else None
        tracks = self._tracker.update(detections, frame.time, motion=motion)
        if job.look:  # a copy, since the caller may change its results before the planner reads them
            job.look.report(boxes, tracks[np.arange(len(tracks))])
        return detections, tracks

    def _results(self, frames: list[tuple[_Pending, Any]], flushes: bool) -> Iterator[Result]:
        for filler in self._fillers:
            frames = [
                done for item, tracks in frames for done in filler.push(item, item[0].frame.time, tracks)
            ]
            frames += filler.flush() if flushes else []
        source = self._source
        for (job, detections, latency), tracks in frames:
            frame = self.last_frame = job.frame
            tracks = tracks[tracks.scores >= self._min_score] if self._min_score else tracks
            result = Result(
                frame.number,
                frame.time,
                tracks,
                detections,
                self._names,
                latency,
                source.shape,
                frame.picture,
                self._count(tracks, frame, frame.is_last),
                self._name,
                frame.clock,
                job.found is None,
                frame.dropped,
                source.frame_rate,
                source.pixel_aspect,
                self._focus,
            )
            self._statistics.add(result)
            yield result

    def _count(self, tracks: Tracks, frame: Frame, is_end: bool) -> Counted:
        counted = self.counter.update(tracks, frame.time, frame.number)
        return self._with_source(counted.followed_by(self.counter.finish()) if is_end else counted, frame)

    def _with_source(self, counted: Counted, now: Frame) -> Counted:
        if not counted.events:
            return counted
        events = [
            replace(event, source=self._name, clock=now.clock and round(now.clock - now.time + event.time, 3))
            for event in counted.events
        ]
        return replace(counted, events=events)
