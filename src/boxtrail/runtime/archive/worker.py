"""Tracks one video of an archive into its result files, on this machine or on a cluster's node."""

import logging
import os
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from boxtrail.errors import BoxtrailError, DamagedSourceError
from boxtrail.files import reporting_write_errors
from boxtrail.runtime.archive.job import ArchiveJob, ArchiveVideo, VideoOutcome
from boxtrail.runtime.archive.records import ResultRecord, read_record, stamp, write_record
from boxtrail.runtime.detection.model_cache import ModelCache
from boxtrail.runtime.pipeline.run import Run
from boxtrail.runtime.pipeline.starting import start_run
from boxtrail.runtime.pipeline.summary import Summary
from boxtrail.runtime.sinks.naming import numbered
from boxtrail.runtime.sinks.outputs import Outputs
from boxtrail.runtime.sources import open_source
from boxtrail.runtime.sources.finding.result_names import is_partial, is_result

logger = logging.getLogger(__name__)


class ArchiveWorker:
    """Tracks videos one at a time. The model is loaded for the first readable video, and then kept."""

    def __init__(self, job: ArchiveJob) -> None:
        self._job, self._models = job, ModelCache()

    def __call__(self, video: ArchiveVideo) -> VideoOutcome:
        """A bad video gives an outcome with an error. Only a fault in the model or the options is raised."""
        job = self._job
        try:
            source = open_source(video.path, job.options.frame_rate)
        except Exception as error:
            return failed(video, error)
        outputs = run = None
        with closing(source):
            try:
                run = start_run({video.name: source}, {video.name: job.options}, self._models, job.names)
                with run:
                    # If a file has a record, _RecordKeeper decides whether it is replaced or set aside.
                    have_records = {is_result(path) for path in video.targets if path.exists()}
                    files = replace(video.files, overwrite=video.files.overwrite or have_records == {True})
                    outputs = Outputs(files, {video.name: job.options.realtime})
                    return self._record(video, run, outputs)
            except Exception as error:  # of any kind, since one file must not end a run of days
                if not self._models:
                    raise
                outcome = failed(video, error)
                if run and outputs and outputs.written:
                    return replace(outcome, outputs=outputs.written, summary=run.summary())
                return outcome

    def _record(self, video: ArchiveVideo, run: Run, outputs: Outputs) -> VideoOutcome:
        begun = ResultRecord(os.path.realpath(video.path), stamp(video.path), self._job.fingerprint)
        keepers = [_RecordKeeper(target, begun, video.files.overwrite) for target in video.targets]
        damage, noted = None, 0
        run.send_to(outputs)
        try:
            for _ in run:
                if noted < len(keepers) and noted < len(written := outputs.written):
                    noted = len(written)
                    for keeper in keepers:
                        keeper.begin(written)
        except DamagedSourceError as error:
            damage = str(error)
        summary = run.summary()
        for keeper in keepers:
            keeper.finish(outputs.written, summary, damage)
        return VideoOutcome(video.name, video.path, outputs.written, summary, damage)


class _RecordKeeper:
    """Updates one result file's record, and deletes the partial files of earlier attempts."""

    def __init__(self, target: Path, begun: ResultRecord, overwrite: bool) -> None:
        self._target, self._real, self._begun = target, target.resolve(), begun
        earlier = read_record(target) or ResultRecord()
        is_unchanged = earlier.video_stamp == begun.video_stamp
        is_same_video = is_unchanged or earlier.video == begun.video
        left = (self._real.with_name(name) for name in earlier.partials if is_same_video)
        self._left = [path for path in left if is_partial(path) and path.exists()]
        if not target.exists():
            return
        if not (is_same_video and earlier.result_stamp == stamp(target)):
            if not overwrite:
                self._set_aside("has changed since it was written" if is_same_video else "is another video's")
        elif earlier.damage and is_unchanged:
            # A damaged video's results never replace a file, so remove those of the same damaged video.
            self._real.unlink()
        else:
            self._begun = replace(begun, result_stamp=earlier.result_stamp)

    def _set_aside(self, reason: str) -> None:
        """Rename the old result to .bak. It may hold the user's edits, or be all that is left of a video."""
        spare = next(path for path in numbered(self._real, ".bak") if not os.path.lexists(path))
        with reporting_write_errors(spare):
            self._real.rename(spare)
        logger.warning("%s %s, so it is kept as %s", self._target, reason, spare.name)

    def begin(self, written: list[Path]) -> None:
        write_record(self._target, replace(self._begun, partials=self._partials(self._left + written)))

    def finish(self, written: list[Path], summary: Summary, damage: str | None) -> None:
        for path in self._left:
            path.unlink(missing_ok=True)
        record = replace(self._begun, partials=self._partials(written))
        if self._real in map(Path.resolve, written):
            record = replace(record, result_stamp=stamp(self._target), summary=asdict(summary), damage=damage)
        write_record(self._target, record)

    def _partials(self, paths: list[Path]) -> list[str]:
        beside = (path for path in paths if path.resolve().parent == self._real.parent)
        return [path.name for path in beside if is_partial(path)]


def earlier_outcome(job: ArchiveJob, video: ArchiveVideo) -> VideoOutcome | None:
    """None, unless every result is finished, unedited, and made from this video, model and options."""
    targets = video.targets
    try:
        made_from = job.fingerprint, stamp(video.path)
        for target in targets:
            record = read_record(target) or ResultRecord()
            is_current = (record.fingerprint, record.video_stamp) == made_from
            if not (record.summary and is_current and record.result_stamp == stamp(target)):
                return None
    except OSError:
        return None
    assert record.summary
    summary = replace(Summary(**record.summary), input_shape=tuple(record.summary["input_shape"]))
    return VideoOutcome(video.name, video.path, targets, summary, record.damage, is_reused=True)


def failed(video: ArchiveVideo, error: Exception | str) -> VideoOutcome:
    reason = str(error) if isinstance(error, BoxtrailError | OSError | str) else repr(error)
    return VideoOutcome(video.name, video.path, [], None, reason)
