"""Exporting a model. The file is written only if its detections agree with the original's."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx

from boxtrail import defaults, vendors
from boxtrail.boxes import Detections
from boxtrail.cuda import Gpu
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.export.half import to_fp16
from boxtrail.export.int8 import to_int8
from boxtrail.export.isolation import require_export_extra, run_isolated
from boxtrail.export.weights import ExportedModel, export_and_predict
from boxtrail.files import atomic_path, check_outputs, reporting_write_errors
from boxtrail.runtime.detection.agreement import Agreement, Prediction, compare
from boxtrail.runtime.detection.detector import Detector, letterboxed
from boxtrail.runtime.engines import check_choice, choose_gpu
from boxtrail.runtime.engines.batched_engine import graph_for_gpu
from boxtrail.runtime.frames.letterbox import InputSize, Shape, fit, parse_imgsz
from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.runtime.models import plans
from boxtrail.runtime.models.inspection import inspect_model
from boxtrail.runtime.models.loading import model_path
from boxtrail.runtime.sources.files.opening import SourceLike
from boxtrail.runtime.sources.files.samples import opening_pictures

SUFFIXES = {"onnx": ".onnx", "tensorrt": ".engine"}
_SAMPLES, _SAMPLED_FROM = 6, 300  # frames; the rest of a long video is not decoded
_CALIBRATED_ON, _CALIBRATED_FROM = 64, 1920


def export_checked(
    model: str | Path,
    out: Path,
    *,
    file_format: str = "onnx",
    device: str = "auto",
    precision: str = "fp32",
    imgsz: int | str | None = None,
    dynamic: bool = False,
    source: SourceLike | None = None,
    overwrite: bool = False,
) -> Agreement:
    """Write `out`, unless it disagrees with `model` on frames of `source` (by default, two sample photos)."""
    _check_request(model, out, file_format, precision, dynamic, source is not None)
    size = None if imgsz is None else parse_imgsz(imgsz)
    check_outputs([out], inputs=[Path(model)], overwrite=overwrite)
    gpu = None
    if file_format == "tensorrt":
        check_choice("tensorrt", device, precision)
        vendors.require("tensorrt", "--format tensorrt")
        gpu = choose_gpu(model, "tensorrt", device)
    elif device not in ("auto", "cpu"):
        raise InputError(f"ONNX is exported on the CPU and runs anywhere, so leave out --device {device}")
    if not _is_onnx(model):
        require_export_extra("exporting")
    original = model_path(model)
    frames = sample_frames(vendors.folder("ultralytics") / "assets" if source is None else source)

    if _is_onnx(model):
        export = _predict_with_onnx(original, size, frames)
    else:
        shape = _shape(size or defaults.IMGSZ)
        task = partial(
            export_and_predict, original.absolute(), shape, frames, dynamic=dynamic, any_batch=bool(gpu)
        )
        export = run_isolated(task, f"exporting {original.name}")
    # On a GPU, the layers between INT8 convolutions are faster in FP16.
    is_half = precision == "fp16" or (precision == "int8" and gpu)
    content = to_fp16(export.graph) if is_half else export.graph
    if precision == "int8":
        assert source is not None
        content = to_int8(content, calibration_frames(source, export.shape))
    if gpu:
        content = _plan_file(content, export.shape, precision, gpu, str(model))
    agreement = check_export(content, export, frames, precision, gpu)
    if agreement.verdict == "disagrees":
        advice = {"int8": "; try --precision fp16", "fp16": "; try --precision fp32"}.get(precision, "")
        raise BoxtrailError(f"the export disagrees with {original}, so it was not kept: {agreement}{advice}")
    with atomic_path(out) as temporary:
        temporary.write_bytes(content)
    return agreement


def _check_request(
    model: str | Path, out: Path, file_format: str, precision: str, dynamic: bool, has_source: bool
) -> None:
    if file_format not in SUFFIXES:
        raise InputError(f"there is no format {file_format!r}; choose {' or '.join(SUFFIXES)}")
    if precision not in plans.BITS:
        raise InputError(f"a model is exported in fp32, fp16 or int8, not {precision!r}")
    if out.suffix.lower() != SUFFIXES[file_format]:
        raise InputError(
            f"cannot write {out}: with --format {file_format} it must end in {SUFFIXES[file_format]}"
        )
    if plans.is_plan(model) or (_is_onnx(model) and file_format == "onnx"):
        kind = "ONNX" if _is_onnx(model) else "a TensorRT plan"
        raise InputError(f"{model} is already {kind}; pass the .pt weights that it was made from")
    if dynamic and file_format == "tensorrt":
        raise InputError("a plan is built for one size, so leave out --dynamic; it takes batches without it")
    if not has_source and (precision == "int8" or _is_onnx(model)):
        need = "INT8 is calibrated" if precision == "int8" else "a plan of an ONNX file is checked"
        raise InputError(
            f"{need} on your own frames; pass --source with a video or images like those to track"
        )


def _is_onnx(model: str | Path) -> bool:
    return Path(model).suffix.lower() == ".onnx"


def _shape(size: InputSize) -> Shape:
    return (size, size) if isinstance(size, int) else size


def _predict_with_onnx(path: Path, size: InputSize | None, frames: Sequence[np.ndarray]) -> ExportedModel:
    """For a machine with no torch, such as a Jetson: the file on the CPU stands in for its weights."""
    found = inspect_model(path)
    if found.precision != "fp32":
        raise InputError(f"{path} is in {found.precision}; export from FP32, or pass it to track as it is")
    imgsz = _as_option(size if found.shape else _shape(size or defaults.IMGSZ))
    detector = Detector(path, engine="openvino", precision="fp32", imgsz=imgsz)
    frames = _grey_if_needed(frames, detector)
    rows = [np.column_stack([boxes.xyxy, boxes.scores, boxes.classes]) for boxes in map(detector, frames)]
    graph = onnx.load(path, format="protobuf").SerializeToString()
    shape = detector.input_shape(*frames[0].shape[:2])
    return ExportedModel(
        graph, shape, list(map(detector.raw, frames)), [part.astype(np.float32) for part in rows]
    )


def _as_option(size: InputSize | None) -> int | str | None:
    return f"{size[1]}x{size[0]}" if isinstance(size, tuple) else size


def _plan_file(graph: bytes, shape: Shape, precision: str, gpu: Gpu, label: str) -> bytes:
    with _scratch_file(graph, ".onnx") as path:
        model = inspect_model(path)
    plan = plans.build(graph_for_gpu(graph, model, shape), model.batches, gpu, label)
    metadata = {
        "names": dict(model.names),
        "stride": model.stride,
        "args": {"quantize": plans.BITS[precision]},
    }
    return plans.pack_plan(plan, gpu, metadata)


def check_export(
    content: bytes,
    source: ExportedModel,
    frames: Sequence[np.ndarray],
    precision: str,
    gpu: Gpu | None = None,
) -> Agreement:
    """Compare an exported file with its original. `content` is ONNX, or a plan if `gpu` is given."""
    with _scratch_file(content, SUFFIXES["tensorrt" if gpu else "onnx"]) as path:
        if gpu:
            detector = Detector(path, device=gpu.index)
        else:
            detector = Detector(path, engine="openvino", precision="fp32", imgsz=max(source.shape))
        predictions = [
            Prediction(detector.raw(frame), detector(frame)) for frame in _grey_if_needed(frames, detector)
        ]
    expected = map(Prediction, source.raw_outputs, map(_visible_detections, source.detections))
    return compare(list(expected), predictions, detector.model.layout, precision)


def _grey_if_needed(frames: Sequence[np.ndarray], detector: Detector) -> Sequence[np.ndarray]:
    """Ultralytics rounds a frame to grey before it scales it. That rounding is no fault of an export."""
    if detector.model.channels == 1:
        return [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in frames]
    return frames


@contextmanager
def _scratch_file(content: bytes, suffix: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="boxtrail-") as scratch:
        path = Path(scratch, f"export{suffix}")
        with reporting_write_errors(path):
            path.write_bytes(content)
        yield path


def _visible_detections(rows: np.ndarray) -> Detections:
    """Ultralytics keeps a box that lies wholly in the padding, clipped to nothing."""
    rows = rows[(rows[:, 2:4] > rows[:, :2]).all(axis=1)]
    return Detections(rows[:, :4].copy(), rows[:, 4], rows[:, 5].astype(np.int64))


def sample_frames(source: SourceLike) -> list[np.ndarray]:
    """A few BGR frames, spread over the start of a source."""
    return list(_spread(source, _SAMPLES, _SAMPLED_FROM))


def calibration_frames(source: SourceLike, shape: Shape) -> Iterator[np.ndarray]:
    """Frames as a model of that input shape sees them."""
    for frame in _spread(source, _CALIBRATED_ON, _CALIBRATED_FROM):
        yield letterboxed(ArrayPicture(frame), fit(frame.shape[:2], 1.0, shape, 1))


def _spread(source: SourceLike, count: int, among: int) -> Iterator[np.ndarray]:
    return (picture.bgr(picture.shape) for picture in opening_pictures(source, count, among))
