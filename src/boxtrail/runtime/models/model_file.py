"""What an ONNX file or a TensorRT plan is: its classes, its input, and how to read its output."""

import enum
import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from boxtrail.cuda import Gpu
from boxtrail.errors import BoxtrailError
from boxtrail.files import atomic_path, file_version
from boxtrail.host import cache_folder
from boxtrail.names import ClassNames
from boxtrail.runtime.models import plans


class Layout(enum.Enum):
    RAW = enum.auto()  # (4 + classes, anchors): cx, cy, w, h, scores
    OBJECTNESS = enum.auto()  # (anchors, 5 + classes): cx, cy, w, h, objectness, scores
    FINAL = enum.auto()  # (boxes, 6): x1, y1, x2, y2, score, class


@dataclass(frozen=True)
class ModelFile:
    path: Path
    label: str  # what the user calls it
    names: ClassNames
    layout: Layout
    batches: range  # the sizes to run it at
    shape: tuple[int, int] | None  # height and width, if they are fixed
    channels: int  # of its input: 1 or 3
    stride: int
    precision: str  # of the stored weights: fp32, fp16 or int8; of a bare plan, unknown
    plan: plans.Plan | None = None

    def input_shape(self, shape: tuple[int, int]) -> tuple[int, ...]:
        """Of its smallest batch, for that height and width."""
        return self.batches[0], self.channels, *shape


def describe_model(path: Path, gpu: Gpu | None = None) -> ModelFile:
    """Remembered in the cache, since importing `onnx` to look again would be a quarter of a start-up."""
    record = _record_path(path)
    with suppress(OSError, ValueError):
        names, layout, batches, shape, *others = json.loads(record.read_bytes())
        known = ClassNames(enumerate(names)), Layout[layout], range(*batches), shape and tuple(shape)
        return ModelFile(path, str(path), *known, *others)
    from boxtrail.runtime.models.inspection import inspect_model

    model = inspect_model(path, gpu)
    if not model.plan:
        facts = [*model.names.values()], model.layout.name, (model.batches.start, model.batches.stop)
        with suppress(BoxtrailError), atomic_path(record) as temporary:  # a read-only cache costs only time
            temporary.write_text(
                json.dumps([*facts, model.shape, model.channels, model.stride, model.precision])
            )
    return model


def _record_path(path: Path) -> Path:
    """It changes with the model, and with the code that inspects it."""
    facts = [file_version(file) for file in (path, Path(__file__), Path(__file__).with_name("inspection.py"))]
    key = hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]
    return cache_folder() / "descriptions" / f"{key}.json"
