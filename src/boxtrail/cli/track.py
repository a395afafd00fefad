"""`boxtrail track`."""

import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from boxtrail.cli import archive, console, signals
from boxtrail.cli.options import Given, Json, given_of, with_options
from boxtrail.cli.summary import describe_run
from boxtrail.errors import BoxtrailError, DamagedSourceError, InputError, OutputError
from boxtrail.runtime.options import (
    CountingOptions,
    DetectorOptions,
    InputOptions,
    OutputOptions,
    SourceOptions,
    TrackingOptions,
)
from boxtrail.runtime.sinks.checks import check_request
from boxtrail.words import listed

if TYPE_CHECKING:
    from boxtrail.runtime.pipeline.run import Run
    from boxtrail.runtime.sinks.outputs import Outputs
    from boxtrail.runtime.sources.finding.naming import Located

_SOURCE_HELP = (
    "Videos, folders or globs of videos, folders of images, webcam numbers, or RTSP, RTMP and HTTP URLs. "
    "NAME=SOURCE names one. ${VARIABLE} in a URL is read from the environment."
)
_LISTEN_HELP = "HOST:PORT or PORT for --show. Beyond loopback it needs BOXTRAIL_TOKEN."
_FILES_LISTED = 12


@with_options(OutputOptions, CountingOptions, DetectorOptions, TrackingOptions, InputOptions)
def track(
    sources: Annotated[list[str], Argument(help=_SOURCE_HELP, metavar="SOURCE...")],
    show: Annotated[bool, Option("--show", help="Serve a page to watch in a browser.")] = False,
    listen: Annotated[
        str | None, Option(help=_LISTEN_HELP, metavar="ADDRESS", show_default="127.0.0.1:8470")
    ] = None,
    resume: archive.Resume = False,
    cluster: archive.Cluster = None,
    verbose: Annotated[bool, Option("--verbose", help="Also print the time that each stage takes.")] = False,
    as_json: Json = False,
    *,
    given: Given,
) -> None:
    """Track the objects in videos or from cameras."""
    options, files = (
        SourceOptions(**given_of(SourceOptions, given)),
        OutputOptions(**given_of(OutputOptions, given)),
    )
    check_request(files, options, as_json)

    from boxtrail.runtime.archive.finding import find_sources
    from boxtrail.runtime.archive.run import Archive
    from boxtrail.runtime.sources.finding.joining import join_sources

    if options.join:
        if resume or cluster:
            raise InputError("--join tracks one long video, which --resume and --cluster cannot split")
        places = join_sources(sources)
    else:
        found = find_sources(sources)
        together = {"--realtime": options.realtime, "--segment": files.segment, "--show": show or listen}
        if archive.is_wanted(found, files, together, resume, cluster):
            archive.track_all(Archive(found, files, options, resume, cluster), verbose, as_json)
            return
        places = found.places
    _track(places, options, files, show or bool(listen), listen, verbose, as_json)


def _track(
    places: Mapping[str, "Located"],
    options: SourceOptions,
    files: OutputOptions,
    show: bool,
    listen: str | None,
    verbose: bool,
    as_json: bool,
) -> None:
    from boxtrail.runtime.archive.records import mark_as_results
    from boxtrail.runtime.pipeline.starting import start_run
    from boxtrail.runtime.sinks.outputs import Outputs
    from boxtrail.runtime.sources.address import CameraAddress
    from boxtrail.runtime.sources.cameras import heap

    liveness = {name: options.realtime or isinstance(place, CameraAddress) for name, place in places.items()}
    if any(liveness.values()):
        heap.limit_arenas()
    outputs = Outputs(files, liveness, _inputs(places, options), is_shown=show)
    with ExitStack() as stack:
        viewer = None
        if show:
            from boxtrail.runtime.web.address import DEFAULT_ADDRESS
            from boxtrail.runtime.web.viewer import Viewer

            viewer = stack.enter_context(Viewer(listen or DEFAULT_ADDRESS, os.environ.get("BOXTRAIL_TOKEN")))
            console.say(viewer.invitation)
            if not any(liveness.values()):
                console.say("A file is tracked at full speed; add --realtime to watch it at its own.")
        run = start_run(places, dict.fromkeys(places, options))
        if viewer:
            viewer.watch(run)
        run.send_to(outputs, outputs.is_behind)
        if options.join:  # so that the next run does not take the videos for parts
            stack.callback(
                lambda: mark_as_results(path for path in outputs.written if path.suffix.lower() == ".mp4")
            )
        _run_to_end(run, outputs, verbose, as_json)


def _inputs(places: Mapping[str, "Located"], options: SourceOptions) -> list[Path]:
    from boxtrail.files import from_home
    from boxtrail.runtime.sources.base import JoinedFiles

    names = [
        name for name in (options.model, options.tracker, options.detections) if isinstance(name, str | Path)
    ]
    parts = [path for place in places.values() if isinstance(place, JoinedFiles) for path in place.paths]
    return [*map(from_home, names), *parts, *(place for place in places.values() if isinstance(place, Path))]


def _run_to_end(run: "Run", outputs: "Outputs", verbose: bool, as_json: bool) -> None:
    def report(is_whole: bool) -> None:
        written = list(map(str, outputs.written))
        if written:
            console.say(
                f"{'Wrote' if is_whole else 'The results so far are in'} {listed(written, _FILES_LISTED)}"
            )
        for line in describe_run(run, verbose):
            console.say(line)
        if as_json:
            sources = {name: asdict(run.summary(name)) for name in run.sources}
            print(
                json.dumps(
                    {**asdict(run.summary()), "complete": is_whole, "outputs": written, "sources": sources}
                )
            )

    try:
        with run, signals.first_sent_to(run.interrupt), console.progress("Tracking", run.length) as advance:
            for _ in run:
                advance()
    except (DamagedSourceError, KeyboardInterrupt):
        report(is_whole=False)
        outputs.raise_any_fault()
        raise
    except BoxtrailError as error:
        is_of_one_output = isinstance(error, OutputError) and not outputs.have_all_failed
        if is_of_one_output or any(error is source.error for source in run.sources.values()):
            report(is_whole=False)  # the other outputs, or the other sources, ran to their end
        elif outputs.written:
            saved = listed(map(str, outputs.written), _FILES_LISTED)
            raise BoxtrailError(f"{error}; the results so far are in {saved}") from error
        raise
    report(is_whole=True)
