"""The named trackers, each a setting of the one core."""

from dataclasses import astuple, dataclass, fields, replace

import numpy as np

from boxtrail.errors import InputError


@dataclass(frozen=True)
class Settings:
    low_score: float = 0.1  # boxes at or below it are ignored
    high_score: float = 0.25  # boxes below it only continue tracks
    new_score: float = 0.25
    lifetime: float = 1.0  # seconds that a lost track waits
    min_similarity: float = 0.2
    fuses_score: bool = True
    filters_aspect: bool = True  # rather than width
    compensates_motion: bool = False

    def as_array(self) -> np.ndarray:
        """One record, for the kernels."""
        return np.array([astuple(self)], SETTINGS)


SETTINGS = np.dtype([(field.name, field.type) for field in fields(Settings)], align=True)

BYTETRACK = Settings()
BOTSORT = replace(BYTETRACK, filters_aspect=False, compensates_motion=True)
NAMED = {"botsort": BOTSORT, "bytetrack": BYTETRACK}


def load_settings(name: str) -> Settings:
    if name not in NAMED:
        raise InputError(f"unknown tracker {name!r}; choose {', '.join(NAMED)} or a YAML file")
    return NAMED[name]
