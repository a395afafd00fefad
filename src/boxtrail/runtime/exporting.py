"""An export that is kept only if the Detector, running it, agrees with Ultralytics running its source."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from boxtrail import defaults, vendors
from boxtrail.boxes import Detections
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.export.half import to_fp16
from boxtrail.export.isolation import require_export_extra, run_isolated
from boxtrail.export.weights import Export, export_and_predict
from boxtrail.files import atomic_path, check_outputs, reporting_write_errors
from boxtrail.runtime.agreement import Agreement, Answer, compare
from boxtrail.runtime.detector import Detector
from boxtrail.runtime.letterbox import parse_imgsz
from boxtrail.runtime.models import model_path
from boxtrail.runtime.sources import SourceLike, open_source

PRECISIONS = ("fp32", "fp16")
_SAMPLES = 6
_SAMPLED_FROM = 300  # frames; the rest of a long video is not decoded


def export_checked(
    model: str | Path,
    out: Path,
    *,
    precision: str = "fp32",
    imgsz: int | str | None = None,
    dynamic: bool = False,
    frames: Sequence[np.ndarray] | None = None,
    overwrite: bool = False,
) -> Agreement:
    """Write `out`, unless it disagrees with `model` on the BGR `frames` (by default, two sample photos)."""
    if precision not in PRECISIONS:
        raise InputError(f"ONNX is exported in {' or '.join(PRECISIONS)}, not {precision!r}")
    if out.suffix.lower() != ".onnx":
        raise InputError(f"cannot write {out}: an ONNX file's name must end in .onnx")
    if Path(model).suffix.lower() == ".onnx":
        raise InputError(f"{model} is already ONNX; pass the .pt weights that it was made from")
    size = parse_imgsz(defaults.IMGSZ if imgsz is None else imgsz)
    check_outputs([out], inputs=[Path(model)], overwrite=overwrite)
    require_export_extra("exporting")
    weights = model_path(model)
    frames = sample_frames(vendors.folder("ultralytics") / "assets") if frames is None else frames

    shape = (size, size) if isinstance(size, int) else size
    task = partial(export_and_predict, weights.absolute(), shape, frames, dynamic=dynamic)
    export = run_isolated(task, f"exporting {weights.name}")
    graph = to_fp16(export.graph) if precision == "fp16" else export.graph
    agreement = check_export(graph, export, frames, precision)
    if agreement.verdict == "disagrees":
        advice = "; try --precision fp32" if precision == "fp16" else ""
        raise BoxtrailError(f"the export disagrees with {weights}, so it was not kept: {agreement}{advice}")
    with atomic_path(out) as temporary:
        temporary.write_bytes(graph)
    return agreement


def check_export(graph: bytes, source: Export, frames: Sequence[np.ndarray], precision: str) -> Agreement:
    with tempfile.TemporaryDirectory(prefix="boxtrail-") as scratch:
        path = Path(scratch, "export.onnx")
        with reporting_write_errors(path):
            path.write_bytes(graph)
        detector = Detector(path, engine="openvino", precision="fp32", imgsz=max(source.shape))
        answers = [Answer(detector.raw(frame), detector(frame)) for frame in frames]
    expected = map(Answer, source.raw_outputs, map(_visible_detections, source.detections))
    return compare(list(expected), answers, detector.model.layout, precision)


def _visible_detections(rows: np.ndarray) -> Detections:
    """Ultralytics keeps a box that lies wholly in the padding, clipped to nothing."""
    rows = rows[(rows[:, 2:4] > rows[:, :2]).all(axis=1)]
    return Detections(rows[:, :4].copy(), rows[:, 4], rows[:, 5].astype(np.int64))


def sample_frames(source: SourceLike) -> list[np.ndarray]:
    """A few BGR frames, spread over the start of a source."""
    with closing(open_source(source)) as opened:
        step = max(1, min(opened.length or _SAMPLED_FROM, _SAMPLED_FROM) // _SAMPLES)
        chosen = islice(opened.frames(), 0, step * (_SAMPLES - 1) + 1, step)
        return [frame.picture.bgr(frame.picture.shape) for frame in chosen]
