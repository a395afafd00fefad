"""What every output offers."""

from typing import Protocol

import numpy as np

from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.runtime.pipeline.result import Update

# Stands in for the picture of a result that has to wait, since pictures are too large to pile up.
NO_PICTURE = ArrayPicture(np.zeros((1, 1, 3), np.uint8))


class Sink(Protocol):
    """At any moment, even if the process is killed, what it has written so far opens."""

    def write(self, update: Update) -> None: ...

    def close(self) -> None: ...
