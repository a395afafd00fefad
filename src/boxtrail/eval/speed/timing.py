"""Timing one set-up on one clip. `measure` expects a process of its own."""

import itertools
import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from boxtrail.errors import DamagedSourceError
from boxtrail.eval.report.columns import input_text
from boxtrail.eval.speed.hardware import peak_memory_mb
from boxtrail.runtime.detection.detector import Detector, place
from boxtrail.runtime.engines import Session
from boxtrail.runtime.frames.crop import Crop, cut
from boxtrail.runtime.frames.letterbox import Letterbox
from boxtrail.runtime.models.model_file import ModelFile
from boxtrail.runtime.options import DetectorOptions, SourceOptions
from boxtrail.runtime.pipeline.run import Run
from boxtrail.runtime.pipeline.starting import start_run
from boxtrail.runtime.sources import Frame, Source, open_source
from boxtrail.runtime.sources.files.samples import footage_of
from boxtrail.trackers.tracker import Tracker
from boxtrail.validation import values_of

_FEWEST_ROUNDS = 3  # however slow the model; a round is one frame for each worker
_SAMPLE_FRAMES = 16  # kept in memory, for the timings that leave decoding out


@dataclass(frozen=True)
class TimedClip:
    path: Path
    max_frames: int | None = None


@dataclass(frozen=True)
class TimingBudget:
    repeats: int
    seconds: float  # the length of each repeat


@dataclass(frozen=True)
class ParentProcess:
    """What the timing process needs to know about the process that starts it."""

    folder: Path  # the working directory, which the user's relative paths start from
    workers: int  # how many frames the engine infers at once
    time: float  # `time.time()` just before the timing process was started


class LoopedSource(Source):
    """A clip played over and over, so that a short one can be timed for as long as a long one."""

    def __init__(self, clip: TimedClip, frame_rate: float | None = None) -> None:
        self._clip, self._open = clip, partial(open_source, clip.path, frame_rate)
        self._source = self._open()
        self.name, self.first, self.stored = self._source.name, self._source.first, self._source.stored
        self.frame_rate, self.pixel_aspect = self._source.frame_rate, self._source.pixel_aspect

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        numbers, offset = itertools.count(1), 0.0
        while True:
            for frame in itertools.islice(self._source.frames(start), self._clip.max_frames):
                yield Frame(next(numbers), offset + frame.time, frame.picture)
            if self._source.damage:
                raise DamagedSourceError(self._source.damage)
            offset += frame.time + 1 / self.frame_rate
            self._source.close()
            self._source = self._open()

    def close(self) -> None:
        self._source.close()


def measure(
    clip: TimedClip, budget: TimingBudget, options: SourceOptions, parent: ParentProcess
) -> dict[str, Any]:
    """Time the pipeline, the engine alone, and single frames."""
    os.chdir(parent.folder)
    with start_run({"clip": LoopedSource(clip, options.frame_rate)}, {"clip": options}) as run:
        next(run)
        row: dict[str, Any] = {"startup_seconds": time.time() - parent.time}
        row |= _time_pipeline(run, budget, parent.workers)
        row["peak_memory_mb"] = peak_memory_mb()

    with closing(LoopedSource(clip)) as source:
        detector = Detector(**values_of(options, DetectorOptions))
        letterbox = detector.letterbox(source.shape, source.pixel_aspect, Crop.read(options.crop))
        detector = detector.for_footage(footage_of(source), letterbox)  # with the engine that the run had
        frames = list(itertools.islice(source.frames(), _SAMPLE_FRAMES))
        row["engine_fps"] = _time_engine(detector, letterbox, frames, budget.seconds)
        shown = source.shape[0], round(source.shape[1] * source.pixel_aspect)
        images = [cut(frame.picture.bgr(shown), letterbox.part) for frame in frames]
        latencies = _time_single_frames(detector, Tracker(options.tracker_settings), images, budget.seconds)
    row |= _percentiles("latency", latencies)
    row["parameters"] = _count_parameters(detector.model)
    row["device"], row["gpu"] = detector.engine.device, detector.engine.gpu and str(detector.engine.gpu)
    return row


def _time_pipeline(run: Run, budget: TimingBudget, workers: int) -> dict[str, Any]:
    _time_repeat(run, workers, budget.seconds / 2)  # the warm-up
    before = run.summary()
    repeats = [_time_repeat(run, workers, budget.seconds) for _ in range(budget.repeats)]
    after = run.summary()
    assert after.input_shape
    frames = after.frames - before.frames
    rates = [repeat.fps for repeat in repeats]
    return {
        "engine": after.engine,
        "precision": after.precision,
        "focus": after.focus,
        "input_shape": after.input_shape,
        "input": input_text(after.input_shape),
        "fps": float(np.median(rates)),
        "fps_min": min(rates),
        "fps_max": max(rates),
        "fps_spread_percent": float(100 * np.ptp(rates) / np.median(rates)),
        "fps_repeats": rates,
        "frames_timed": frames,
        "detections_per_frame": float(
            np.mean([count for repeat in repeats for count in repeat.detections] or [0])
        ),
        **_percentiles("queued_latency", [value for repeat in repeats for value in repeat.latencies]),
        "stage_ms": {
            stage: (mean * after.frames - before.stage_ms.get(stage, 0) * before.frames) / frames
            for stage, mean in after.stage_ms.items()
        },
    }


@dataclass(frozen=True)
class _TimedRepeat:
    fps: float
    latencies: list[float]
    detections: list[int]  # in each frame that was not skipped


def _time_repeat(run: Run, workers: int, seconds: float) -> _TimedRepeat:
    """Take one frame per worker at a time: they finish together, so a part of a round would skew the FPS."""
    started = perf_counter()
    latencies: list[float] = []
    detections: list[int] = []
    while len(latencies) < _FEWEST_ROUNDS * workers or perf_counter() - started < seconds:
        for _ in range(workers):
            result = next(run)
            latencies.append(result.latency)
            detections += [] if result.skipped else [len(result.detections)]
    return _TimedRepeat(len(latencies) / (perf_counter() - started), latencies, detections)


def _time_engine(detector: Detector, letterbox: Letterbox, frames: list[Frame], seconds: float) -> float:
    """The engine's FPS alone, with the pipeline's concurrency. Content can matter, so frames are real."""
    sessions = detector.open_sessions(letterbox.input_shape, detector.concurrency)
    inputs = [np.empty_like(sessions[0].pixels) for _ in frames]
    for frame, pixels in zip(frames, inputs, strict=True):
        place(frame.picture, letterbox, pixels)

    def rate(session: Session) -> float:
        def infer(index: int) -> None:
            session.pixels[:] = inputs[index % len(inputs)]
            session.infer()

        return float(1 / np.mean(_time_calls(infer, seconds)))

    with ThreadPoolExecutor(len(sessions)) as pool:
        return sum(pool.map(rate, sessions))


def _time_single_frames(
    detector: Detector, tracker: Tracker, images: list[np.ndarray], seconds: float
) -> list[float]:
    """The seconds from an image to its tracks, with no other frame under way."""
    images = images + images[-2:0:-1]  # there and back, so that the tracker sees no cut

    def step(index: int) -> None:
        image = images[index % len(images)]
        tracker.update(detector(image), image=image)

    return _time_calls(step, seconds)


def _time_calls(step: Callable[[int], None], seconds: float) -> list[float]:
    """The duration of each call, after two that warm up."""
    step(0)
    step(1)
    marks = [perf_counter()]
    while len(marks) <= _FEWEST_ROUNDS or marks[-1] - marks[0] < seconds:
        step(len(marks) + 1)
        marks.append(perf_counter())
    return np.diff(marks).tolist()


def _percentiles(name: str, seconds: list[float]) -> dict[str, float]:
    ranks = {f"{name}_p{rank}_ms": 1e3 * float(np.percentile(seconds, rank)) for rank in (50, 95, 99)}
    return {**ranks, f"{name}_samples": len(seconds)}


def _count_parameters(model: ModelFile) -> int | None:
    import onnx  # not above, where it would count towards the start-up time and the peak memory

    if model.plan is not None:  # a TensorRT plan does not tell
        return None
    graph = onnx.load(model.path, format="protobuf", load_external_data=False).graph
    return sum(math.prod(weight.dims) for weight in graph.initializer)
