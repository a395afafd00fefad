"""Scoring tracks that are already in files."""

from contextlib import closing
from pathlib import Path

from boxtrail.errors import InputError
from boxtrail.eval.metrics.ground_truth import GroundTruth
from boxtrail.eval.tracking.classes import classes_in
from boxtrail.eval.tracking.scoring import FRAMES_OPTION, ScoredRun, SequenceLength, score_sequence
from boxtrail.formats.sequences import MotSequence
from boxtrail.formats.tables import read_boxes
from boxtrail.formats.writers import TEXT_FORMATS
from boxtrail.names import ClassChoice


def find_result_files(tracks: Path, sequences: list[MotSequence]) -> list[Path]:
    """The result file of each sequence. In a folder, it is named after its sequence."""
    if not tracks.is_dir():
        if len(sequences) > 1:
            raise InputError(
                f"there are {len(sequences)} sequences, so --tracks must be a folder with a file for each, "
                f"such as {sequences[0].name}.txt; {tracks} is not a folder"
            )
        return [tracks]
    files = []
    for sequence in sequences:
        candidates = [tracks / f"{sequence.name}{suffix}" for suffix in TEXT_FORMATS]
        found = [path for path in candidates if path.is_file()]
        if not found:
            raise InputError(
                f"{tracks} has no {sequence.name}.txt, .csv or .jsonl, for that sequence's tracks"
            )
        if len(found) > 1:
            raise InputError(
                f"both {found[0]} and {found[1]} could be the tracks of {sequence.name}; keep one"
            )
        files.append(found[0])
    return files


def known_length(sequence: MotSequence, frames: int | None, *, prefer_footage: bool) -> SequenceLength | None:
    if frames:
        return SequenceLength(frames, FRAMES_OPTION)
    if sequence.info.length and not (prefer_footage and sequence.source):
        return SequenceLength(sequence.info.length, "seqinfo.ini")
    return SequenceLength(_count_frames(sequence.source), "video") if sequence.source else None


def _count_frames(path: Path) -> int:
    """Count by decoding, since a container's own count may be missing or wrong."""
    from boxtrail.runtime.sources import open_source  # two bare files need no decoder

    with closing(open_source(path)) as source:
        count = source.length if path.is_dir() else sum(1 for _ in source.frames())
    if source.damage or not count:
        raise InputError(f"{source.damage or f'{path} has no frames'}; give the length with --frames")
    return count


def score_result_files(
    tracks: Path,
    sequences: list[MotSequence],
    truths: list[GroundTruth],
    lengths: list[SequenceLength | None],
    classes: ClassChoice,
    min_score: float,
) -> ScoredRun:
    tables = [read_boxes(path) for path in find_result_files(tracks, sequences)]
    names = classes_in(tables)
    scored = []
    for sequence, truth, table, length in zip(sequences, truths, tables, lengths, strict=True):
        table.require_ids()
        # Some trackers write -1 for a score, which must pass when there is no filter.
        kept = table[table.scores >= min_score] if min_score else table
        scored.append(score_sequence(sequence, truth, kept, length, classes, names))
    return ScoredRun({"tracks": str(tracks)}, scored)
