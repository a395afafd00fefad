"""MOTChallenge's folders: where a sequence keeps its frames, its ground truth and its seqinfo.ini."""

import configparser
import re
from dataclasses import dataclass, replace
from pathlib import Path

from boxtrail.errors import InputError
from boxtrail.formats.plain_text import read_text
from boxtrail.names import ClassNames

_INFO = "seqinfo.ini"
_TRUTH_FILES = ("gt/gt.txt", "gt.txt", "gt.csv", "gt.jsonl")
VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".dav", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".264", ".265", ".h264", ".h265", ".hevc"),
    *(".mjpeg", ".mjpg"),
}
_MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class SequenceInfo:
    name: str = ""
    length: int | None = None
    frame_rate: float | None = None
    image_folder: str = "img1"


@dataclass(frozen=True)
class MotSequence:
    name: str
    source: Path | None  # a video, or a folder of images
    truth: Path | None
    info: SequenceInfo

    @property
    def footage(self) -> Path:
        if self.source is None:
            raise InputError(f"the sequence {self.name} has no frames: it needs an img1 folder, or one video")
        return self.source

    @property
    def frame_rate(self) -> float | None:
        """The rate of a folder of images. None for a video, which has its own timestamps."""
        return self.info.frame_rate if self.footage.is_dir() else None


def find_sequences(folder: Path) -> list[MotSequence]:
    """The folder itself if it is a sequence, or else the sequences directly inside it, by name."""
    if _is_sequence(folder):
        return [_sequence(folder)]
    try:
        return [_sequence(child) for child in sorted(folder.iterdir()) if _is_sequence(child)]
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None


def pair_sequences(source: Path | None, truth: Path | None) -> list[MotSequence]:
    """Pair `--source` with `--gt`. Each may be a file, a sequence or a folder of sequences."""
    labelled = [] if truth is None else find_sequences(truth) if truth.is_dir() else [_of_truth_file(truth)]
    if truth is not None and not labelled:
        raise InputError(f"{truth} has no sequence in it; expected gt/gt.txt, or NAME/gt/gt.txt")
    if source is None:
        return labelled
    # The name is not repeated, since a URL may hold a password.
    if re.match(r"\w{2,}:/", source.as_posix()) or source.is_char_device() or source.is_fifo():
        raise InputError(
            "--source must be a file or a folder here, not a URL, camera or pipe; record it first"
        )
    clips = find_sequences(source) if source.is_dir() else []
    if not clips:
        clips = [MotSequence(source.absolute().stem, source, None, read_sequence_info(source))]
    elif clips[0].source is None and _is_sequence(source):  # the images lie beside the labels
        clips = [replace(clips[0], source=source)]
    if len(clips) == len(labelled) == 1:
        info = clips[0].info if labelled[0].info == SequenceInfo() else labelled[0].info
        return [replace(clips[0], name=info.name or clips[0].name, truth=labelled[0].truth, info=info)]
    if truth is None:
        return clips
    truths = {sequence.name: sequence.truth for sequence in labelled}
    if missing := [clip.name for clip in clips if clip.name not in truths]:
        raise InputError(f"{truth} has no ground truth for the sequence {missing[0]} of {source}")
    return [replace(clip, truth=truths[clip.name]) for clip in clips]


def _of_truth_file(path: Path) -> MotSequence:
    info = read_sequence_info(path)
    return MotSequence(info.name or path.name, None, path, info)


def _is_sequence(folder: Path) -> bool:
    return any((folder / name).exists() for name in (_INFO, "img1", *_TRUTH_FILES))


def _sequence(folder: Path) -> MotSequence:
    info = _read_info(folder / _INFO)
    truth = next((folder / name for name in _TRUTH_FILES if (folder / name).is_file()), None)
    videos = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in VIDEO_SUFFIXES]
    if len(videos) > 1:  # an annotated copy may lie beside the footage
        videos = [path for path in videos if path.stem in ("video", folder.resolve().name)]
    images = folder / info.image_folder
    source = images if images.is_dir() else videos[0] if len(videos) == 1 else None
    return MotSequence(folder.resolve().name, source, truth, info)


def read_sequence_info(member: Path) -> SequenceInfo:
    """The seqinfo.ini of the sequence that a file such as gt/gt.txt or det/det.txt belongs to, if any."""
    folder = member.absolute().parent
    return _read_info((folder.parent if folder.name in ("gt", "det") else folder) / _INFO)


def _read_info(path: Path) -> SequenceInfo:
    if not path.is_file():
        return SequenceInfo()
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_file((line.strip() for line in _read_lines(path)), path.name)
    except configparser.Error as error:
        raise InputError(f"cannot read {path}: {' '.join(error.message.split())}") from None
    values = {key: value.strip('"') for section in parser.values() for key, value in section.items()}
    length = _positive(path, "seqLength", values.get("seqlength"))
    if length and not length.is_integer():
        raise InputError(f"{path}: seqLength is {values['seqlength']!r}, not a whole number")
    return SequenceInfo(
        values.get("name", ""),
        int(length) if length else None,
        _positive(path, "frameRate", values.get("framerate")),
        values.get("imdir") or SequenceInfo.image_folder,
    )


def _positive(path: Path, key: str, text: str | None) -> float | None:
    if not text:
        return None
    try:
        if 0 < (number := float(text)) < 1e15:
            return number
    except ValueError:
        pass
    raise InputError(f"{path}: {key} is {text!r}, not a plain positive number")


def read_class_names(truth: Path) -> ClassNames:
    """The labels.txt that CVAT writes beside gt.txt: a name on each line, for classes counted from 1."""
    path = truth.with_name("labels.txt")
    if path == truth or not path.is_file():
        return ClassNames()
    return ClassNames(enumerate(filter(None, map(str.strip, _read_lines(path))), 1))


def _read_lines(path: Path) -> list[str]:
    return read_text(path, _MOST_BYTES).splitlines()
