"""The named trackers, each a setting of the one core, and Ultralytics' YAML files for two of them."""

import difflib
import logging
from dataclasses import astuple, dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from boxtrail.errors import InputError

log = logging.getLogger(__name__)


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
    min_appearance: float = np.inf  # of embeddings, for them to count
    appearance_iou: float = 0.5

    # trail: one for each idea, so that benchmarks/tracker_accuracy.py can vary it or switch it off
    margin: float = 0.5  # added on every side of both boxes before IoU, as a share of their size
    vertical_iou_weight: float = 1.0
    surprise_cost: float = 0.07
    weakness_cost: float = 0.85
    score_change_cost: float = 0.3
    footing_cost: float = 0.35
    age_gain: float = 0.05
    least_usual_score: float = 0.28  # of a track, for its weakest boxes to be reported
    leap: float = 2.0  # box sizes in a frame
    edge_slack: float = 0.12  # box sizes
    birth_iou: float = 0.62
    confirms_after_skip: bool = False  # after a skipped frame, one strong box is enough for a track
    evidence_needed: float = 1.0
    hidden_lifetime: float = 5.0  # the longest wait of a track that was followed for long enough
    still_lifetime: float = 10.0  # the same, if it stood still
    rejoin_reach: float = 2.7  # standard deviations
    follows_flow: bool = True
    skips_repeats: bool = True
    learns_scores: bool = True
    learns_noise_scale: bool = True

    def keeping_lost(self, seconds: float | None) -> "Settings":
        """These settings with one wait for every lost track, if that is given."""
        if seconds is None:
            return self
        waits = dict.fromkeys(("lifetime", "hidden_lifetime", "still_lifetime"), seconds)
        return replace(self, counts_updates=False, **waits)  # type: ignore[arg-type]

    @property
    def longest_lifetime(self) -> float:
        return max(self.lifetime, self.still_lifetime) if self.is_trail else self.lifetime

    def as_array(self) -> np.ndarray:
        """One record, for the kernels."""
        return np.array([astuple(self)], _RECORD)


_RECORD = np.dtype([(field.name, field.type) for field in fields(Settings)], align=True)

NAMED = {
    "trail": Settings(is_trail=True, compensates_motion=True, smoothing=0.4),
    "botsort": Settings(compensates_motion=True, min_appearance=0.8),
    "bytetrack": Settings(filters_aspect=True),
}

_LARGEST_FILE = 1 << 16
_SHARE, _COUNT, _SWITCH, _TEXT = "a number from 0 to 1", "a number from 0", "true or false", "text"
_COMMON_KEYS = {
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
    },
}
_ULTRALYTICS_BUFFER = 30
_GMC_METHODS = ("sparseOptFlow", "orb", "sift", "ecc", "none")


def load_settings(name: str | Path | Settings) -> Settings:
    if isinstance(name, Settings):
        return name
    if isinstance(name, str) and name in NAMED:
        return NAMED[name]
    path = Path(str(name))
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"unknown tracker {str(name)!r}; choose {', '.join(NAMED)} or a YAML file")
    tracker_type, given = _read_file(path)
    base = NAMED[tracker_type]
    return replace(
        base,
        compensates_motion=base.compensates_motion and _compensates(path, given),
        low_score=given.get("track_low_thresh", base.low_score),
        high_score=given.get("track_high_thresh", base.high_score),
        new_score=given.get("new_track_thresh", base.new_score),
        lifetime=int(given.get("track_buffer", _ULTRALYTICS_BUFFER)),
        counts_updates=True,
        min_similarity=1 - given.get("match_thresh", 1 - base.min_similarity),
        fuses_score=bool(given.get("fuse_score", base.fuses_score)),
        min_appearance=given.get("appearance_thresh", base.min_appearance),
        appearance_iou=given.get("proximity_thresh", base.appearance_iou),
    )


def _read_file(path: Path) -> tuple[str, dict[str, Any]]:
    """The file's tracker_type, and the checked values of the keys that this tracker uses."""
    from boxtrail.formats.yaml_file import read_yaml  # a named tracker starts sooner without PyYAML

    if path.stem in NAMED and not path.exists():
        raise InputError(f"cannot find {path}; for the built-in tracker, pass {path.stem}")
    content = read_yaml(path, _LARGEST_FILE)
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of `key: value`, such as `tracker_type: bytetrack`")
    tracker_type = content.pop("tracker_type", None)
    if not isinstance(tracker_type, str) or tracker_type not in _KEYS:
        raise InputError(f"{path}: tracker_type must be {' or '.join(_KEYS)}, not {_shown(tracker_type)}")
    kinds = _KEYS[tracker_type]
    given = {key: _unquoted(content.pop(key)) for key in kinds if key in content}
    for key, value in given.items():
        if not _fits(value, kinds[key]):
            raise InputError(f"{path}: {key} must be {kinds[key]}, not {_shown(value)}")
    _report_unused(path, tracker_type, content, missing=[key for key in kinds if key not in given])
    return tracker_type, given


def _report_unused(path: Path, tracker_type: str, unused: dict[Any, Any], missing: list[str]) -> None:
    """Ultralytics ignores spare keys but fails on missing ones, so a misspelt key is an error here too."""
    if tracker_type == "botsort":
        unused.pop("model", None)
        if unused.pop("with_reid", False):
            _warn_once(
                f"{path}: with_reid and model have no effect, as Boxtrail runs no re-identification model; "
                "proximity_thresh and appearance_thresh apply only to embeddings passed to Tracker.update"
            )
    for key in unused:
        if close := difflib.get_close_matches(str(key).lower(), missing, n=1, cutoff=0.85):
            raise InputError(f"{path}: unknown key {key!r} for {tracker_type}; did you mean {close[0]!r}?")
    if unused:
        _warn_once(f"{path}: these keys have no effect on {tracker_type}: {', '.join(map(repr, unused))}")


@cache  # `eval` and `bench` read the file again for each row and sequence
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _unquoted(value: Any) -> Any:
    """YAML takes `1e-1` for text, as it does a number in quotes."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _fits(value: Any, kind: str) -> bool:
    is_number = type(value) in (int, float)
    return {
        _SHARE: is_number and 0 <= value <= 1,
        _COUNT: is_number and 0 <= value < 1e15,
        _SWITCH: value in (True, False),
        _TEXT: value is None or isinstance(value, str),
    }[kind]


def _shown(value: Any) -> str:
    return f"a {type(value).__name__}" if isinstance(value, list | dict) else repr(value)


def _compensates(path: Path, given: dict[Any, Any]) -> bool:
    method = str(given.get("gmc_method", "sparseOptFlow"))
    if method.lower() not in map(str.lower, _GMC_METHODS):
        raise InputError(f"{path}: gmc_method must be one of {', '.join(_GMC_METHODS)}, not {method!r}")
    if method.lower() in ("orb", "sift", "ecc"):
        _warn_once(f"{path}: gmc_method {method} runs as sparseOptFlow, Boxtrail's only camera motion method")
    return method.lower() != "none"
