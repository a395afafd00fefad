"""The named trackers, each a setting of the one core, and Ultralytics' YAML files for two of them."""

import difflib
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from boxtrail.errors import InputError


@dataclass(frozen=True)
class Settings:
    is_trail: bool = False
    compensates_motion: bool = False
    filters_aspect: bool = False  # rather than width
    low_score: float = 0.1  # boxes at or below it are ignored
    high_score: float = 0.25  # boxes below it only continue tracks
    new_score: float = 0.25
    lifetime: float = 2.0  # seconds that a lost track waits
    counts_updates: bool = False  # then every update is one frame, and the lifetime is in frames
    smoothing: float = 1.0  # the filter's share in a reported box; the rest is the detection's

    # ByteTrack and BoT-SORT
    min_similarity: float = 0.2
    fuses_score: bool = True
    min_likeness: float = np.inf  # of embeddings, for them to count
    likeness_iou: float = 0.5

    # trail: one for each idea, so that benchmarks/tracker_accuracy.py can vary it or switch it off
    margin: float = 0.5  # added on every side of both boxes before IoU, as a share of their size
    level_weight: float = 1.0
    surprise_cost: float = 0.08
    weakness_cost: float = 0.9
    score_change_cost: float = 0.3
    leap: float = 2.0  # box sizes in a frame
    edge_slack: float = 0.12  # box sizes
    birth_iou: float = 0.65
    evidence_needed: float = 1.0
    learns_scores: bool = True
    learns_unrest: bool = True

    def as_array(self) -> np.ndarray:
        """One record, for the kernels."""
        return np.array([astuple(self)], _RECORD)


_RECORD = np.dtype([(field.name, field.type) for field in fields(Settings)], align=True)

NAMED = {
    "trail": Settings(is_trail=True, compensates_motion=True, smoothing=0.5),
    "botsort": Settings(compensates_motion=True, min_likeness=0.8),
    "bytetrack": Settings(filters_aspect=True),
}

_LARGEST_FILE = 1 << 16
_SHARE, _COUNT, _SWITCH, _TEXT = "a number from 0 to 1", "a whole number from 0", "true or false", "text"
_COMMON_KEYS = {
    "tracker_type": _TEXT,
    "track_high_thresh": _SHARE,
    "track_low_thresh": _SHARE,
    "new_track_thresh": _SHARE,
    "track_buffer": _COUNT,
    "match_thresh": _SHARE,
    "fuse_score": _SWITCH,
}
_KEYS = {
    "bytetrack": _COMMON_KEYS,
    "botsort": {
        **_COMMON_KEYS,
        "gmc_method": _TEXT,
        "proximity_thresh": _SHARE,
        "appearance_thresh": _SHARE,
        "with_reid": _SWITCH,
        "model": _TEXT,
    },
}
_ULTRALYTICS_BUFFER = 30
_COMPENSATES = {"sparseoptflow": True, "none": False}  # by gmc_method


def load_settings(name: str | Path | Settings) -> Settings:
    if isinstance(name, Settings):
        return name
    if isinstance(name, str) and name in NAMED:
        return NAMED[name]
    path = Path(str(name))
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"unknown tracker {str(name)!r}; choose {', '.join(NAMED)} or a YAML file")
    given = {key: _unquoted(value) for key, value in _read_yaml(path).items()}
    _check(path, given)
    base = NAMED[given["tracker_type"]]
    return replace(
        base,
        compensates_motion=base.compensates_motion and _compensates(path, given),
        low_score=given.get("track_low_thresh", base.low_score),
        high_score=given.get("track_high_thresh", base.high_score),
        new_score=given.get("new_track_thresh", base.new_score),
        lifetime=given.get("track_buffer", _ULTRALYTICS_BUFFER),
        counts_updates=True,
        min_similarity=1 - given.get("match_thresh", 1 - base.min_similarity),
        fuses_score=given.get("fuse_score", base.fuses_score),
        min_likeness=given.get("appearance_thresh", base.min_likeness),
        likeness_iou=given.get("proximity_thresh", base.likeness_iou),
    )


def _read_yaml(path: Path) -> dict[Any, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        hint = f"; for the built-in tracker, pass {path.stem}" if path.stem in NAMED else ""
        raise InputError(f"cannot read {path}: {error.strerror}{hint}") from None
    if len(data) > _LARGEST_FILE:
        raise InputError(
            f"{path} is larger than {_LARGEST_FILE >> 10} KiB, the limit for a tracker's settings"
        )
    try:
        given = yaml.safe_load(data)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(given, dict):
        raise InputError(f"{path} must hold lines of `key: value`, such as `tracker_type: bytetrack`")
    return given


def _unquoted(value: Any) -> Any:
    """YAML takes `1e-1` for text, as it does a number in quotes."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _check(path: Path, given: dict[Any, Any]) -> None:
    kind = given.get("tracker_type")
    if not isinstance(kind, str) or kind not in _KEYS:
        raise InputError(f"{path}: tracker_type must be {' or '.join(_KEYS)}, not {_shown(kind)}")
    for key, value in given.items():
        if key not in _KEYS[kind]:
            close = difflib.get_close_matches(str(key), _KEYS[kind], n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(_KEYS[kind])}"
            raise InputError(f"{path}: unknown key {key!r} for {kind}; {hint}")
        if not _fits(value, _KEYS[kind][key]):
            raise InputError(f"{path}: {key} must be {_KEYS[kind][key]}, not {_shown(value)}")
    if given.get("with_reid"):
        raise InputError(
            f"{path}: with_reid is not supported, as Boxtrail runs no re-identification model; "
            "set it to false, and pass your own embeddings to Tracker.update"
        )


def _fits(value: Any, kind: str) -> bool:
    is_number = type(value) in (int, float)
    return {
        _SHARE: is_number and 0 <= value <= 1,
        _COUNT: is_number and 0 <= value < 1e15 and value == int(value),
        _SWITCH: isinstance(value, bool),
        _TEXT: value is None or isinstance(value, str),
    }[kind]


def _shown(value: Any) -> str:
    return f"a {type(value).__name__}" if isinstance(value, list | dict) else repr(value)


def _compensates(path: Path, given: dict[Any, Any]) -> bool:
    method = str(given.get("gmc_method", "sparseOptFlow"))
    if method.lower() not in _COMPENSATES:
        raise InputError(f"{path}: gmc_method {method!r} is not supported; choose sparseOptFlow or none")
    return _COMPENSATES[method.lower()]
