"""YOLOv8 and its deeper variant. Everything here imports torch, so call it through `run_isolated`."""

from typing import Any

from boxtrail import vendors
from boxtrail.errors import InputError

_SPPF = 9  # the index of the backbone's last layer
_ADDED_LAYERS = ([-1, 1, "Conv", [1024, 3, 1]], [-1, 3, "C2f", [1024, True]])


def _tasks() -> Any:
    return vendors.load("ultralytics.nn.tasks", "training")


def _plain_layout(size: str) -> dict[str, Any]:
    return _tasks().yaml_model_load(f"yolov8{size.removesuffix('-deep')}.yaml")


def layout(size: str) -> dict[str, Any]:
    """Ultralytics' description of a model: rows of inputs, repeats, module and arguments."""
    plain = _plain_layout(size)
    if not size.endswith("-deep"):
        return plain

    # The head read SPPF as the end of the backbone, so that reference moves too.
    def shifted(source: int | list[int]) -> Any:
        if isinstance(source, list):
            return [shifted(index) for index in source]
        return source + len(_ADDED_LAYERS) * (source >= _SPPF)

    head = [[shifted(source), *rest] for source, *rest in plain["head"]]
    return plain | {"backbone": [*plain["backbone"], *_ADDED_LAYERS], "head": head}


def build(size: str | None, names: dict[int, str], pretrained: Any = None) -> Any:
    """A model for these classes, with each weight of `pretrained` that fits. With no size, its layout too."""

    def blank(description: dict[str, Any]) -> Any:
        model = _tasks().DetectionModel(description, nc=len(names), verbose=False)
        model.names = names  # a class that the pretrained model knows by this name keeps its weights
        return model

    if size and pretrained is None:
        return blank(layout(size))
    model = blank(_plain_layout(size) if size else pretrained.yaml)
    if _shapes_before_head(model) != _shapes_before_head(pretrained):
        wanted = f"YOLOv8{size.removesuffix('-deep')}" if size else "the layout that they describe"
        raise InputError(f"the weights are not those of {wanted}; pass their file as --model instead")
    model.load(pretrained, verbose=False)
    if not (size and size.endswith("-deep")):
        return model
    deep = blank(layout(size))
    for index, layer in enumerate(model.model):
        deep.model[index + len(_ADDED_LAYERS) * (index > _SPPF)].load_state_dict(layer.state_dict())
    return deep


def _shapes_before_head(model: Any) -> dict[str, Any]:
    return {name: tensor.shape for name, tensor in model.model[:-1].state_dict().items()}
