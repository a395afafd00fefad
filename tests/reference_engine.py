"""A whole engine in one file, on the onnx package's own slow evaluator."""

import numpy as np

from boxtrail import vendors
from boxtrail.export.planes import fill_planes
from boxtrail.runtime.engines.base import Engine


class ReferenceEngine(Engine):
    name, package = "reference", "onnx"

    def _precisions(self):
        return ["fp32"]

    def open(self, shape, count, threads, output_filter=None):
        return [ReferenceSession(self.model, shape) for _ in range(count)]


class ReferenceSession:
    def __init__(self, model, shape):
        reference = vendors.load("onnx.reference", "The reference engine")
        self._evaluator, self._names = reference.ReferenceEvaluator(str(model.path)), model.outputs
        self._planes = np.zeros(model.input_shape(shape), np.float32)
        self.pixels = np.zeros((*shape, 3), np.uint8)

    def infer(self):
        fill_planes(self.pixels, self._planes)
        batches = self._evaluator.run(None, {self._evaluator.input_names[0]: self._planes})
        return {name: batch[0] for name, batch in zip(self._names, batches, strict=True)}
