"""A few of a source's pictures, taken without disturbing whoever reads it."""

from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path

import av

from boxtrail.errors import InputError
from boxtrail.limits import MAX_FRAME_PIXELS
from boxtrail.runtime.frames.footage import Footage
from boxtrail.runtime.frames.pictures import ArrayPicture, Picture
from boxtrail.runtime.frames.video_pictures import Orientation, VideoPicture
from boxtrail.runtime.sources.base import SAMPLE_COUNT, JoinedFiles, Source, evenly
from boxtrail.runtime.sources.files.images import ImageSource
from boxtrail.runtime.sources.files.opening import SourceLike, open_source
from boxtrail.runtime.sources.files.video import configure_decoder, main_video_stream

_OPENING = 160  # frames of a video that are decoded; of the rest, only a few keyframes are


def footage_of(source: Source) -> Footage:
    file = source.stored if isinstance(source.stored, Path) and source.stored.is_file() else None
    return Footage(source.name, source.first, source.pixel_aspect, partial(sample_pictures, source), file)


def sample_pictures(source: Source) -> Iterator[Picture]:
    """The same pictures each time, from all over the source. A camera or an iterator gives only its first."""
    if source.stored is None:
        yield source.first
    elif isinstance(source.stored, JoinedFiles):
        paths = evenly(source.stored.paths)
        count = 0
        for path in paths:
            with suppress(InputError):  # the run reports it, when it gets there
                for picture in _file_pictures(path, source.frame_rate, len(paths)):
                    count += 1
                    yield picture
        if not count:
            yield source.first
    elif isinstance(source.stored, Path):
        yield from _file_pictures(source.stored, source.frame_rate, 1)
    else:
        yield from map(ArrayPicture, evenly(source.stored))


def _file_pictures(path: Path, frame_rate: float, files: int) -> Iterator[Picture]:
    """One file's share of the samples, if the recording has that many `files`."""
    count, opening = SAMPLE_COUNT // files, _OPENING // files
    with closing(open_source(path, frame_rate)) as again:
        length = again.length or 0
        if isinstance(again, ImageSource):
            for index in evenly(range(length)):
                yield from (frame.picture for frame in islice(again.frames(index / frame_rate), 1))
        else:
            yield from opening_pictures(again, count - count // 2, opening)
            yield from _keyframes(path, count // 2) if length > opening else ()


def opening_pictures(source: SourceLike, count: int, among: int) -> Iterator[Picture]:
    """`count` pictures, spread over the first `among`."""
    with closing(open_source(source)) as opened:
        step = max(1, min(opened.length or among, among) // count)
        for frame in islice(opened.frames(), 0, step * (count - 1) + 1, step):
            yield frame.picture


def _keyframes(path: Path, count: int) -> Iterator[Picture]:
    # Damage is for the run to report, when it gets there.
    with suppress(av.FFmpegError), av.open(path.absolute()) as container:
        stream, seen = main_video_stream(container), set()
        assert stream
        configure_decoder(stream.codec_context, MAX_FRAME_PIXELS)  # one thread gives each keyframe at once
        for part in range(1, count + 1):
            container.seek((container.start_time or 0) + (container.duration or 0) * part // (count + 1))
            for frame in islice(container.decode(stream), 1):
                if frame.pts not in seen:
                    seen.add(frame.pts)
                    yield VideoPicture(frame, Orientation.of(frame))
