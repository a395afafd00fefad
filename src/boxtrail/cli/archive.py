"""`boxtrail track` on many videos."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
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
    """Whether to track the files one after another. A `live` option or a shared output runs them together."""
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


def track_all(archive: "Archive", verbose: bool, as_json: bool) -> None:
    outcomes: list[VideoOutcome] = []
    started = perf_counter()
    try:
        with (
            console.progress("Videos", len(archive)) as advance,
            redirect_stdout(sys.stderr),  # Ray prints its warnings
            closing(iter(archive)) as finishing,
        ):
            for outcome in finishing:
                outcomes.append(outcome)
                _describe(outcome)
                advance()
    except KeyboardInterrupt:
        _report(outcomes, len(archive), perf_counter() - started, verbose, as_json)
        console.say("Run it again with --resume to do the rest.")
        raise
    _report(outcomes, len(archive), perf_counter() - started, verbose, as_json)
    if failed := sum(bool(outcome.error) for outcome in outcomes):
        raise BoxtrailError(f"{failed} of {plural(len(archive), 'video')} could not be tracked to the end")


def _describe(outcome: "VideoOutcome") -> None:
    places, summary = ", ".join(map(str, outcome.outputs)), outcome.summary
    if outcome.error:
        fate = f"what could be read is in {places}" if places else "skipped"
        console.say(f"error: {outcome.name}: {outcome.error}; {fate}")
    elif summary and not outcome.is_reused:
        sizes = f"{plural(summary.frames, 'frame')}, {plural(summary.tracks, 'track')}"
        console.say(f"{outcome.name}: {sizes}; wrote {places}")


def _report(
    outcomes: Sequence["VideoOutcome"], count: int, seconds: float, verbose: bool, as_json: bool
) -> None:
    """The totals leave out the videos that --resume found done. The counts of lines and zones come last."""
    videos = Counter(tracked=0, reused=0, failed=0)
    videos.update("failed" if each.error else "reused" if each.is_reused else "tracked" for each in outcomes)
    new = [each.summary for each in outcomes if each.summary and not each.is_reused]
    frames = sum(summary.frames for summary in new)
    by_class = dict(sum((Counter(summary.tracks_by_class) for summary in new), Counter()).most_common())
    last = next((each.summary for each in reversed(outcomes) if each.summary), None)
    setup = {key: last and getattr(last, key) for key in ("engine", "device", "precision", "input_shape")}
    if frames and last and last.input_shape:
        detector = (
            f"{last.engine} on {last.device}, {last.precision}, {last.input_shape[1]}x{last.input_shape[0]}"
        )
        console.say(f"{plural(frames, 'frame')} in {seconds:.2f} s: {frames / seconds:.0f} FPS ({detector})")
    if frames and verbose:
        stage_ms: defaultdict[str, float] = defaultdict(float)
        for summary in new:
            for stage, ms in summary.stage_ms.items():
                stage_ms[stage] += ms * summary.frames / frames
        stages = ", ".join(f"{stage} {ms:.2f}" for stage, ms in stage_ms.items())
        console.say(f"Milliseconds a frame in each stage (the stages overlap): {stages}")
    if tiny := sum(summary.tiny_share > 0.5 for summary in new):
        console.say(f"In {plural(tiny, 'video')} most objects were tiny; try a larger --imgsz.")
    console.say(
        plural(count, "video")
        + ": {tracked} tracked, {reused} already done, {failed} failed".format(**videos)
    )
    if tracks := sum(by_class.values()):
        console.say(f"{plural(tracks, 'track')}: " + ", ".join(f"{name} {n}" for name, n in by_class.items()))
    for outcome in outcomes:
        for region, figures in outcome.summary.counts.items() if outcome.summary else ():
            listing = ", ".join(f"{key} {round(value, 1)}" for key, value in figures.items())
            console.say(f"{outcome.name}, {region}{' (incomplete)' if outcome.error else ''}: {listing}")
    if as_json:
        report = {
            "frames": frames,
            "dropped": 0,
            "tracks": tracks,
            "tracks_by_class": by_class,
            "seconds": seconds,
            "fps": frames / seconds,
            **setup,
            "videos": videos,
            "complete": videos["tracked"] + videos["reused"] == count,
            "outputs": [path for outcome in outcomes for path in outcome.outputs],
            "sources": {outcome.name: _as_json(outcome) for outcome in outcomes},
        }
        print(json.dumps(report, default=str))


def _as_json(outcome: "VideoOutcome") -> dict[str, Any]:
    own = {"video": outcome.video, "outputs": outcome.outputs, "error": outcome.error}
    return (asdict(outcome.summary) if outcome.summary else {}) | own | {"reused": outcome.is_reused}
