"""What the sinks that write files have in common."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.runtime.options import STANDARD_OUTPUT

# Stands in for the picture of a result that has to wait, since pictures are too large to pile up.
NO_PICTURE = ArrayPicture(np.zeros((1, 1, 3), np.uint8))


@dataclass(frozen=True)
class Destination:
    path: Path  # a file that exists, and is added to if it is not empty; or STANDARD_OUTPUT
    names_source: bool  # its rows say which source they are from: it is live, or several share it

    @property
    def suffix(self) -> str:
        return ".jsonl" if self.path == STANDARD_OUTPUT else self.path.suffix.lower()
