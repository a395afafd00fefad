import json
import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from boxtrail.errors import InputError
from boxtrail.formats.datasets import read_dataset
from boxtrail.formats.images import read_upright, turn_boxes, upright_size
from boxtrail.formats.labels import HELD_OUT, to_xyxy

BOX = [20, 10, 60, 40]  # in a 200x100 image
ROW = "1 0.2 0.25 0.2 0.3\n"


def write(root, files):
    """None stands for a 200x100 image."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", (200, 100)).save(path)
        else:
            path.write_text(content, encoding="utf-8", newline="")
    return root


def coco(file_name="a.jpg", bbox=(20, 10, 40, 30), size=(200, 100), **annotation):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": file_name, "width": size[0], "height": size[1]}],
            "categories": [{"id": 90, "name": "shoe"}, {"id": 3, "name": "hat"}],
            "annotations": [{"image_id": 7, "category_id": 90, "bbox": bbox, **annotation}],
        }
    )


def voc(box=(21, 11, 60, 40), filename="a.jpg", extra="", size=(200, 100)):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*box)
    return (
        f"<annotation><filename>{filename}</filename><size><width>{size[0]}</width><height>{size[1]}</height>"
        f"</size><object><name>shoe</name>{extra}<bndbox>{corners}</bndbox></object></annotation>"
    )


def yaml_with(entries):
    return {"data.yaml": f"{entries}\nnames: [hat, shoe]\n"}


VAL = {"images/val/a.jpg": None, "labels/val/a.txt": ROW, "images/train/a.jpg": None}
ROBOFLOW = {"valid/images/a.jpg": None, "valid/labels/a.txt": ROW, "train/images/a.jpg": None}
PART = (
    "<part><name>toe</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
)
LAYOUTS = {
    "yolo": VAL | yaml_with("train: images/train\nval: images/val"),
    "yolo with a stale root": VAL | yaml_with("path: ../datasets/old\nval: images/val\ntest:"),
    "yolo from colab": VAL | yaml_with("val: /content/drive/set/images/val"),
    "yolo from windows": VAL | yaml_with(r"val: C:\Users\me\set\images\val"),
    "yolo with an image list": VAL | yaml_with("val: val.txt") | {"val.txt": "./images/val/a.jpg\r\n\r\n"},
    "yolo from roboflow": ROBOFLOW | yaml_with("train: ../train/images\nval: ../valid/images\ntest: ../test"),
    "yolo with no yaml": VAL | {"classes.txt": "hat\nshoe\n"},
    "yolo side by side": {"a.b.JPG": None, "a.b.txt": ROW, "classes.txt": "hat\nshoe", "._a.jpg": "junk"},
    "yolo with keypoints": VAL
    | yaml_with("val: images/val\nkpt_shape: [1, 2]")
    | {"labels/val/a.txt": "1 0.2 0.25 0.2 0.3 0.9 0.9"},
    "coco": {
        "annotations/instances_val2017.json": coco(),
        "annotations/instances_train2017.json": coco(bbox=(1, 1, 9, 9)),
        "annotations/person_keypoints_val2017.json": coco(),
        "val2017/a.jpg": None,
        "train2017/a.jpg": None,
    },
    "coco from roboflow": {
        "valid/_annotations.coco.json": coco(),
        "valid/a.jpg": None,
        "train/_annotations.coco.json": coco(bbox=(1, 1, 9, 9)),
        "train/a.jpg": None,
    },
    "coco with stale paths": {"result.json": coco(r"D:\old\x\a.jpg"), "x/a.jpg": None, "y/a.jpg": None},
    "coco with text for numbers": {
        "a.json": coco(bbox=["20", "10", "40", "30"], image_id="7"),
        "a.jpg": None,
    },
    "voc": {
        "VOC2012/Annotations/a.xml": voc(extra=PART),
        "VOC2012/Annotations/b.xml": voc(filename="b.jpg"),
        "VOC2012/JPEGImages/a.jpg": None,
        "VOC2012/JPEGImages/b.jpg": None,
        "VOC2012/SegmentationClass/a.png": None,
        "VOC2012/ImageSets/Main/val.txt": "a\n",
    },
    "voc renamed": {"new.1.xml": voc(filename="old.jpg", size=(0, 0)), "new.1.png": None, "old.jpg": None},
    "voc with fractions": {"a.xml": voc((20.0001, 10, 60, 40)), "a.jpg": None},
}


def assert_one_shoe(dataset):
    (image,) = dataset.images
    assert "train" not in image.path.parent.name
    assert (image.width, image.height) == (200, 100)
    np.testing.assert_allclose(image.xyxy, [BOX], atol=1e-3)
    assert [dataset.names[number] for number in image.classes] == ["shoe"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_labels(tmp_path, layout):
    assert_one_shoe(read_dataset(write(tmp_path / "set", LAYOUTS[layout]), split=HELD_OUT))


@pytest.mark.parametrize(
    ("layout", "folder", "path"),
    [
        ("yolo", ".", "data.yaml"),
        ("yolo side by side", ".", "."),
        ("coco", ".", "annotations/instances_val2017.json"),
        ("coco", "annotations", "instances_val2017.json"),
        ("coco", ".", "annotations"),
        ("coco from roboflow", ".", "valid/_annotations.coco.json"),
        ("voc", ".", "VOC2012"),
        ("voc", ".", "VOC2012/Annotations"),
        ("voc renamed", ".", "."),
    ],
)
def test_any_way_in(tmp_path, monkeypatch, layout, folder, path):
    monkeypatch.chdir(write(tmp_path, LAYOUTS[layout]) / folder)
    assert_one_shoe(read_dataset(type(tmp_path)(path), split=HELD_OUT))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1 0.2 0.25 0.2 0.3\r\n\r\n",
        "1.0\t0.2\t0.25\t0.2\t3e-1",
        "1,0.2,0.25,0.2,0.3",
        "1, 0.2, 0.25, 0.2, 0.3",
        "1 0,2 0,25 0,2 0,3",
        "1 0.1 0.1 0.3 0.2 0.2 0.4",
        ROW + ROW,
    ],
)
def test_yolo_rows_as_people_save_them(tmp_path, text):
    assert_one_shoe(read_dataset(write(tmp_path, LAYOUTS["yolo"] | {"labels/val/a.txt": text}), split="val"))


def test_every_split_is_read_once_and_an_image_without_labels_is_empty(tmp_path):
    files = VAL | yaml_with("train: [images/train, images/val]\nval: images/val\ntest: images/test")
    assert [len(image.xyxy) for image in read_dataset(write(tmp_path, files)).images] == [0, 1]


def test_class_names_stay_text(tmp_path):
    files = VAL | {"data.yaml": "val: images/val\nnames:\n  1: no\n  0: 007\n"}
    assert read_dataset(write(tmp_path, files)).names == {0: "007", 1: "no"}


def test_crowds_and_difficult_objects_are_flagged(tmp_path):
    (crowd,) = read_dataset(write(tmp_path / "a", {"a.json": coco(iscrowd=1), "a.jpg": None})).images
    files = {"a.xml": voc(extra="<difficult>1</difficult>"), "a.jpg": None}
    (hard,) = read_dataset(write(tmp_path / "b", files)).images
    assert [*crowd.crowd, *crowd.difficult, *hard.crowd, *hard.difficult] == [True, False, False, True]


def test_boxes_are_clipped_with_a_warning(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        dataset = read_dataset(write(tmp_path, {"a.json": coco(bbox=(150, 50, 99, 99)), "a.jpg": None}))
    assert dataset.images[0].xyxy.tolist() == [[150, 50, 200, 100]]
    assert "outside their image were clipped (1 of 1)" in caplog.text


def test_normalised_yxyx(tmp_path):
    write(tmp_path, {"a.json": coco(bbox=(0.1, 0.1, 0.4, 0.3)), "a.jpg": None})
    assert_one_shoe(read_dataset(tmp_path, box_order="yxyxn"))


@given(st.lists(st.floats(0, 500), min_size=4, max_size=4), st.booleans())
def test_box_orders_agree(numbers, normalised):
    x, y, w, h = numbers
    sx, sy = (640, 480) if normalised else (1, 1)
    for order, values in {
        "xyxy": (x / sx, y / sy, (x + w) / sx, (y + h) / sy),
        "xywh": (x / sx, y / sy, w / sx, h / sy),
        "cxcywh": ((x + w / 2) / sx, (y + h / 2) / sy, w / sx, h / sy),
        "yxyx": (y / sy, x / sx, (y + h) / sy, (x + w) / sx),
    }.items():
        corners = to_xyxy(np.array([values]), order + "n" * normalised, 640, 480)
        np.testing.assert_allclose(corners, [[x, y, x + w, y + h]], atol=1e-9)


def save_turned(path, orientation):
    """Stored as 200x100, with BOX painted white."""
    image, exif = Image.new("RGB", (200, 100)), Image.Exif()
    image.paste("white", BOX)
    exif[0x0112] = orientation
    image.save(path, exif=exif)


def white_box(path):
    rows, columns = np.nonzero(read_upright(path)[..., 0] > 127)
    return [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_agree_with_the_pixels(tmp_path, orientation, suffix):
    save_turned(path := tmp_path / f"a{suffix}", orientation)
    width, height, turn = upright_size(path)
    assert read_upright(path).shape == (height, width, 3)
    assert turn_boxes(np.array([BOX]), turn, width, height).tolist() == white_box(path)


@pytest.mark.parametrize("labels", [coco(), coco(bbox=(60, 20, 30, 40), size=(100, 200))])
def test_labels_drawn_before_or_after_the_turn(tmp_path, labels):
    save_turned(tmp_path / "a.jpg", 6)
    (image,) = read_dataset(write(tmp_path, {"a.json": labels})).images
    assert image.xyxy.tolist() == white_box(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.md": ""}, "no images"),
        ({"a.jpg": None}, "found no labels"),
        ({"a.jpg": "not a picture", "a.txt": ROW}, "cannot read the image"),
        ({"a.jpg": None, "a.txt": ROW + "1 0.2 0.2 0.2"}, r"a\.txt, line 2: .* not 4 values"),
        ({"a.jpg": None, "a.txt": "shoe 0.2 0.2 0.2 0.2"}, "line 1: expected a class number"),
        ({"a.jpg": None, "a.txt": "1 20 10 40 30"}, "not in fractions"),
        ({"a.jpg": None, "a.txt": "1 nan 0.2 0.2 0.2"}, "finite"),
        ({"a.jpg": None, "a.txt": ROW, "classes.txt": "hat"}, "class 1 is not among"),
        (VAL | yaml_with("val: images/valid"), "cannot find the val images"),
        ({"data.yaml": "names: [a"}, "not valid YAML"),
        ({"a.json": coco()}, "cannot find the image 'a.jpg'"),
        ({"a.json": coco(), "x/a.jpg": None, "y/a.jpg": None}, "could be"),
        ({"a.json": coco()[:-1], "a.jpg": None}, "not valid JSON"),
        ({"a.json": coco(bbox=None), "a.jpg": None}, "not a COCO annotation file"),
        ({"a.json": coco(category_id=1), "a.jpg": None}, "category 1 is not among"),
        ({"a.json": coco(image_id=8), "a.jpg": None}, "image 8, which is not listed"),
        ({"a.json": coco(size=(400, 200)), "a.jpg": None}, "for a 400x200 image"),
        ({"a.json": coco(bbox=(0.1, 0.1, 0.4, 0.3)), "a.jpg": None}, "normalised"),
        ({"a.xml": voc((60, 11, 21, 40)), "a.jpg": None}, "negative size"),
        ({"a.xml": voc(("", 11, 60, 40)), "a.jpg": None}, "number in bndbox/xmin"),
        ({"a.xml": "<annotations/>", "a.jpg": None}, "not a Pascal VOC file"),
    ],
)
def test_bad_datasets_are_refused_in_one_line(tmp_path, files, message):
    with pytest.raises(InputError, match=message) as error:
        read_dataset(write(tmp_path, files))
    assert "\n" not in str(error.value)


def test_a_missing_split_is_named(tmp_path):
    with pytest.raises(InputError, match="no 'test' split; it has train, val"):
        read_dataset(write(tmp_path, LAYOUTS["yolo"]), split="test")


@pytest.mark.parametrize("kept", [0, 700, None])
def test_an_empty_cut_off_or_missing_image_is_an_input_error(tmp_path, kept):
    path = write(tmp_path, {"a.jpg": None}) / "a.jpg"
    path.unlink() if kept is None else path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="cannot read the image"):
        read_upright(path)
