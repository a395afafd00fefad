"""Checkpoints and ONNX files as users have them. These need torch, so they go through `run_isolated`."""

import pickle
import shutil
import sys
import zipfile
from collections import defaultdict
from copy import deepcopy
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import patch

from boxtrail import BoxtrailError, defaults, vendors
from boxtrail.export.weights import export_and_predict, export_onnx, load_weights


class MakesAMarker:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


def load_every_kind(coco_weights, folder):
    """Saves one checkpoint of each kind, and loads it. Gives its number of classes, or the error."""
    torch, ultralytics = vendors.load("torch", "tests"), vendors.load("ultralytics", "tests")
    model = load_weights(coco_weights).model
    torch.save({"model": model, "note": MakesAMarker(folder / "marker")}, folder / "marker.pt")
    torch.save(
        MakesAMarker(folder / "marker"), folder / "marker-old.pt", _use_new_zipfile_serialization=False
    )
    torch.save(model.state_dict(), folder / "state.pt")
    torch.save({"model": model}, folder / "it's yoloe-world (2).PT")
    (folder / "cut.pt").write_bytes(coco_weights.read_bytes()[:100_000])
    for task in ("seg", "pose", "cls", "obb"):
        torch.save({"model": ultralytics.YOLO(f"yolov8n-{task}.yaml").model}, folder / f"{task}.pt")

    model.args = ultralytics.cfg.get_cfg()
    model.criterion = model.init_criterion()
    del model.criterion.bbox_loss.dfl_loss  # a later class
    torch.save({"model": deepcopy(model).half(), "train_args": {"task": "detect"}}, folder / "2023.pt")
    _rename_modules(folder / "2023.pt", _PATHS_OF_2023)
    torch.save({"model": model}, folder / "v5.pt")
    _rename_modules(folder / "v5.pt", {"ultralytics.nn.tasks": "models.yolo"})
    _save_as_dill_and_omegaconf_do(model, folder)
    torch.save({"model": ultralytics.nn.DetectionModel("yolov8n.yaml", ch=4)}, folder / "four.pt")

    outcomes = {}
    for path in folder.glob("*.[pP][tT]"):
        try:
            outcomes[path.stem] = len(load_weights(path).names)
        except BoxtrailError as error:
            outcomes[path.stem] = error
    # Loading is not enough: old checkpoints lack attributes that the exporter might read.
    outcomes["2023 export"] = len(export_onnx(folder / "2023.pt"))
    outcomes["settings"] = repr(load_weights(folder / "omegaconf.pt").ckpt["train_args"])
    return outcomes


def _save_as_dill_and_omegaconf_do(model, folder):
    """The same names and states as in files from Ultralytics 8.0.196 with dill, and 8.0.3 with omegaconf."""
    torch, modules = vendors.load("torch", "tests"), {}

    def named(path):
        module, _, name = path.rpartition(".")
        for each in (module, module.partition(".")[0]):
            modules.setdefault(each, ModuleType(each))
        return vars(modules[module]).setdefault(name, type(name, (), {"__module__": module}))

    def instance(path, **state):
        made = named(path)()
        vars(made).update(state)
        return made

    def node(value, parent=None):
        notes = {"ref_type": Any, "object_type": type(value), "resolver_cache": defaultdict(dict)}
        if not isinstance(value, dict | list):
            metadata = instance("omegaconf.base.Metadata", ref_type=Any)
            return instance("omegaconf.nodes.AnyNode", _metadata=metadata, _parent=parent, _val=value)
        kind = "dictconfig.DictConfig" if isinstance(value, dict) else "listconfig.ListConfig"
        metadata = instance("omegaconf.base.ContainerMetadata", key_type=int, **notes)
        made = instance(f"omegaconf.{kind}", _metadata=metadata, _parent=parent)
        if isinstance(value, dict):
            made._content = {key: node(each, made) for key, each in value.items()}
        else:
            made._content = [node(each, made) for each in value]
        return made

    def save_with_dill(name, set_is_called):
        class Pickler(pickle._Pickler):
            def reducer_override(self, value):
                return (load_type, (set_is_called,)) if value is set else NotImplemented

        dill = SimpleNamespace(__name__="dill", __version__="0.3.7", Pickler=Pickler)
        torch.save({"model": model}, folder / name, pickle_module=dill)

    load_type, settings = named("dill._dill._load_type"), node({"task": "detect", "device": [0, 1]})
    with patch.dict(sys.modules, modules):
        save_with_dill("dill.pt", "set")
        save_with_dill("dill-code.pt", "CodeType")
        with patch.object(model, "args", settings):
            torch.save({"model": model, "train_args": settings}, folder / "omegaconf.pt")


_PATHS_OF_2023 = {
    "ultralytics.nn.modules.conv": "ultralytics.nn.modules",
    "ultralytics.nn.modules.block": "ultralytics.nn.modules",
    "ultralytics.nn.modules.head": "ultralytics.nn.modules",
    "ultralytics.utils": "ultralytics.yolo.utils",
}


def _rename_modules(checkpoint: Path, new_names):
    with zipfile.ZipFile(checkpoint) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    pickled = next(name for name in members if name.endswith("data.pkl"))
    for old, new in new_names.items():
        assert f"c{old}".encode() in members[pickled]  # "c" is pickle's GLOBAL, which ends at a newline
        members[pickled] = members[pickled].replace(f"c{old}".encode(), f"c{new}".encode())
    with zipfile.ZipFile(checkpoint, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


# Each is a model and Ultralytics' options. "coco" has real weights.
USER_EXPORTS = {
    "v8-wide-batch": ("coco", {"imgsz": (192, 320), "batch": 2}),
    "v8-fp16": ("coco", {"quantize": 16}),
    "v8-nms": ("coco", {"nms": True}),
    "11-dynamic": ("yolo11n", {"dynamic": True, "simplify": False}),
    "26-raw": ("yolo26n", {}),
    "26-nms-free": ("yolo26n", {"nms": False}),
}
OTHER_TASKS = ("seg", "pose", "cls", "obb")


def export_as_users_do(coco_weights, image, folder):
    """Writes NAME.onnx for each export. Gives Ultralytics' detections, from the source model."""
    ultralytics = vendors.load("ultralytics", "tests")
    for task in OTHER_TASKS:
        exported = ultralytics.YOLO(f"yolov8n-{task}.yaml").export(format="onnx", imgsz=64, simplify=False)
        shutil.move(exported, folder / f"{task}.onnx")
    detections = {}
    for name, (source, options) in USER_EXPORTS.items():
        options = {"imgsz": 256} | options
        model = load_weights(coco_weights) if source == "coco" else _sensitive_model(source, image)
        shutil.move(model.export(format="onnx", **options), folder / f"{name}.onnx")
        head = {"nms": False} if options.get("nms") is False else {"max_det": defaults.MAX_DETECTIONS}
        (result,) = model.predict(image, imgsz=options["imgsz"], rect="dynamic" in options, conf=0.1, **head)
        detections[name] = result.boxes.data.numpy()
    return detections


def export_grey(frames, folder):
    """Saves a model of one channel as grey.pt, and gives its export."""
    model = _sensitive_model("yolov8n", frames[0], channels=1).model
    vendors.load("torch", "tests").save({"model": model}, folder / "grey.pt")
    return export_and_predict(folder / "grey.pt", (256, 256), frames, dynamic=False)


def _sensitive_model(architecture, image, channels=3):
    """Random weights, scaled so that the scores depend on the image and a few of them are high."""
    torch, ultralytics = vendors.load("torch", "tests"), vendors.load("ultralytics", "tests")
    torch.manual_seed(0)
    model = ultralytics.YOLO(f"{architecture}.yaml")
    if channels != 3:
        model.model = ultralytics.nn.DetectionModel(f"{architecture}.yaml", ch=channels)
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.data.fill_(0.3)
            layer.bias.data.fill_(0.5)

    def rescale(layer, inputs):
        layer.weight.data /= torch.nn.functional.conv2d(inputs[0], layer.weight).std()
        layer.bias.data.fill_(1 - torch.nn.functional.conv2d(inputs[0], layer.weight).max())

    head = model.model.model[-1]
    branches = [*head.cv3, *(getattr(head, "one2one_cv3", None) or [])]
    hooks = [branch[-1].register_forward_pre_hook(rescale) for branch in branches]
    pixels = ultralytics.data.augment.LetterBox((256, 256))(image=image)[..., ::-1][..., :channels].copy()
    with torch.no_grad():
        model.model.train()(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)
    for hook in hooks:
        hook.remove()
    model.model.eval()
    return model
