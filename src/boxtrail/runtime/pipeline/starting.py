"""`boxtrail.track`: from sources and options to a run."""

import threading
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial

from boxtrail.errors import InputError
from boxtrail.runtime.detection.frame_detector import FrameDetector
from boxtrail.runtime.detection.model_cache import ModelCache
from boxtrail.runtime.focus.rehearsal import rehearse
from boxtrail.runtime.options import RunOptions, SourceOptions
from boxtrail.runtime.pipeline.run import Run
from boxtrail.runtime.pipeline.running_source import RunningSource
from boxtrail.runtime.sources import Source, open_source
from boxtrail.runtime.sources.address import CameraAddress
from boxtrail.runtime.sources.cameras.camera import Camera
from boxtrail.runtime.sources.files.samples import footage_of
from boxtrail.runtime.sources.finding.joining import join_sources
from boxtrail.runtime.sources.finding.naming import Located, name_sources
from boxtrail.runtime.sources.paced import PacedSource
from boxtrail.trackers.settings import Settings
from boxtrail.trackers.tracker import Tracker
from boxtrail.validation import takes


@takes(RunOptions)
def track(options: RunOptions) -> Run:
    """Track a video, a folder of images, a camera or an iterable of BGR arrays; or a list or dict of them.

    Loop over what it returns for one result a frame. Files, a lone camera and the model are opened at once,
    so that a mistake in any is raised here. Frames are read as results are asked for, a few ahead.
    """
    places = join_sources(options.source) if options.join else name_sources(options.source)
    return start_run(places, dict.fromkeys(places, options))


def start_run(
    places: Mapping[str, Located],
    options: Mapping[str, SourceOptions],
    models: ModelCache | None = None,
    all_names: Collection[str] = (),
) -> Run:
    """Each source has its own options. An archive passes its models, and the names of all its videos."""
    settings = [own.tracker_settings for own in options.values()]
    rules = {name: own.counting_rules.for_source(name, all_names or places) for name, own in options.items()}
    is_focused = any(own.is_focused and not own.detections for own in options.values())
    _check_kinds(places, options)
    models = ModelCache() if models is None else models
    with ExitStack() as on_failure:
        sources: dict[str, Source] = {}
        for name, place in places.items():
            sources[name] = _open(name, place, options[name], is_alone=len(places) == 1)
            on_failure.callback(sources[name].close)
        ready = {name: footage_of(source) for name, source in sources.items() if source.state == "live"}
        workers = min(models.concurrency(own, ready.get(name)) for name, own in options.items())
        if all(source.is_live for source in sources.values()):
            workers = min(
                workers, len(sources)
            )  # each offers one frame at a time, which more cores do sooner

        def open_detector(name: str) -> FrameDetector:
            return models.open(options[name], footage_of(sources[name]), workers)

        running = {
            name: RunningSource(name, source, options[name], rules[name], partial(open_detector, name))
            for name, source in sources.items()
        }
        # The engine compiles without the GIL, so the kernels load meanwhile, and before any camera answers.
        # Ctrl-C does not wait for that: their first compilation is long.
        loader = threading.Thread(target=_load_kernels, args=(settings[0], is_focused), name="boxtrail")
        loader.start()
        for name in ready:
            running[name].prepare()
        loader.join()
        run = Run(running, workers)
        on_failure.pop_all()
    return run


def _load_kernels(settings: Settings, is_focused: bool) -> None:
    Tracker(settings)
    if is_focused:
        rehearse()


def _check_kinds(places: Mapping[str, Located], options: Mapping[str, SourceOptions]) -> None:
    """Refuse an option that none of the sources which have it can use."""
    cameras = {name: place for name, place in places.items() if isinstance(place, CameraAddress)}
    webcams = {name for name, place in cameras.items() if place.is_webcam}

    def having(option: str) -> set[str]:
        return {name for name, own in options.items() if getattr(own, option)}

    if having("start") & cameras.keys():
        raise InputError("--start is for files, not cameras")
    if having("frame_rate") and having("frame_rate") <= cameras.keys() - webcams:
        raise InputError("--frame-rate is for files and webcams; a network camera sets its own")
    if having("webcam_size") and not having("webcam_size") & webcams:
        raise InputError("--webcam-size is for webcams, and there is none among the sources")
    if having("detections") & cameras.keys() or len(having("detections")) > 1:
        raise InputError("--detections replays one file, not a camera or several sources")


def _open(name: str, place: Located, options: SourceOptions, is_alone: bool) -> Source:
    if isinstance(place, CameraAddress):
        camera = Camera(name, place, is_alone, options.webcam_size, options.frame_rate)
        if is_alone:
            camera.connect()
        return camera
    source = open_source(place, options.frame_rate)
    return PacedSource(source) if options.realtime else source
