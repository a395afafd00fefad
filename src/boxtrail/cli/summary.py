"""The lines that `track` and `count` end with. What the user asked for comes last."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from boxtrail.words import plural

if TYPE_CHECKING:
    from boxtrail.counting.counter import CountedFile, Counter
    from boxtrail.runtime.pipeline.run import Run


def describe_run(run: "Run", verbose: bool) -> Iterator[str]:
    from boxtrail.runtime.pipeline.summary import TINY_HEIGHT

    summary, detector = run.summary(), "replayed detections"
    if not summary.frames:
        return
    if summary.input_shape:
        shapes = dict.fromkeys(run.summary(name).input_shape for name in run.sources)
        sizes = " and ".join(f"{shape[1]}x{shape[0]}" for shape in shapes if shape)
        place = "" if summary.device == "cpu" else f" on {summary.device}"
        detector = f"{summary.engine}{place}, {summary.precision}, {sizes}"
    yield f"{plural(summary.frames, 'frame')} in {summary.seconds:.2f} s: {summary.fps:.0f} FPS ({detector})"
    if summary.focus == "auto" and summary.looked_share is not None:
        yield (
            f"Focus looked at {summary.looked_share:.0%} of the frames, "
            f"with {summary.pixel_share:.0%} of the pixels that --focus off takes."
        )
    if verbose:
        stages = ", ".join(f"{stage} {ms:.2f}" for stage, ms in summary.stage_ms.items())
        yield f"Milliseconds a frame in each stage (the stages overlap): {stages}"
    if summary.input_shape and summary.tiny_share > 0.5:
        yield f"Most objects were under {TINY_HEIGHT} px tall for the detector; try a larger --imgsz."
    if not summary.tracks:
        yield "No tracks." + " For small objects, try a larger --imgsz." * bool(summary.input_shape)
    else:
        if not any(source.options.lines or source.options.zones for source in run.sources.values()):
            yield "Tracks are not a head count: an object that is lost and found again gets a new one."
        by_class = ", ".join(f"{name} {count}" for name, count in summary.tracks_by_class.items())
        yield f"{plural(summary.tracks, 'track')}: {by_class}"
    for name, each in run.sources.items():
        own = run.summary(name)
        start = f"{name}: {plural(own.frames, 'frame')}"
        if each.source.is_live:
            yield f"{start}, {own.dropped} dropped, {plural(own.reconnects, 'reconnect')}"
        elif len(run.sources) > 1:
            yield f"{start}, {plural(own.tracks, 'track')}"
        if each.tracker:
            yield from describe_counts(each.tracker.counter)


def describe_counts(counter: "Counter | CountedFile", end: str = "at the end") -> Iterator[str]:
    if counter.short_tracks:
        yield f"--min-duration dropped {counter.short_tracks} of the tracks."
    for name, ways in counter.counts_by_class.items():
        figures = counter.counts[name]
        line = f"{name}: " + ", ".join(
            f"{way} {figures[way]}{_by_class(split)}" for way, split in ways.items()
        )
        if "visits" in figures:
            line += f"; {figures['occupancy']} inside {end}, {figures['peak']} at most"
            line += f"; {plural(int(figures['visits']), 'visit')} of {figures['mean_dwell']:.1f} s on average"
        yield line


def _by_class(counts: dict[str, int]) -> str:
    if len(counts) < 2 and all(name == "unknown" or name.isdecimal() for name in counts):
        return ""
    return f" ({', '.join(f'{name} {count}' for name, count in counts.items())})"
