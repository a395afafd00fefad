"""The files that the manual's examples name, made from the bundled model and generated clips."""

import json
import shutil

import cv2
import numpy as np
import onnx
import toys
from onnx import helper, numpy_helper

from boxtrail.formats.datasets import read_dataset
from boxtrail.scenes import BUNDLED_MODEL
from boxtrail.scenes.clips import write_clip
from boxtrail.training.dataset import DatasetOptions, GeneratedClips, build_dataset

FRAMES = 6
ZOOM = 3  # so that the examples' lines and zones lie in the picture
MODELS = ["best.onnx", "best-int8.onnx", "runs/shoes/best.onnx"]


def write_example_files(folder):
    write_datasets(folder)
    for name in MODELS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_model(folder / name)
    for seed in (1, 2, 3):
        write_clip(folder / "footage" / f"clip{seed}", seed, FRAMES)
    clip = folder / "footage" / "clip1"
    images = [cv2.imread(path) for path in sorted((clip / "img1").iterdir())]
    large = [cv2.resize(image, None, fx=ZOOM, fy=ZOOM) for image in images]
    toys.write_video(folder / "street.mp4", large, options={"preset": "ultrafast"})
    shutil.copy(folder / "street.mp4", folder / "shoes.mp4")
    shutil.copy(BUNDLED_MODEL, folder / "shoes.onnx")
    for name in ("new.mp4", "footage/monday.mkv"):
        toys.write_video(folder / name, images)

    boxes = np.loadtxt(clip / "gt" / "gt.txt", delimiter=",")[:, :6]
    for name in ("clips/street", "MOT17/train/street"):
        shutil.copytree(clip, folder / name)
        (folder / name / "gt" / "labels.txt").write_text("person\n")
    (folder / "results").mkdir()
    np.savetxt(folder / "results" / "street.txt", boxes, "%g", ",")
    for name in ("gt.txt", "tracks.txt"):
        np.savetxt(folder / name, boxes * [1, 1, ZOOM, ZOOM, ZOOM, ZOOM], "%g", ",")


def write_model(path):
    """The bundled model, with its shoes named `person`, and a class `car` that it never finds."""
    model = onnx.load(BUNDLED_MODEL)
    (output,) = model.graph.output
    model.graph.initializer.append(numpy_helper.from_array(np.int64([0, 0, 0, 0, 1, 0]), "one_more_class"))
    model.graph.node.append(helper.make_node("Pad", [output.name, "one_more_class"], ["two_classes"]))
    output.name, output.type.tensor_type.shape.dim[1].dim_value = "two_classes", 6
    helper.set_model_props(model, {"task": "detect", "stride": "32", "names": "{0: 'person', 1: 'car'}"})
    onnx.save(model, path)


def write_datasets(folder):
    build_dataset(GeneratedClips(4, 1), folder / "labelled", DatasetOptions(["person=shoe"]))
    for name in ("data.yaml", "images", "labels"):
        (folder / "labelled" / name).rename(folder / name)
    shutil.rmtree(folder / "labelled")
    images = read_dataset(folder / "data.yaml").images
    coco = {
        "categories": [{"id": 1, "name": "person"}],
        "images": [{"id": index, "file_name": image.path.name} for index, image in enumerate(images)],
        "annotations": [
            {"image_id": index, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for index, image in enumerate(images)
            for x1, y1, x2, y2 in image.xyxy.tolist()
        ],
    }
    (folder / "annotations").mkdir()
    (folder / "annotations" / "instances_val.json").write_text(json.dumps(coco))
