"""A source's reading thread: the frames that lie within --start, --duration and --max-frames."""

import itertools
import math
from collections.abc import Iterator

from boxtrail.runtime.options import InputOptions
from boxtrail.runtime.sources import Frame, Source
from boxtrail.runtime.sources.base import TIME_SLACK, timed
from boxtrail.runtime.sources.paced import PacedSource


def read_frames(source: Source, options: InputOptions) -> Iterator[Frame]:
    if isinstance(source, PacedSource):
        return timed(source.paced(_marking_last(_within_times(source.file, options))))
    if source.is_live:  # its frames may yet be dropped, so they are counted where they take their turn
        return timed(_within_times(source, options))
    frames = itertools.islice(_within_times(source, options), options.max_frames)
    # An iterable's next frame may depend on this one's result, so it cannot be waited for.
    return timed(frames if source.stored is None else _marking_last(frames))


def expected_length(source: Source, options: InputOptions) -> int | None:
    """An estimate in frames, for a progress bar."""
    if source.is_live and not source.length:
        return None
    limits = [
        source.length and source.length - options.start * source.frame_rate,
        options.duration and options.duration * source.frame_rate,
        options.max_frames,
    ]
    return min((max(1, round(limit)) for limit in limits if limit), default=None)


def _within_times(source: Source, options: InputOptions) -> Iterator[Frame]:
    end = options.start + (options.duration or math.inf) - TIME_SLACK
    return itertools.takewhile(lambda frame: frame.time < end, source.frames(options.start))


def _marking_last(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Reads one ahead, so that the last result can bring the events that the end settles."""
    frame = next(frames, None)
    while frame:
        try:
            following = next(frames, None)
        except Exception:
            yield frame
            raise
        frame.is_last = following is None
        yield frame
        frame = following
