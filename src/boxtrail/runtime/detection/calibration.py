"""A float model in INT8 on the CPU: calibrated on the user's frames, checked against FP32, and cached."""

import logging
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from llvmlite.binding import get_host_cpu_features

from boxtrail import vendors
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.files import file_version
from boxtrail.host import processor_name
from boxtrail.runtime.detection.agreement import CONFIDENT, Prediction, compare
from boxtrail.runtime.detection.decoding import as_raw
from boxtrail.runtime.detection.engine_check import predict
from boxtrail.runtime.engines.open_vino import OpenVinoEngine
from boxtrail.runtime.frames.letterbox import PADDING, Shape
from boxtrail.runtime.models import cache
from boxtrail.runtime.models.model_file import ModelFile, OutputLayout
from boxtrail.words import plural

logger = logging.getLogger(__name__)

_CACHE_VERSION = 1  # raise it when the same frames would give another graph or verdict
_MAX_CACHED = 32  # every start of a camera adds one
_CHECKSUM_BYTES = 4
_ENOUGH_FRAMES = 8
_PATTERNS, _PATCHES = 4, 1500
_FAINTEST_SCORE = 1e-7
_MAX_LOG_SCORE_SHIFT = 0.7  # rounding gives about 0.1, and miscomputed graphs gave 1.2 and 8.7


class Int8Engine(OpenVinoEngine):
    """OpenVINO on a calibrated graph. Until it is given one, it only reports the engine and precision."""

    def __init__(self, model: ModelFile, graph: bytes | None = None) -> None:
        super().__init__(replace(model, precision="int8"), "int8")
        self.graph = graph


def calibrated_engine(
    model: ModelFile, frames: Iterable[np.ndarray], name: str, identity: object = None
) -> Int8Engine:
    """`frames` are letterboxed RGB. Given an `identity` as their cache key, a cache hit never reads them."""
    if identity is None:
        frames = list(frames)
        identity = [(pixels.shape, cache.digest(pixels.tobytes())) for pixels in frames]
    machine = vendors.version("openvino"), processor_name(), _sums_overflow()
    path = cache.entry("int8", (_CACHE_VERSION, file_version(model.path), identity, machine))
    if graph := _load(path):
        return Int8Engine(model, graph)
    frames = list(frames)
    logger.info("calibrating %s in int8 on %s of %s", model.label, plural(len(frames), "frame"), name)
    count, patterns = len(frames), list(_patterns(frames[0].shape[:2]))
    expected = predict(OpenVinoEngine(model, "fp32"), frames + patterns)
    has_objects = any((prediction.detections.scores > CONFIDENT).any() for prediction in expected[:count])
    # The patterns widen the ranges, which costs a little accuracy, so they only fill in for poor evidence.
    graph = _quantised(model, frames if has_objects and count >= _ENOUGH_FRAMES else frames + patterns)
    engine = Int8Engine(model, graph)
    if problem := _disagreement(expected, predict(engine, frames + patterns), count, model.layout):
        raise BoxtrailError(
            f"{model.label} in int8 disagrees with fp32 for {name} ({problem}); pass --precision auto"
        )
    if has_objects or model.layout is not OutputLayout.FINAL:
        _store(path, graph)
    else:
        logger.warning("%s is unverified for %s: its sampled frames have nothing to detect", engine, name)
    return engine


def _sums_overflow() -> bool:
    """An x86 CPU without VNNI adds pairs of products in 16 bits, which is too few for bright pixels."""
    features = get_host_cpu_features()
    return "sse2" in features and not (features.get("avxvnni") or features.get("avx512vnni"))


def _quantised(model: ModelFile, frames: Sequence[np.ndarray]) -> bytes:
    from boxtrail.export.int8_cpu import to_cpu_int8  # it imports onnx, which is slow

    try:
        return to_cpu_int8(model.path, frames, with_first_layer=not _sums_overflow())
    except Exception as error:  # onnx's and OpenVINO's errors share no other base
        reason = vendors.error_line(error)
        raise InputError(f"cannot run {model.label} in int8: {reason}; pass --precision auto") from error


def _patterns(shape: Shape) -> Iterator[np.ndarray]:
    """Overlapping patches of all sizes and colours, which have the contrasts of a photo in daylight.

    A model calibrated on dark frames alone loses most objects once the sun is up.
    """
    random = np.random.RandomState(0)  # unlike a Generator's, its numbers are the same in every release
    for index in range(_PATTERNS):
        pixels = np.full((*shape, 3), PADDING, np.uint8)
        widths = max(shape) / 64 / np.sqrt(np.sort(random.uniform(0.0005, 1, _PATCHES)))
        for width in widths:
            colour = random.normal(random.uniform(0, 255), 12 * (1 + index), 3).clip(0, 255)
            x, y, stretch, angle = random.uniform((0, 0, 0.3, -180), (shape[1], shape[0], 2, 180))
            patch = (x, y), (width * stretch, width / stretch), max(angle, 0)  # half of them stand upright
            cv2.ellipse(pixels, patch, colour.tolist(), cv2.FILLED, cv2.LINE_AA)
        yield pixels


def _disagreement(
    expected: Sequence[Prediction], actual: Sequence[Prediction], count: int, layout: OutputLayout
) -> str | None:
    """The first `count` are of real frames. If those show nothing, the test patterns are compared."""
    agreement = compare(expected[:count], actual[:count], layout, "int8")
    if agreement.verdict == "unverified" and layout is not OutputLayout.FINAL:  # FINAL rows cannot be paired
        shift = _log_score_shift(expected[count:], actual[count:], layout)
        if not shift <= _MAX_LOG_SCORE_SHIFT:
            return f"the logarithms of its scores on test patterns typically differ by {shift:.2g}"
    return str(agreement) if agreement.verdict == "disagrees" else None


def _log_score_shift(
    expected: Sequence[Prediction], actual: Sequence[Prediction], layout: OutputLayout
) -> float:
    """The median, over the tenth of the anchors that score highest."""
    exact, rounded = (
        np.array([as_raw(prediction.raw, layout)[4:].max(axis=0) for prediction in side])
        for side in (expected, actual)
    )
    ratios = (rounded + _FAINTEST_SCORE) / (exact + _FAINTEST_SCORE)
    return float(np.median(np.abs(np.log(ratios[exact >= np.quantile(exact, 0.9)]))))


def _load(path: Path) -> bytes | None:
    content = cache.read(path)
    with suppress(OSError):
        os.utime(path)  # the least recently used go first
    graph = content[_CHECKSUM_BYTES:]
    return graph if content[:_CHECKSUM_BYTES] == _checksum(graph) else None


def _store(path: Path, graph: bytes) -> None:
    cache.try_write(path, _checksum(graph) + graph)
    with suppress(OSError):
        for stale in sorted(path.parent.glob("[!.]*"), key=os.path.getmtime)[:-_MAX_CACHED]:
            stale.unlink(missing_ok=True)


def _checksum(graph: bytes) -> bytes:
    return zlib.crc32(graph).to_bytes(_CHECKSUM_BYTES)
