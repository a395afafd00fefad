"""`boxtrail track` on many videos."""

import json
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from boxtrail.cli import console
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.words import plural

if TYPE_CHECKING:
    from boxtrail.runtime.archive.finding import FoundSources
    from boxtrail.runtime.archive.job import VideoOutcome
    from boxtrail.runtime.archive.run import Archive
    from boxtrail.runtime.options import OutputOptions

_PANEL = "Archives"
_RESUME_HELP = "Redo only what is unfinished, or was made from another video, model or options."
_CLUSTER_HELP = "Track the videos on the Ray cluster whose head is at HOST:PORT, or auto."
_MOST_AT_ONCE = 64  # files; each holds a decoder, a thread and its outputs open

Resume = Annotated[bool, Option("--resume", help=_RESUME_HELP, rich_help_panel=_PANEL)]
Cluster = Annotated[
    str | None, Option("--cluster", help=_CLUSTER_HELP, metavar="ADDRESS", rich_help_panel=_PANEL)
]


def is_wanted(
    found: "FoundSources",
    files: "OutputOptions",
    live: Mapping[str, object],
    resume: bool,
    cluster: str | None,
) -> bool:
    """Files go one after another, unless one of the `live` options or a shared output joins them."""
    from boxtrail.runtime.archive.job import shared_output

    count = len(found.places)
    option = next((name for name, value in live.items() if value), None)
    if resume or cluster is not None:
        if option:
            raise InputError(f"{option} cannot be used with --resume or --cluster")
        return True
    if live["--realtime"] or not all(isinstance(place, Path) for place in found.places.values()):
        return False
    if count > _MOST_AT_ONCE:
        if option:
            raise InputError(f"{option} tracks files side by side, and takes {_MOST_AT_ONCE}, not {count}")
        return True
    return (count > 1 or found.is_expanded) and not option and not shared_output(files, count)


def track_all(archive: "Archive", as_json: bool) -> None:
    totals, started = _Totals(), perf_counter()
    sources: dict[str, VideoOutcome] = {}
    try:
        with (
            console.progress("Videos", len(archive)) as advance,
            redirect_stdout(sys.stderr),  # Ray prints its warnings
            closing(iter(archive)) as outcomes,
        ):
            for outcome in outcomes:
                totals.add(outcome)
                if as_json:
                    sources[outcome.name] = outcome
                _describe(outcome)
                advance()
    except KeyboardInterrupt:
        _report(totals, sources, len(archive), perf_counter() - started, as_json)
        console.say("Run it again with --resume to do the rest.")
        raise
    _report(totals, sources, len(archive), perf_counter() - started, as_json)
    if failed := totals.videos["failed"]:
        raise BoxtrailError(f"{failed} of {len(archive)} videos were skipped, or read only in part")


class _Totals:
    """Frames and tracks are those of this run, and not those of the results that it kept."""

    def __init__(self) -> None:
        self.videos = Counter(tracked=0, reused=0, failed=0)
        self.frames = self.with_tiny_objects = 0
        self.by_class: Counter[str] = Counter()
        self.setup: dict[str, Any] = dict.fromkeys(("engine", "device", "precision", "input_shape"))

    def add(self, outcome: "VideoOutcome") -> None:
        self.videos["failed" if outcome.error else "reused" if outcome.is_reused else "tracked"] += 1
        if summary := outcome.summary:
            self.setup = {key: getattr(summary, key) for key in self.setup}
            if not outcome.is_reused:
                self.frames += summary.frames
                self.with_tiny_objects += summary.tiny_share > 0.5
                self.by_class.update(summary.tracks_by_class)


def _describe(outcome: "VideoOutcome") -> None:
    places, summary = ", ".join(map(str, outcome.outputs)), outcome.summary
    if outcome.error:
        fate = f"what could be read is in {places}" if places else "skipped"
        console.say(f"error: {outcome.name}: {outcome.error}; {fate}")
    elif summary and not outcome.is_reused:
        sizes = f"{plural(summary.frames, 'frame')}, {plural(summary.tracks, 'track')}"
        console.say(f"{outcome.name}: {sizes}; wrote {places}")
        for region, figures in summary.counts.items():
            console.say(
                f"  {region}: " + ", ".join(f"{key} {round(value, 1)}" for key, value in figures.items())
            )


def _report(
    totals: _Totals, sources: Mapping[str, "VideoOutcome"], count: int, seconds: float, as_json: bool
) -> None:
    videos, setup, fps = totals.videos, totals.setup, totals.frames / seconds
    console.say(
        f"Videos: {videos['tracked']} tracked, {videos['reused']} already done, "
        f"{videos['failed']} failed, of {count}"
    )
    if totals.frames:
        height, width = setup["input_shape"]
        detector = f"{setup['engine']} on {setup['device']}, {setup['precision']}, {width}x{height}"
        console.say(f"{plural(totals.frames, 'frame')} in {seconds:.2f} s: {fps:.0f} FPS ({detector})")
    if tiny := totals.with_tiny_objects:
        console.say(f"In {tiny} of them most objects were tiny for the detector; try a larger --imgsz.")
    if as_json:
        report = {
            "frames": totals.frames,
            "dropped": 0,
            "tracks": totals.by_class.total(),
            "tracks_by_class": dict(totals.by_class.most_common()),
            "seconds": seconds,
            "fps": fps,
            **setup,
            "videos": videos,
            "complete": videos["tracked"] + videos["reused"] == count,
            "outputs": [path for outcome in sources.values() for path in outcome.outputs],
            "sources": {name: _as_json(outcome) for name, outcome in sources.items()},
        }
        print(json.dumps(report, default=str))


def _as_json(outcome: "VideoOutcome") -> dict[str, Any]:
    return {
        **(asdict(outcome.summary) if outcome.summary else {}),
        "video": outcome.video,
        "outputs": outcome.outputs,
        "error": outcome.error,
        "reused": outcome.is_reused,
    }
