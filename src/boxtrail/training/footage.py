"""Finding MOT-layout sequences and their frames."""

from contextlib import closing
from pathlib import Path

import cv2

from boxtrail.errors import InputError
from boxtrail.formats.images import IMAGE_SUFFIXES, walk_files
from boxtrail.formats.sequences import MotSequence, find_sequences
from boxtrail.runtime.sources import open_source
from boxtrail.runtime.sources.files.ordering import in_natural_order


def labelled_sequences(source: Path) -> dict[Path, MotSequence]:
    """Every sequence with ground truth in or below a folder, by its own folder."""
    parents = (path.parent for path in walk_files(source.resolve()) if path.stem == "gt")
    folders = dict.fromkeys(parent.parent if parent.name == "gt" else parent for parent in parents)
    return {
        folder: sequence
        for folder in folders
        for sequence in find_sequences(folder)[:1]
        if sequence.truth and sequence.truth.parent in (folder, folder / "gt")
    }


def frame_files(sequence: MotSequence, scratch: Path, every: int) -> list[Path]:
    """A path for each frame. Of a video file, one frame in `every` is written into `scratch`."""
    if sequence.footage.is_dir():
        images = (path for path in sequence.footage.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
        if not (files := in_natural_order(images)):
            raise InputError(f"{sequence.footage} has no images in it")
        return files
    scratch.mkdir(parents=True)
    files = []
    with closing(open_source(sequence.footage)) as video:
        for frame in video.frames():
            files.append(scratch / f"{frame.number}.jpg")
            if (frame.number - 1) % every == 0:
                files[-1].write_bytes(cv2.imencode(".jpg", frame.picture.bgr(video.shape))[1].data)
    if video.damage:
        raise InputError(f"{video.damage}; its labels may not line up with its frames")
    return files
