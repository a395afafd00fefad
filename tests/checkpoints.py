"""Checkpoints and ONNX files as users have them. These need torch, so they go through `run_isolated`."""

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
