"""The public tracker: it checks what it is given, and calls the kernel in core.py."""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, SupportsFloat

import numba
import numpy as np

from boxtrail import defaults
from boxtrail.boxes import Detections, Tracks, take_rows
from boxtrail.errors import InputError
from boxtrail.limits import MAX_BOXES_IN_FRAME
from boxtrail.trackers import camera_motion, core, inputs
from boxtrail.trackers.settings import Settings, load_settings
from boxtrail.trackers.state import allocate, new_scene

_FLOAT32, _FLOAT64, _INT64 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)
_FLOATS, _ROW_SHAPES = {_FLOAT32, _FLOAT64}, ((6,), (5,))
_ARRAY = np.ndarray  # looking it up in NumPy on every update is slow
_NOTHING = np.empty((0, 0))
_NO_COLUMNS = np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64)
_NO_EMBEDDINGS = np.empty((0, 0), np.float32)
_BLOCK_ROWS = 2048  # results are slices of a block that is written once, which is cheaper than new arrays


class TrackState(IntEnum):
    TENTATIVE = 0  # not confirmed yet, so it has no id
    TRACKED = 1  # matched when it was last looked at
    LOST = 2  # missed when it was last looked at


class Forecast(NamedTuple):
    """Where a tracker expects each of its living tracks to be."""

    xyxy: np.ndarray  # (n, 4) float32, pixels
    velocities: np.ndarray  # (n, 2) float32, of the centre in pixels a second, without the camera's motion
    ids: np.ndarray  # (n,) int64, 0 for a tentative track
    states: np.ndarray  # (n,) int64, values of `TrackState`
    seconds_unseen: np.ndarray  # (n,) float64, from the last match to the time of the forecast


class Tracker:
    """Follows one source's detections from frame to frame.

    `name` is `trail`, `botsort`, `bytetrack`, or one of Ultralytics' YAML files for the last two.
    An update that comes without a time counts as one frame at `frame_rate`.
    `keep_lost` is how many seconds a lost track waits, in place of the tracker's own rule.
    """

    def __init__(
        self,
        name: str | Path | Settings = defaults.TRACKER,
        frame_rate: float = defaults.FRAME_RATE,
        keep_lost: float | None = None,
    ) -> None:
        if not (isinstance(frame_rate, SupportsFloat) and 0 < float(frame_rate) < math.inf):
            raise InputError(f"frame_rate must be a number above zero, not {frame_rate!r}")
        if not (
            keep_lost is None or (isinstance(keep_lost, SupportsFloat) and 0 <= float(keep_lost) < math.inf)
        ):
            raise InputError(f"keep_lost must be a number of seconds from zero, not {keep_lost!r}")
        settings = load_settings(name).keeping_lost(keep_lost)
        self.compensates_motion: bool = settings.compensates_motion
        self._settings, self._frame_rate = settings.as_array(), frame_rate
        self.reset()
        _compiled_step()  # so that the first update does not wait for it

    def reset(self) -> None:
        """Forget every track and all that was learnt, as for a new video. Ids count from 1 again."""
        self._work = allocate(new_scene(self._frame_rate), self._settings, capacity=64, embedding_length=0)
        self._block, self._block_used = _new_block(0), 0
        self._last_frame: camera_motion.GreyFrame | None = None

    @property
    def doubts_direction(self) -> bool:
        """Whether evenly spaced objects have moved so far in a frame that they could be going either way."""
        return bool(self._work.scene["doubts_direction"][0])

    def update(
        self,
        detections: Any,
        time: float | None = None,
        image: np.ndarray | None = None,
        motion: np.ndarray | None = None,
        embeddings: np.ndarray | None = None,
        looked_at: np.ndarray | None = None,
    ) -> Tracks:
        """Call once for every frame, also when nothing was detected.

        `detections` is a `Detections` (Boxtrail's or supervision's), Ultralytics' `Boxes`, or rows of
        x1, y1, x2, y2, score[, class]. `time` is in seconds. `motion` is the 2x3 affine from the previous
        frame to this one; without it, it is estimated from `image` (BGR), if that is given.
        `embeddings` has one row of appearance for each detection. `looked_at` has a row of x1, y1, x2, y2
        for each region that the detector saw, if it did not see the whole frame. A track outside those
        regions is not reported, and does not count as missed.
        """
        # The kernel checks no type or shape, so all are settled here. The usual ones need no conversion.
        rows, columns, extras = _NOTHING, _NO_COLUMNS, None
        if type(detections) is Detections and (plain := _plain_columns(detections)):
            columns, count, extras = plain, len(plain[1]), detections.extras
        elif (
            type(detections) is _ARRAY and detections.shape[1:] in _ROW_SHAPES and detections.dtype in _FLOATS
        ):
            rows, count = np.asarray(detections, _FLOAT64), len(detections)
        else:
            rows = inputs.as_rows(detections)
            count, extras = len(rows), detections.extras if isinstance(detections, Detections) else None
        if count > MAX_BOXES_IN_FRAME:
            raise InputError(
                f"{count:,} detections are more than {MAX_BOXES_IN_FRAME:,}, the limit for a frame"
            )
        if extras is not None:
            extras = inputs.as_extras(extras, count)
        seconds = math.nan if time is None else inputs.as_seconds(time)
        regions = _NOTHING if looked_at is None else inputs.as_regions(looked_at)
        embeddings = _NO_EMBEDDINGS if embeddings is None else self._accept_embeddings(embeddings, count)
        if not self.compensates_motion:
            motion = None
        elif image is not None or self._last_frame is not None:
            motion = self._estimate_motion(image, rows[:, :4] if len(rows) else columns[0], motion)
        if motion is None:
            motion = _NOTHING
        elif not (type(motion) is _ARRAY and motion.dtype is _FLOAT64 and motion.shape == (2, 3)):
            motion = inputs.as_motion(motion)

        start, block = self._block_used, self._block
        if start + count > len(block[1]):
            start, block = 0, _new_block(max(_BLOCK_ROWS, count))
        step = _compiled_step()
        while (
            reported := step(self._work, rows, columns, seconds, motion, embeddings, regions, block, start)
        ) < 0:
            if reported == core.BAD_MOTION:
                raise InputError(f"motion must be finite and invertible, not {motion.tolist()}")
            self._resize(2 * len(self._work.tracks), self._work.embeddings.shape[1])
        self._block, self._block_used = block, start + reported
        part = slice(start, self._block_used)
        xyxy, ids, scores, classes, indices, origins = block
        if extras is not None:
            extras = take_rows(extras, indices[part])
        return Tracks(
            xyxy[part], ids[part], scores[part], classes[part], indices[part], origins[part], extras
        )

    def predict(self, time: float | None = None) -> Forecast:
        """Where `update` would expect every track at this time, if the camera is still. It changes nothing.

        Without a time, it predicts one frame ahead. A track that would have ended by then is left out.
        """
        scene = self._work.scene.take([0])  # `take` copies records faster than `copy` does
        tracks = self._work.tracks.take(np.arange(scene["track_count"][0]))
        xyxy = np.empty((len(tracks), 4), _FLOAT32)
        core.forecast(
            tracks, scene, self._work.settings, math.nan if time is None else inputs.as_seconds(time), xyxy
        )
        living = ~tracks["ended"]
        ids, velocities = tracks["id"][living], tracks["velocity"][living, :2].astype(_FLOAT32)
        states = np.where(tracks["lost"][living], TrackState.LOST.value, TrackState.TRACKED.value)
        states[ids == 0] = TrackState.TENTATIVE.value
        return Forecast(xyxy[living], velocities, ids, states, tracks["unseen"][living])

    def _estimate_motion(self, image: Any, xyxy: np.ndarray, motion: np.ndarray | None) -> np.ndarray | None:
        """The given motion, or else an estimate if this update and the last both came with an image."""
        previous, current = self._last_frame, None
        if image is not None:
            height, width = inputs.as_image(image).shape[:2]
            current = camera_motion.prepare(image, xyxy, (width, height))
        self._last_frame = current
        return (
            camera_motion.estimate(previous, current) if motion is None and previous and current else motion
        )

    def _accept_embeddings(self, given: Any, count: int) -> np.ndarray:
        """The first embeddings set the length of all later ones."""
        embeddings = inputs.as_embeddings(given, count)
        known, length = self._work.embeddings.shape[1], embeddings.shape[1]
        if length and not known:
            self._resize(len(self._work.tracks), length)
        elif length and length != known:
            raise InputError(f"embeddings have {length} numbers each, but earlier ones had {known}")
        return embeddings

    def _resize(self, capacity: int, embedding_length: int) -> None:
        old = self._work
        self._work = allocate(old.scene, old.settings, capacity, embedding_length)
        self._work.tracks[: len(old.tracks)] = old.tracks
        self._work.embeddings[: len(old.embeddings), : old.embeddings.shape[1]] = old.embeddings


def _plain_columns(detections: Detections) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """xyxy, scores and classes, if they already have the types and shapes that the kernel reads."""
    xyxy, scores, classes = detections.xyxy, detections.scores, detections.classes
    is_plain = (
        type(xyxy) is type(scores) is type(classes) is _ARRAY
        and xyxy.dtype is scores.dtype is _FLOAT32
        and classes.dtype is _INT64
        and scores.ndim == classes.ndim == 1
        and xyxy.shape == (count := len(scores), 4)
        and len(classes) == count
    )
    return (xyxy, scores, classes) if is_plain else None


def _new_block(rows: int) -> tuple[np.ndarray, ...]:
    """Empty columns of `Tracks`, for the kernel to fill."""
    xyxy, scores, origins = (np.empty(shape, _FLOAT32) for shape in ((rows, 4), rows, (rows, 2)))
    ids, classes, indices = np.empty((3, rows), _INT64)
    return xyxy, ids, scores, classes, indices, origins


@cache
def _compiled_step() -> Callable[..., int]:
    """The kernel's one signature, called directly: Numba's dispatch would cost more than a small update."""
    work = numba.typeof(allocate(new_scene(1), Settings().as_array(), capacity=2, embedding_length=2))
    matrix = numba.float64[:, :]
    columns = numba.types.Tuple((numba.float32[:, :], numba.float32[:], numba.int64[:]))
    embeddings, block = numba.float32[:, ::1], numba.typeof(_new_block(2))
    signature = work, matrix, columns, numba.float64, matrix, embeddings, matrix, block, numba.int64
    return core.step.compile(signature)  # type: ignore[attr-defined]
