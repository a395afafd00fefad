"""Each model, engine and precision is checked once against OpenVINO in FP32, on the user's first frame."""

import logging
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from boxtrail import defaults, vendors
from boxtrail.boxes import Detections
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.files import file_version
from boxtrail.host import processor_name, usable_cores
from boxtrail.runtime.detection.agreement import Prediction, compare
from boxtrail.runtime.detection.decoding import find_candidates
from boxtrail.runtime.detection.nms import suppress
from boxtrail.runtime.engines import Engine, open_engine
from boxtrail.runtime.models import cache

logger = logging.getLogger(__name__)

_REFERENCE, _EXACT = "openvino", "fp32"


def checked_engine(engines: Sequence[Engine], pixels: np.ndarray) -> Engine:
    """The first engine that runs and does not disagree with OpenVINO in FP32 on a letterboxed RGB frame."""
    last = engines[-1]
    for engine, following in pairwise(engines):
        try:
            if engine.gpu:  # a verdict may outlive the driver or a library, so see that it still starts
                engine.open(pixels.shape[:2], 1, 1)
            # OpenVINO miscomputes some quantised graphs on some CPUs, so `auto` takes INT8 only on proof.
            problem = _problem(engine, pixels, needs_proof=engine.precision == "int8" != last.precision)
        except BoxtrailError as error:
            problem = f"{engine} does not work: {error}"
        if not problem:
            return engine
        logger.warning("%s; using %s", problem, following)
    if problem := _problem(last, pixels, needs_proof=False):
        remedy = "pass --device cpu" if last.gpu else f"pass --engine {_REFERENCE} --precision {_EXACT}"
        raise BoxtrailError(f"{problem}; {remedy}")
    return last


def _problem(engine: Engine, pixels: np.ndarray, *, needs_proof: bool) -> str | None:
    # Nothing else can run a plan, so it is checked when it is exported.
    if (engine.name, engine.precision) == (_REFERENCE, _EXACT) or engine.model.plan:
        return None
    versions = [vendors.version(name) for name in sorted({engine.package, _REFERENCE})]
    key = file_version(engine.model.path), versions, str(engine.gpu or processor_name())
    record = cache.entry("checks", key, f"-{engine.name}-{engine.precision}.txt")
    # A frame with nothing in it proves nothing, so it is remembered only to save trying it again.
    unverified = f"is unverified on frame {zlib.crc32(pixels.tobytes()):08x}"
    verdict = cache.read(record).decode(errors="replace")
    if verdict not in ("agrees", unverified) and not verdict.startswith("disagrees"):
        verdict = _check(engine, pixels) or unverified
        cache.try_write(record, verdict.encode())
    if verdict == "agrees" or (verdict == unverified and not needs_proof):
        return None
    return f"{engine} {verdict}, as recorded in {record}"


def _check(engine: Engine, pixels: np.ndarray) -> str | None:
    """The verdict, or None if the frame is empty or OpenVINO cannot run the model."""
    actual = predict(engine, [pixels])
    try:
        expected = predict(open_engine(engine.model, _REFERENCE, _EXACT), [pixels])
    except InputError as error:  # which may be why the user chose another engine
        logger.info("%s is unverified: %s", engine, error)
        return None
    agreement = compare(expected, actual, engine.model.layout, engine.precision)
    if agreement.verdict == "unverified":
        _say_unverified(str(engine), engine.model.label)
        return None
    if agreement.verdict == "disagrees":
        return f"disagrees with {_REFERENCE} in {_EXACT} for this model ({agreement})"
    logger.info("%s agrees with %s in %s for this model; this is checked once", engine, _REFERENCE, _EXACT)
    return "agrees"


@lru_cache  # once is enough for a study of many clips
def _say_unverified(engine: str, model: str) -> None:
    logger.info("%s is unverified for %s: the first frame has nothing to detect", engine, model)


def predict(engine: Engine, frames: Sequence[np.ndarray]) -> list[Prediction]:
    """Run the frames with every class and the default thresholds, so a verdict holds for any options."""
    (session,) = engine.open(frames[0].shape[:2], 1, usable_cores())
    classes, conf = np.arange(len(engine.model.names), dtype=np.int64), defaults.CONF
    predictions = []
    for pixels in frames:
        session.pixels[:] = pixels
        raw = session.infer()[engine.model.outputs[0]].copy()
        xyxy, scores, labels = find_candidates(raw, engine.model.layout, classes, classes, conf, True)
        kept = suppress(xyxy, scores, labels, defaults.NMS_IOU, False, False, conf, defaults.MAX_DETECTIONS)
        predictions.append(Prediction(raw, Detections(xyxy, scores, labels)[kept]))
    return predictions
