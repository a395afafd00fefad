"""The interface of an inference engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from boxtrail import vendors
from boxtrail.cuda import Gpu
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.host import usable_cores
from boxtrail.runtime.frames.letterbox import Shape
from boxtrail.runtime.models.model_file import ModelFile

Outputs = dict[str, np.ndarray]  # by the names in `ModelFile.outputs`: float32, without the batch axis

_MAX_WORKERS = 8  # on more cores, giving each worker more threads is as fast and takes less memory


def cpu_concurrency() -> int:
    """How many frames the CPU works on at once."""
    return min(usable_cores(), _MAX_WORKERS)


@dataclass(frozen=True)
class OutputFilter:
    """The part of the first output that will be read. An engine may leave the rest uncomputed."""

    classes: np.ndarray  # int64, ascending
    conf: float
    every_class: bool = False  # if false, only each anchor's best class is read


class Session(Protocol):
    """One inference at a time, for one thread. It owns its buffers."""

    pixels: np.ndarray  # (height, width, 3) uint8 RGB, for the caller to fill

    def infer(self) -> Outputs:
        """Every output of the model. The arrays are valid until the next call."""


class Engine(ABC):
    """Runs one model in one precision. To add an engine, subclass it and list it in `engines/__init__.py`."""

    name: ClassVar[str]  # as in --engine
    package: ClassVar[str]  # the Python package that it needs, which `doctor` looks for

    def __init__(self, model: ModelFile, precision: str, gpu: Gpu | None = None) -> None:
        self.model, self.gpu = model, gpu
        self.device = f"cuda:{gpu.index}" if gpu else "cpu"
        offered = self._precisions()
        if precision != "auto" and precision not in offered:
            raise InputError(
                f"{self.name} cannot run {model.label} in {precision} on this {'GPU' if gpu else 'CPU'}; "
                f"pass --precision {' or '.join(offered)}, or a model that was exported in {precision}"
            )
        self.precision = offered[0] if precision == "auto" else precision

    def __str__(self) -> str:
        return f"{self.name} in {self.precision}" + (f" on {self.device}" if self.gpu else "")

    @property
    def concurrency(self) -> int:
        """How many sessions to run at once for the most frames a second."""
        return cpu_concurrency()

    @abstractmethod
    def _precisions(self) -> list[str]:
        """The precisions that this model can run in on this machine, fastest first."""

    @abstractmethod
    def open(
        self, shape: Shape, count: int, threads: int, output_filter: OutputFilter | None = None
    ) -> list[Session]:
        """`count` sessions that can run at once, on `threads` threads each."""

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except BoxtrailError:
            raise
        except Exception as error:  # the vendors' errors share no other base
            cause = vendors.error_line(error)
            raise InputError(f"{self.name} cannot load {self.model.label}: {cause}") from error
