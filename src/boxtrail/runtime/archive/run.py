"""`boxtrail.track_archive`: the outcomes of many videos, one at a time."""

import os
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from boxtrail.errors import InputError
from boxtrail.files import check_outputs
from boxtrail.runtime.archive.cluster import track_on_cluster
from boxtrail.runtime.archive.finding import FoundSources, find_sources
from boxtrail.runtime.archive.job import ArchiveJob, ArchiveVideo, VideoOutcome, shared_output, with_paths
from boxtrail.runtime.archive.records import read_record
from boxtrail.runtime.archive.worker import ArchiveWorker, earlier_outcome
from boxtrail.runtime.options import OutputOptions, SourceOptions
from boxtrail.runtime.sinks.outputs import DEFAULT_OUTPUT, PLACEHOLDER, Outputs, path_for
from boxtrail.validation import fields_of

_Name = str | os.PathLike[str]


def track_archive(
    videos: _Name | Sequence[_Name],
    out: _Name | Sequence[_Name] = (),
    *,
    resume: bool = False,
    cluster: str | None = None,
    **options: Any,
) -> "Archive":
    """Track folders, globs or a list of videos into files named by `{source}`.

    `options` are `track`'s, and `save_detections`, `events`, `objects` and `overwrite`.

    The outputs are checked now. Videos are tracked as their outcomes are asked for, and a bad one gives an
    outcome with an error.
    """
    named = {name: options.pop(name) for name in fields_of(OutputOptions) if name in options}
    files = OutputOptions(out=list(map(Path, _listed(out))), **named)
    return Archive(find_sources(_listed(videos)), files, SourceOptions(**options), resume, cluster)


def _listed(names: _Name | Sequence[_Name]) -> list[_Name]:
    return [names] if isinstance(names, str | os.PathLike) else list(names)


class Archive:
    """Iterate over it once, for one outcome for each video. A cluster gives them as they finish."""

    def __init__(
        self,
        found: FoundSources,
        files: OutputOptions,
        options: SourceOptions,
        resume: bool,
        cluster: str | None,
    ) -> None:
        if files.segment:
            raise InputError("--segment is for one video, not an archive")
        files = replace(files, out=files.out or [DEFAULT_OUTPUT])
        if shared := shared_output(files, len(found.places)):
            raise InputError(f"each video needs a file of its own, not {shared}; put {PLACEHOLDER} in a name")
        self._videos = []
        for name, place in found.places.items():
            if not isinstance(place, Path):
                raise InputError("--resume and --cluster are for files, not cameras")
            self._videos.append(ArchiveVideo(name, place, with_paths(files, partial(path_for, source=name))))
        first = self._videos[0]
        Outputs(replace(first.files, overwrite=True), {first.name: False})  # checks the formats
        targets = (path for video in self._videos for path in video.targets)
        check_outputs(targets, inputs=(video.path for video in self._videos), overwrite=True)
        for video in () if files.overwrite else self._videos:
            _check_replaceable(video, resume)
        self._job = ArchiveJob.of(options, list(found.places))
        self._resume, self._cluster = resume, cluster

    def __len__(self) -> int:
        return len(self._videos)

    def __iter__(self) -> Generator[VideoOutcome, None, None]:
        waiting = []
        for video in self._videos:
            if self._resume and (outcome := earlier_outcome(self._job, video)):
                yield outcome
            else:
                waiting.append(video)
        if self._cluster is None:
            yield from map(ArchiveWorker(self._job), waiting)
        elif waiting:
            yield from track_on_cluster(self._cluster, self._job, waiting)


def _check_replaceable(video: ArchiveVideo, resume: bool) -> None:
    for path in filter(Path.exists, video.targets):
        if not (record := read_record(path)):
            known = ", and --resume has no record of it" if resume else ""
            raise InputError(f"{path} already exists{known}; pass --overwrite to replace it")
        if record.video != os.path.realpath(video.path) and os.path.exists(record.video):  # noqa: PTH110
            raise InputError(
                f"{path} holds the results of {record.video}, not of {video.path}; "
                "choose another --out, or pass --overwrite to replace it"
            )
        if not resume:
            raise InputError(f"{path} already exists; pass --resume to keep what is finished, or --overwrite")
