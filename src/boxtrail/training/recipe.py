"""What a training run is asked to do."""

import re
from dataclasses import dataclass

from boxtrail import defaults
from boxtrail.errors import InputError
from boxtrail.runtime.frames.letterbox import MAX_INPUT_SIDE

SIZES = ("n", "s", "m", "l", "s-deep")
_STRIDE = 32


@dataclass(frozen=True)
class Recipe:
    model: str = "n"  # one of SIZES, or a .pt file to fine-tune
    weights: str | None = None  # a file that stands in for the size's official weights
    scratch: bool = False
    lr: float = defaults.LEARNING_RATE
    epochs: int = defaults.EPOCHS
    batch: int = defaults.BATCH
    imgsz: int = defaults.IMGSZ
    augment: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if self.size is None and not self.model.lower().endswith(".pt"):
            raise InputError(f"cannot train {self.model!r}; choose {', '.join(SIZES)} or a .pt file")
        if self.scratch + bool(self.weights) + (self.size is None) > 1:
            raise InputError("give only one of --scratch, --weights and a .pt file as the model")
        if not 0 < self.lr <= 1:
            raise InputError(f"the learning rate is {self.lr:g}; it must be above 0 and at most 1")
        if min(self.epochs, self.batch) < 1:
            raise InputError("--epochs and --batch must be at least 1")
        if self.imgsz % _STRIDE or not 2 * _STRIDE <= self.imgsz <= MAX_INPUT_SIDE:
            raise InputError(
                f"--imgsz must be a multiple of {_STRIDE} from {2 * _STRIDE} to {MAX_INPUT_SIDE}"
            )

    @property
    def size(self) -> str | None:
        name = re.sub("^yolov8", "", self.model.lower())
        return name if name in SIZES else None

    @property
    def start(self) -> str | None:
        """The pretrained weights, as a `--model` value."""
        if self.size is None:
            return self.model
        return None if self.scratch else self.weights or f"yolov8{self.size.removesuffix('-deep')}"
