"""`boxtrail.track_archive`: the outcomes of many videos, one at a time."""

import os
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

from boxtrail.errors import InputError
from boxtrail.files import check_outputs
from boxtrail.runtime.archive.cluster import track_on_cluster
from boxtrail.runtime.archive.finding import FoundSources, find_sources
from boxtrail.runtime.archive.job import Files, Job, Outcome, Video
from boxtrail.runtime.archive.records import read_record
from boxtrail.runtime.archive.worker import Worker, earlier_outcome
from boxtrail.runtime.sinks.outputs import PLACEHOLDER

_Name = str | os.PathLike[str]


def track_archive(
    videos: _Name | Sequence[_Name],
    out: _Name | Sequence[_Name] = (),
    *,
    save_detections: _Name | None = None,
    events: _Name | None = None,
    objects: _Name | None = None,
    overwrite: bool = False,
    resume: bool = False,
    cluster: str | None = None,
    **options: Any,
) -> "Archive":
    """Track folders, globs or a list of videos into files named by `{source}`. `options` are `track`'s.

    The outputs are checked now. Videos are tracked as their outcomes are asked for, and a bad one gives an
    outcome with an error.
    """
    others = (None if name is None else Path(name) for name in (save_detections, events, objects))
    files = Files(list(map(Path, _listed(out))), *others)
    return Archive(find_sources(_listed(videos)), files, options, overwrite, resume, cluster)


def _listed(names: _Name | Sequence[_Name]) -> list[_Name]:
    return [names] if isinstance(names, str | os.PathLike) else list(names)


class Archive:
    """Iterate over it once, for one outcome for each video. A cluster gives them as they finish."""

    def __init__(
        self,
        found: FoundSources,
        files: Files,
        options: Mapping[str, Any],
        overwrite: bool,
        resume: bool,
        cluster: str | None,
    ) -> None:
        if shared := files.shared(len(found.places)):
            raise InputError(f"each video needs a file of its own, not {shared}; put {PLACEHOLDER} in a name")
        self._videos = []
        for name, place in found.places.items():
            if not isinstance(place, Path):
                raise InputError("--resume and --cluster are for files, not cameras")
            self._videos.append(Video(name, place, files.of(name)))
        self._videos[0].files.checked(overwrite=True)
        targets = (path for video in self._videos for path in video.files.paths)
        check_outputs(targets, inputs=(video.path for video in self._videos), overwrite=True)
        for video in () if overwrite else self._videos:
            _check_replaceable(video, resume)
        self._job = Job.of(options, list(found.places), overwrite)
        self._resume, self._cluster = resume, cluster

    def __len__(self) -> int:
        return len(self._videos)

    def __iter__(self) -> Generator[Outcome, None, None]:
        waiting = []
        for video in self._videos:
            if self._resume and (outcome := earlier_outcome(self._job, video)):
                yield outcome
            else:
                waiting.append(video)
        if self._cluster is None:
            yield from map(Worker(self._job), waiting)
        elif waiting:
            yield from track_on_cluster(self._cluster, self._job, waiting)


def _check_replaceable(video: Video, resume: bool) -> None:
    for path in filter(Path.exists, video.files.paths):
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
