"""A grid of models, learning rates and trackers. Each result is saved as it comes, so a study can resume."""

import logging
import zlib
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from boxtrail.errors import BoxtrailError, InputError
from boxtrail.eval.report.content import Report
from boxtrail.eval.report.files import write_report
from boxtrail.export.isolation import require_export_extra, run_isolated
from boxtrail.files import check_outputs
from boxtrail.names import ClassNames
from boxtrail.runtime.models.loading import model_path
from boxtrail.runtime.options import TrackingOptions
from boxtrail.trackers.tracker import Tracker
from boxtrail.training import dataset, train
from boxtrail.training.dataset import DATA_FILE, HELD_OUT_SEEDS, DatasetOptions, GeneratedClips
from boxtrail.training.fitting import require_device
from boxtrail.training.held_out import HeldOutSet
from boxtrail.training.recipe import Recipe
from boxtrail.training.splits import stratified_split
from boxtrail.training.study_report import study_report
from boxtrail.training.videos import LabelledVideo, read_videos

log = logging.getLogger(__name__)

REPORT = "report.html"
_STATE = "study.json"
_TEST_SHARE = 0.2  # the share of a user's videos that is held out for scoring
_TEST_CLIPS = 12  # the number of generated clips that are held out


@dataclass
class Study:
    source: Path | GeneratedClips
    choices: DatasetOptions
    recipes: list[Recipe]  # they differ only in model and learning rate
    trackers: list[str]
    min_score: float
    folder: Path
    box_order: str | None = None
    gt_first_frame: int | None = None
    device: str = "cpu"
    failures: list[str] = field(default_factory=list)

    def run(self, *, overwrite: bool = False) -> Report:
        """The report has every result in the folder, so a later run may add to the grid."""
        self._check(overwrite)
        with dataset.scratch_in(self.folder) as scratch:
            held_out, state = self._prepare(scratch, overwrite)
            for index, recipe in enumerate(self.recipes, 1):
                log.info("model %d of %d: %s", index, len(self.recipes), _run_name(recipe))
                try:
                    self._try_recipe(recipe, held_out, state)
                except InputError:
                    raise
                except BoxtrailError as error:  # a rate that diverges must not cost the rest of the grid
                    self.failures.append(f"{_run_name(recipe)} has no result: {error}")
                    log.warning("%s", self.failures[-1])
        rows = [row for run in state["runs"].values() for row in run.get("rows", {}).values()]
        report = study_report(rows, len(held_out.videos), self.min_score, self.failures)
        write_report(report, self.folder / REPORT)
        return report

    def _check(self, overwrite: bool) -> None:
        """A mistake in the last cell of the grid should not wait for the first to train."""
        require_export_extra("the study")
        device = train.torch_device(self.device)
        TrackingOptions(min_score=self.min_score)
        if isinstance(self.source, Path):
            dataset.refuse_overlap(self.source, self.folder / "dataset")
        resumes = "asked" in train.read_state(self.folder / _STATE)
        outputs = [self.folder / _STATE, self.folder / REPORT, self.folder / "dataset" / DATA_FILE]
        check_outputs(outputs, overwrite=overwrite or resumes)
        for tracker in self.trackers:
            Tracker(tracker)
        for recipe in self.recipes:
            if recipe.start and model_path(recipe.start).resolve().parent.parent == self._runs.resolve():
                raise InputError(f"{recipe.start} is a result of this study; choose another --out")
        if device != "cpu":
            run_isolated(partial(require_device, device), "the study")

    @property
    def _runs(self) -> Path:
        return self.folder / "runs"

    def _prepare(self, scratch: Path, overwrite: bool) -> tuple[HeldOutSet, dict[str, Any]]:
        seen, unseen, names = self._read_videos(scratch)
        held_out = HeldOutSet(unseen, *dataset.choose_classes(self.choices.classes, names))
        if not any(
            len(dataset.without_crowds(image, held_out.numbers).classes)
            for video in unseen
            for image in video.frames.values()
        ):
            raise InputError("the videos held out for scoring have none of the objects; try another --seed")
        shared = {key: value for key, value in asdict(self.recipes[0]).items() if key not in ("model", "lr")}
        data = train.fingerprint(image for video in seen + unseen for image in video.frames.values())
        settings = {**asdict(self.choices), **shared, "min_score": self.min_score, "data": data}
        state = train.read_state(self.folder / _STATE)
        if overwrite or "asked" not in state:
            with dataset.staged_dataset(self.folder / "dataset", overwrite=overwrite) as staging:
                dataset.write_split(staging, seen, names, self.choices)
            for name in state.get("runs", {}):
                train.clear_run(self._runs / Path(name).name)
            train.write_state(self.folder / _STATE, state := {"asked": settings, "runs": {}})
        elif changed := [key for key in settings if settings[key] != state["asked"].get(key)]:
            raise InputError(
                f"{self.folder} holds a study with other settings ({', '.join(changed)}); "
                "choose another --out, or pass --overwrite to start again"
            )
        return held_out, state

    def _read_videos(self, scratch: Path) -> tuple[list[LabelledVideo], list[LabelledVideo], ClassNames]:
        """The videos for training and validation, those held out for scoring, and the class names."""
        if isinstance(self.source, GeneratedClips):
            self.source.write(scratch / "seen")
            seen, names = read_videos(scratch / "seen", scratch, self.choices.every)
            return seen, held_out_clips(scratch / "unseen", _TEST_CLIPS), names
        videos, names = read_videos(
            self.source, scratch, self.choices.every, self.box_order, self.gt_first_frame
        )
        if videos[0].truth is None:
            raise InputError(
                f"{self.source} has no sequence with gt/gt.txt, and scoring tracks needs identities"
            )
        if len(videos) < (needed := 3 if self.choices.split == "videos" else 2):
            raise InputError(f"the study needs at least {needed} videos, since one is kept for scoring alone")
        for video in videos:
            assert video.truth
            video.truth.table.require_ids()
        return *stratified_split(videos, lambda video: video.group, _TEST_SHARE, self.choices.seed), names

    def _try_recipe(self, recipe: Recipe, held_out: HeldOutSet, state: dict[str, Any]) -> None:
        run = state["runs"].setdefault(_run_name(recipe), {"rows": {}})
        train.write_state(self.folder / _STATE, state)
        model = self._runs / _run_name(recipe) / train.ONNX
        if "detector" not in run:
            if not model.exists():
                train.train(self.folder / "dataset" / DATA_FILE, recipe, model.parent, device=self.device)
            run["detector"] = held_out.score_detector(model)
        for tracker in self.trackers:
            if _name_of(tracker) not in run["rows"]:
                run["rows"][_name_of(tracker)] = {
                    **held_out.score_tracker(model, tracker, self.min_score),
                    **run["detector"],
                    "model": recipe.size or recipe.model,
                    "lr": recipe.lr,
                    "file": str(model.relative_to(self.folder)),
                }
                train.write_state(self.folder / _STATE, state)


def held_out_clips(folder: Path, count: int) -> list[LabelledVideo]:
    """Generated clips whose seeds no dataset can have."""
    dataset.write_clips(folder, range(HELD_OUT_SEEDS, HELD_OUT_SEEDS + count))
    return read_videos(folder, folder)[0]


def _run_name(recipe: Recipe) -> str:
    return f"{recipe.size or _name_of(recipe.model)}-lr{recipe.lr!r}"


def _name_of(choice: str) -> str:
    """A file's name includes its checksum, so that a resumed study runs an edited file again."""
    path = Path(choice).expanduser()
    return f"{path.stem}-{zlib.crc32(path.read_bytes()):08x}" if path.is_file() else choice
