"""Deciding, frame by frame, whether the detector looks and at what."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boxtrail.boxes import Detections, Tracks
from boxtrail.runtime.focus.changes import ChangeMap, clear_under, count_under
from boxtrail.runtime.focus.layout import NO_REGIONS, Layout
from boxtrail.runtime.focus.looks import Look, Mosaic
from boxtrail.runtime.focus.merging import merge
from boxtrail.runtime.focus.overview import Overview
from boxtrail.runtime.focus.packing import ZOOM
from boxtrail.runtime.focus.survey import Tiles, not_shown_by, spots
from boxtrail.runtime.focus.targets import Targets
from boxtrail.runtime.frames.letterbox import Letterbox, Shape
from boxtrail.trackers.settings import Settings

LAG = 1  # how many looks may be under way when the next is planned

# Between looks, at an effort of 1. The limit in frames is what finds an object that shows for four.
_MOST_SECONDS, MOST_FRAMES, _MOST_BOX_SIZES = 0.2, 4, 0.6
_BUDGET_PER_FRAME = 1.5  # since the last look, where the overview's input costs 1
_LOOKS_PER_SURVEY = 4
_WIDESPREAD = 0.25  # of the cells. When so many change outside the crops, the camera is probably moving
_SLIGHT = 0.02  # so few changing cells are a tiny object, or something like a clock or a twig
_RECHECK_SECONDS = 5.0  # everything is looked at again after this, as a thumbnail misses a change of colour
_MOST_REGIONS = 64  # bounds the time that packing takes; the overview shows the rest


def tracker_settings(settings: Settings) -> Settings:
    """For a tracker that gets only the looks. Each stands for several frames, so fewer confirm a track."""
    if not settings.is_trail:
        return settings
    # Crops raise the scores of false boxes as well as true ones, so a track needs more to start.
    return replace(settings, evidence_needed=0.4, confirms_after_skip=True, new_score=0.35)


class Planner:
    """Plans one source's looks. Its plans depend only on what it is given, and in which order.

    Call `plan` for every frame. For each look, in order: `merge`, update the tracker, then `observe`.
    Do so just when more than `lag` looks are waiting: a look that is observed early changes later plans.
    `effort` may change at any time. At 0.5 looks are half as frequent, and at 4 every frame gets one.
    """

    def __init__(
        self,
        letterbox: Letterbox,
        frame_shape: Shape,
        frame_rate: float,
        *,
        small_shape: Shape | None = None,
        effort: float = 1.0,
        lag: int = LAG,
    ) -> None:
        self.effort = effort
        self._overview = overview = Overview(letterbox, frame_shape)
        self.thumbnail_shape = overview.thumbnail_shape
        self._frame_rate, self._lag = frame_rate, lag
        self._layout, self._tiles = Layout(overview, small_shape), Tiles(overview)
        self._targets = Targets(overview, lag)
        self._changes = ChangeMap(self.thumbnail_shape)
        self._detections = Detections.empty()
        self._changed_before = self._changes.changed.copy()
        self._looked_at = self._overview_at = self._rechecked_at = -math.inf
        self._look_count = self._hurried_frames = 0
        self._owes_overview = False

    @property
    def usual_stride(self) -> int:
        """The frames from one look to the next, while nothing is fast or sudden."""
        return max(1, int(min(MOST_FRAMES, _MOST_SECONDS * self._frame_rate + 0.01) / self.effort))

    def plan(self, time: float, thumbnail: np.ndarray, is_last: bool = False) -> Look | None:
        """`thumbnail` is the picture in uint8 grey, at `thumbnail_shape`. None means that it is skipped."""
        if self._looked_at == -math.inf:
            self._changes.accept(thumbnail)
            return self._first_look(time)
        has_changed, is_sudden = self._changes.compare(thumbnail)
        if is_sudden and self.effort >= 1:
            self._hurried_frames = self._lag + 2  # until two looks at the new object have given its speed
        frames = self._frames_since(self._looked_at, time)
        # Waiting for one more frame would let the fastest object move too far.
        is_fast = self._targets.top_speed * (frames + 1) / self._frame_rate > _MOST_BOX_SIZES / self.effort**2
        # No later look makes up for the last frame, and a carried box crosses no line.
        if not (
            frames >= self.usual_stride or self._hurried_frames or (has_changed and (is_fast or is_last))
        ):
            return None
        self._changes.accept(thumbnail)
        # A change is looked at twice, so that one miss does not stand for as long as the picture is still.
        changed = self._changes.changed | self._changed_before
        self._changed_before = self._changes.changed.copy()
        if is_recheck := abs(time - self._rechecked_at) >= _RECHECK_SECONDS:
            self._rechecked_at, self._owes_overview = time, True
            self._changes.relent()
        mosaics = self._mosaics(time, changed, is_recheck, _BUDGET_PER_FRAME * frames * max(1, self.effort))
        self._looked_at, self._hurried_frames = time, max(0, self._hurried_frames - 1)
        self._look_count += 1
        return Look(time, mosaics, changed)

    def merge(self, look: Look, found: Sequence[Detections]) -> Detections:
        """The frame's detections, from each mosaic's. They include still objects that were not looked at."""
        self._detections = merge(look, found, self._detections, self._overview)
        return self._detections

    def observe(self, look: Look, detections: Detections, tracks: Tracks) -> None:
        """What the tracker was given for that look, and what it returned."""
        if len(detections) or len(self._targets):
            self._targets.update(look.time, detections, tracks)

    def _frames_since(self, earlier: float, time: float) -> int:
        """By the clock, since a live source drops frames. A repeated time counts as one frame."""
        return max(1, round(abs(time - earlier) * self._frame_rate))

    def _first_look(self, time: float) -> Look:
        self._looked_at = self._overview_at = self._rechecked_at = time
        self._hurried_frames = self._lag + 1
        mosaics, _ = self._layout.arrange(NO_REGIONS, NO_REGIONS, True, 1)
        return Look(time, mosaics + self._tile_mosaics(self._tiles.regions), self._changed_before)

    def _mosaics(self, time: float, changed: np.ndarray, is_recheck: bool, budget: float) -> list[Mosaic]:
        is_survey = self._look_count % _LOOKS_PER_SURVEY == _LOOKS_PER_SURVEY - 1
        if not (changed.any() or self._owes_overview):
            return self._tile_mosaics(self._tiles.take()) if is_survey else []

        regions, unexplained = self._wanted(time, changed, is_recheck)
        share = unexplained.mean()
        self._owes_overview |= bool(share)
        is_due = self._frames_since(self._overview_at, time) + self.usual_stride > MOST_FRAMES
        is_hurried, is_quiet = self._hurried_frames > 0, share <= _SLIGHT and not len(regions)
        needs_overview = self._owes_overview and (is_due or is_hurried or not (is_quiet or len(regions)))
        needs_overview |= share > _WIDESPREAD or len(regions) > _MOST_REGIONS

        tiles = self._tiles.take() if is_survey else NO_REGIONS
        regions = not_shown_by(tiles, regions)[:_MOST_REGIONS]
        extras = spots(unexplained, self._overview) if 0 < share <= _WIDESPREAD else NO_REGIONS
        mosaics, has_overview = self._layout.arrange(regions, extras, needs_overview, budget)
        if has_overview:
            self._overview_at, self._owes_overview = time, False
        has_crops = sum(len(mosaic.crops) for mosaic in mosaics) > has_overview
        if not has_crops and not len(tiles) and (is_survey or is_hurried or is_quiet):
            mosaics += self._layout.glance(extras)
        return mosaics + self._tile_mosaics(tiles)

    def _wanted(self, time: float, changed: np.ndarray, is_recheck: bool) -> tuple[np.ndarray, np.ndarray]:
        """The regions of the targets that need a look, and the changed cells that no target explains."""
        cell = self._overview.cell
        paths = self._targets.paths(time) / cell
        is_wanted = (count_under(changed, paths) > 0) | self._targets.is_doubtful | is_recheck
        regions, unexplained = self._targets.regions(time, is_wanted), changed.copy()
        clear_under(unexplained, np.concatenate([regions[:, :ZOOM] / cell, paths]))
        self._tiles.note(unexplained)
        self._changes.count_false_alarms(unexplained & (unexplained.mean() <= _SLIGHT), paths)
        return regions, unexplained

    def _tile_mosaics(self, tiles: np.ndarray) -> list[Mosaic]:
        return [mosaic for tile in tiles for mosaic in self._layout.tile(tile)]
