"""Loaded models, shared between the sources of a run, and between the runs of an archive."""

import threading

from boxtrail.runtime.detection.detector import Detector
from boxtrail.runtime.detection.frame_detector import FrameDetector, ModelDetector
from boxtrail.runtime.detection.replay import RecordedDetector
from boxtrail.runtime.engines.base import cpu_concurrency
from boxtrail.runtime.frames.crop import Crop
from boxtrail.runtime.frames.footage import Footage
from boxtrail.runtime.options import DetectorOptions, SourceOptions
from boxtrail.validation import values_of


class ModelCache:
    def __init__(self) -> None:
        self._detectors: dict[str, Detector] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._detectors)

    def concurrency(self, options: SourceOptions, footage: Footage | None) -> int:
        """How many frames to detect at once. It loads the model, and checks the engine on any footage."""
        crop = Crop.read(options.crop)
        if options.detections:
            return cpu_concurrency()
        detector = self._detector(options)
        if footage:
            detector.check_engine(
                footage.first, detector.letterbox(footage.first.shape, footage.pixel_aspect, crop)
            )
        return detector.concurrency

    def open(self, options: SourceOptions, footage: Footage, workers: int) -> FrameDetector:
        """Any thread may call it, while other sources are running."""
        with_grey = options.tracker_settings.compensates_motion
        if options.detections:
            return RecordedDetector(options.detections, options, footage, with_grey)
        with self._lock:
            detector, crop = self._detector(options), Crop.read(options.crop)
            return ModelDetector(detector, footage, crop, with_grey, workers, options.is_focused)

    def _detector(self, options: SourceOptions) -> Detector:
        values = values_of(options, DetectorOptions)
        if (key := repr(values)) not in self._detectors:
            self._detectors[key] = Detector(**values)
        return self._detectors[key]
