"""Opens any source that is not a camera."""

import os
from collections.abc import Iterable

import numpy as np

from boxtrail import defaults
from boxtrail.errors import InputError
from boxtrail.files import from_home
from boxtrail.formats.images import IMAGE_SUFFIXES
from boxtrail.formats.sequences import read_sequence_info
from boxtrail.runtime.sources.address import may_be_url
from boxtrail.runtime.sources.arrays import ArraySource
from boxtrail.runtime.sources.base import JoinedFiles, Source
from boxtrail.runtime.sources.files.images import ImageSource
from boxtrail.runtime.sources.files.joined import JoinedSource
from boxtrail.runtime.sources.files.video import VideoSource, warn_of_guessed_rate

SourceLike = str | os.PathLike[str] | JoinedFiles | Iterable[np.ndarray] | Source


def open_source(source: SourceLike, frame_rate: float | None = None) -> Source:
    """`frame_rate` spaces the frames evenly, whatever timing a file has of its own."""
    if isinstance(source, Source):
        return source
    if isinstance(source, JoinedFiles):
        return JoinedSource(source, frame_rate)
    if not isinstance(source, str | os.PathLike):
        return ArraySource(source, frame_rate or defaults.FRAME_RATE)
    if not os.fspath(source):
        raise InputError("the source's name is empty")
    path = from_home(source)
    try:
        path.stat()
        if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
            return ImageSource(path, frame_rate or read_sequence_info(path).frame_rate or defaults.FRAME_RATE)
    except OSError as error:
        # A URL is not repeated, since it may hold a password.
        if may_be_url(os.fspath(source)):
            raise InputError("this needs a video file or a folder of images, not a URL") from None
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    video = VideoSource(path, frame_rate)
    if video.is_rate_guessed:
        warn_of_guessed_rate(video.name, video.frame_rate)
    return video
