"""Checkpoints and ONNX files as users have them. These need torch, so they go through `run_isolated`."""

import shutil
import zipfile
from copy import deepcopy
from pathlib import Path

from boxtrail import BoxtrailError, vendors
from boxtrail.export.weights import export_onnx, load_weights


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

    outcomes = {}
    for path in folder.glob("*.[pP][tT]"):
        try:
            outcomes[path.stem] = len(load_weights(path).names)
        except BoxtrailError as error:
            outcomes[path.stem] = error
    # Loading is not enough: old checkpoints lack attributes that the exporter might read.
    outcomes["2023 export"] = len(export_onnx(folder / "2023.pt"))
    return outcomes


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
        head = {"nms": False} if options.get("nms") is False else {}
        (result,) = model.predict(image, imgsz=options["imgsz"], rect="dynamic" in options, conf=0.1, **head)
        detections[name] = result.boxes.data.numpy()
    return detections


def _sensitive_model(architecture, image):
    """Random weights, scaled so that the scores depend on the image and a few of them are high."""
    torch, ultralytics = vendors.load("torch", "tests"), vendors.load("ultralytics", "tests")
    torch.manual_seed(0)
    model = ultralytics.YOLO(f"{architecture}.yaml")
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
    pixels = ultralytics.data.augment.LetterBox((256, 256))(image=image)[..., ::-1].copy()
    with torch.no_grad():
        model.model.train()(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)
    for hook in hooks:
        hook.remove()
    model.model.eval()
    return model
