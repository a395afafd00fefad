"""Adds pixel scaling and class selection to a model, so that little data crosses to a GPU and back."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from boxtrail.export.graphs import real_inputs
from boxtrail.export.planes import LUMA

PIXELS = "boxtrail_pixels"  # (batch, height, width, 3) uint8 RGB
WANTED = "boxtrail_wanted"  # (1, classes, 1) float32: 1 for a class to look at, and otherwise 0
WHOLE = "boxtrail_whole"  # the model's first output, as float32; any others keep their names
BEST = "boxtrail_best"  # (batch, 6, anchors) float32: cx, cy, w, h, the best wanted score, its class

_AXES_AS_INPUT_FROM = 18  # the opset


def for_gpu(graph: bytes, shape: tuple[int, int], batches: range, classes: int | None) -> bytes:
    """A graph that takes PIXELS and gives WHOLE. Given a raw head's `classes`, also WANTED and BEST.

    The choice of classes is an input, so that one TensorRT plan serves every choice.
    """
    model = onnx.load_from_string(graph)
    body = model.graph
    (images,) = real_inputs(body)
    batch = batches[0] if len(batches) == 1 else "batch"
    constants = {"boxtrail_white": np.array(255, np.float32)}
    nodes = [
        # TensorRT allows nothing on uint8 but a cast.
        helper.make_node("Cast", [PIXELS], ["boxtrail_floats"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["boxtrail_floats"], ["boxtrail_planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Div", ["boxtrail_planes", "boxtrail_white"], ["boxtrail_scaled"]),
    ]
    if images.type.tensor_type.shape.dim[1].dim_value == 1:
        constants["boxtrail_luma"] = LUMA.reshape(1, 3, 1, 1)
        nodes.append(helper.make_node("Conv", ["boxtrail_scaled", "boxtrail_luma"], ["boxtrail_grey"]))
    nodes += [
        helper.make_node("Cast", nodes[-1].output, [images.name], to=images.type.tensor_type.elem_type),
        *body.node,
        helper.make_node("Cast", [body.output[0].name], [WHOLE], to=TensorProto.FLOAT),
    ]
    inputs = [helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, [batch, *shape, 3])]
    outputs = [helper.make_tensor_value_info(WHOLE, TensorProto.FLOAT, [batch, None, None]), *body.output[1:]]
    if classes:
        opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
        numbers = {"zero": 0, "one": 1, "four": 4, "end": 4 + classes}
        constants |= {f"boxtrail_{name}": np.array([value], np.int64) for name, value in numbers.items()}
        nodes += _best_of_wanted(opset)
        inputs.append(helper.make_tensor_value_info(WANTED, TensorProto.FLOAT, [1, classes, 1]))
        outputs.append(helper.make_tensor_value_info(BEST, TensorProto.FLOAT, [batch, 6, None]))
    initializers = [*body.initializer, *(numpy_helper.from_array(v, name) for name, v in constants.items())]
    joined = helper.make_graph(nodes, "boxtrail", inputs, outputs, initializers)
    # No metadata: it holds the date of the export, and the plan cache is keyed by these bytes.
    bare = helper.make_model(joined, opset_imports=model.opset_import, ir_version=max(4, model.ir_version))
    return bare.SerializeToString()


def _best_of_wanted(opset: int) -> list[onnx.NodeProto]:
    zero, one, four, end, boxes, scores, wanted, score, index, label = (
        f"boxtrail_{name}"
        for name in ("zero", "one", "four", "end", "boxes", "scores", "masked", "score", "index", "label")
    )
    return [
        helper.make_node("Slice", [WHOLE, zero, four, one], [boxes]),
        helper.make_node("Slice", [WHOLE, four, end, one], [scores]),
        helper.make_node("Mul", [scores, WANTED], [wanted]),
        helper.make_node("ReduceMax", [wanted, one], [score])
        if opset >= _AXES_AS_INPUT_FROM
        else helper.make_node("ReduceMax", [wanted], [score], axes=[1]),
        helper.make_node("ArgMax", [wanted], [index], axis=1),
        helper.make_node("Cast", [index], [label], to=TensorProto.FLOAT),
        helper.make_node("Concat", [boxes, score, label], [BEST], axis=1),
    ]
