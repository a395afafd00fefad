import json
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail.errors import InputError
from boxtrail.formats.datasets import read_dataset
from boxtrail.training.dataset import HELD_OUT_SEEDS, DatasetOptions, GeneratedClips, build_dataset
from boxtrail.training.splits import stratified_split
from boxtrail.training.videos import read_videos

BOX = [20, 10, 60, 40]  # in images of 200x100
FRAMES = DatasetOptions(split="frames")


def write_image(path):
    """Noise, so that no two sequences are taken for copies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.random.default_rng(list(bytes(path))).integers(0, 256, (100, 200, 3), np.uint8))


def write_sequence(folder, rows="{frame},1,20,10,40,30,1,1,1\n", frames=4, labels="shoe\n"):
    for frame in range(1, frames + 1):
        write_image(folder / "img1" / f"{frame}.jpg")
    (folder / "gt").mkdir()
    (folder / "gt" / "gt.txt").write_text("".join(rows.format(frame=n) for n in range(1, frames + 1)))
    if labels:
        (folder / "gt" / "labels.txt").write_text(labels)
    return folder


def videos_in(out, side):
    return Counter(path.stem.split("-")[1] for path in (out / "images" / side).iterdir())


def labels_in(out):
    dataset = read_dataset(out)
    return dataset.names, [(image.classes.tolist(), image.xyxy.round(2).tolist()) for image in dataset.images]


@given(st.lists(st.integers(0, 5), min_size=2, max_size=80), st.floats(0.01, 0.99), st.integers(0, 99))
def test_every_group_is_within_one_item_of_its_share(groups, share, seed):
    items = list(enumerate(groups))
    kept, held = stratified_split(items, lambda item: item[1], share, seed)
    assert kept and held and sorted(kept + held) == items
    assert abs(len(held) - share * len(items)) < 1
    counts = Counter(group for _, group in held)
    for group, size in Counter(groups).items():
        assert abs(counts[group] - size * len(held) / len(items)) <= 1


def test_videos_stay_on_one_side_and_each_group_is_split_70_30(tmp_path):
    for group in ("linear", "orbit"):
        for number in range(10):
            write_sequence(tmp_path / "in" / group / f"{group}{number}", frames=2)
    build_dataset(tmp_path / "in", tmp_path / "out", DatasetOptions())
    train, val = (videos_in(tmp_path / "out", side) for side in ("train", "val"))
    assert not train.keys() & val.keys()
    assert Counter(name[:-1] for name in val) == {"linear": 3, "orbit": 3}
    assert len(train) == 14


def test_split_frames_divides_every_video(tmp_path):
    for name in "ab":
        write_sequence(tmp_path / "in" / name, frames=10)
    build_dataset(tmp_path / "in", tmp_path / "out", FRAMES)
    assert videos_in(tmp_path / "out", "train") == {"a": 7, "b": 7}
    assert videos_in(tmp_path / "out", "val") == {"a": 3, "b": 3}


def test_a_copy_of_a_video_cannot_reach_the_other_side(tmp_path):
    shutil.copytree(write_sequence(tmp_path / "in" / "DPM"), tmp_path / "in" / "SDP")
    with pytest.raises(InputError, match="one video"):
        build_dataset(tmp_path / "in", tmp_path / "out", DatasetOptions())


def test_classes_are_chosen_merged_and_renumbered(tmp_path):
    rows = "".join(f"{{frame}},{n},20,10,40,30,1,{n},1\n" for n in (1, 2, 3, 4)) + "{frame},9,0,0,9,9,0,3,1\n"
    source = write_sequence(tmp_path / "in", rows, labels="cup\nboot\nshoe\nhat\n")
    build_dataset(source, tmp_path / "out", DatasetOptions(["hat,footwear=shoe+boot"], split="frames"))
    assert labels_in(tmp_path / "out") == ({0: "hat", 1: "footwear"}, [([1, 0], [BOX] * 2)] * 4)


@pytest.mark.parametrize(("choice", "name"), [("shoe", "shoe"), ("shoe=1", "shoe"), ("1", "1")])
def test_a_lone_class_with_no_name_takes_the_one_given(tmp_path, choice, name):
    source = write_sequence(tmp_path / "in", labels=None)
    build_dataset(source, tmp_path / "out", DatasetOptions([choice], split="frames"))
    assert labels_in(tmp_path / "out") == ({0: name}, [([0], [BOX])] * 4)


def test_a_jpeg_saved_as_jfif_keeps_its_place_among_the_frames(tmp_path):
    source = write_sequence(tmp_path / "in")
    (source / "img1" / "2.jpg").rename(source / "img1" / "2.jfif")
    build_dataset(source, tmp_path / "out", FRAMES)
    assert len(list((tmp_path / "out" / "images").rglob("*.jpg"))) == 4


def test_a_bare_video_is_told_what_it_lacks(tmp_path, toy_video):
    with pytest.raises(InputError, match=r"gt/gt\.txt"):
        build_dataset(toy_video, tmp_path / "out", FRAMES)


def test_sequences_that_number_their_classes_differently_are_joined_by_name(tmp_path):
    write_sequence(tmp_path / "in" / "a", labels="shoe\ncup\n")
    write_sequence(tmp_path / "in" / "b", labels="cup\nshoe\n", frames=3)
    sides = build_dataset(tmp_path / "in", tmp_path / "out", DatasetOptions())
    assert sum((Counter(side.boxes) for side in sides.values()), Counter()) == {"shoe": 4, "cup": 3}


@pytest.mark.parametrize(
    ("choices", "images"), [({}, 6), ({"min_instances": 1}, 3), ({"min_instances": 2}, 2), ({"every": 2}, 3)]
)
def test_images_are_filtered(tmp_path, choices, images):
    source = write_sequence(tmp_path / "in", frames=6)
    rows = [(1, 1), (2, 1), (2, 2), (3, 1), (3, 2)]
    (source / "gt" / "gt.txt").write_text("".join(f"{frame},{n},{n},1,9,9,1,1,1\n" for frame, n in rows))
    sides = build_dataset(source, tmp_path / "out", DatasetOptions(split="frames", **choices))
    assert sum(side.images for side in sides.values()) == images


@pytest.mark.parametrize(
    ("order", "values"),
    [(None, "20,10,40,30"), ("xyxy", "20,10,60,40"), ("cxcywh", "40,25,40,30"), ("yxyxn", "0.1,0.1,0.4,0.3")],
)
def test_box_orders_in_mot_rows(tmp_path, order, values):
    source = write_sequence(tmp_path / "in", f"{{frame}},1,{values},1,1,1\n")
    build_dataset(source, tmp_path / "out", FRAMES, box_order=order)
    assert labels_in(tmp_path / "out")[1] == [([0], [BOX])] * 4


def test_coco_frames_are_sorted_into_videos_by_name(tmp_path):
    names = [f"{video}_{frame:03d}.jpg" for video in ("door", "yard", "hall") for frame in range(3)]
    for name in names:
        write_image(tmp_path / "in" / name)
    boxes = [{"bbox": [0.1, 0.1, 0.4, 0.3]}, {"bbox": [0, 0, 1, 1], "iscrowd": 1}]
    content = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "annotations": [{"image_id": n, "category_id": 17, **box} for n in range(9) for box in boxes],
        "categories": [{"id": 17, "name": "no"}],
    }
    (tmp_path / "in" / "coco.json").write_text(json.dumps(content))
    build_dataset(tmp_path / "in" / "coco.json", tmp_path / "out", DatasetOptions(), box_order="yxyxn")
    assert list(videos_in(tmp_path / "out", "val").values()) == [3]
    assert labels_in(tmp_path / "out") == ({0: "no"}, [([0], [BOX])] * 9)


def write_voc(folder, stems, name="shoe"):
    corners = "<xmin>21</xmin><ymin>11</ymin><xmax>60</xmax><ymax>40</ymax>"
    for stem in stems:
        write_image(folder / f"{stem}.jpg")
        xml = f"<annotation><object><name>{name}</name><bndbox>{corners}</bndbox></object></annotation>"
        (folder / f"{stem}.xml").write_text(xml)


def test_the_folders_of_an_earlier_split_are_not_videos(tmp_path):
    write_voc(tmp_path / "in" / "train2017", range(18))
    write_voc(tmp_path / "in" / "val2017", range(18, 20))
    sides = build_dataset(tmp_path / "in", tmp_path / "out", DatasetOptions())
    assert [side.images for side in sides.values()] == [14, 6]


def test_a_video_that_an_earlier_split_divided_stays_on_one_side(tmp_path):
    for side, frame in (("train", 1), ("valid", 2)):
        write_voc(tmp_path / "in" / side, [f"{video}_{frame}" for video in ("door", "yard", "hall")])
    build_dataset(tmp_path / "in", tmp_path / "out", DatasetOptions())
    assert list(videos_in(tmp_path / "out", "val").values()) == [2]


def test_augmented_copies_of_a_photo_stay_on_one_side(tmp_path):
    write_voc(tmp_path / "in", [f"{photo}_jpg.rf.{copy}" for photo in range(10) for copy in "abc"])
    build_dataset(tmp_path / "in", tmp_path / "out", DatasetOptions())
    assert list(videos_in(tmp_path / "out", "val").values()) == [3, 3, 3]


def test_a_lopsided_split_and_a_misspelt_class_are_pointed_out(tmp_path, caplog):
    write_voc(tmp_path / "in", [f"IMG_{number}" for number in range(30)])
    write_voc(tmp_path / "in", ["DSC_1"], "Shoe")
    build_dataset(tmp_path / "in", tmp_path / "out", DatasetOptions())
    assert "pass --split frames" in caplog.text and "--classes 'shoe=Shoe+shoe'" in caplog.text


def test_voc_stills(tmp_path, caplog):
    write_voc(tmp_path / "in", range(10))
    sides = build_dataset(tmp_path / "in", tmp_path / "out", DatasetOptions())
    assert [side.images for side in sides.values()] == [7, 3]
    assert labels_in(tmp_path / "out")[1] == [([0], [BOX])] * 10
    assert "do not tell videos apart" in caplog.text


def test_labels_stay_with_the_frames_of_a_video_file(tmp_path):
    source = tmp_path / "in"
    (source / "gt").mkdir(parents=True)
    video = cv2.VideoWriter(str(source / "video.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (200, 100))
    for frame in range(1, 9):
        video.write(np.full((100, 200, 3), 20 * frame, np.uint8))
    video.release()
    (source / "gt" / "gt.txt").write_text("".join(f"{n},1,{20 * n},5,9,9,1,-1,-1,-1\n" for n in range(1, 9)))
    build_dataset(source, tmp_path / "out", DatasetOptions(["shoe=1"], every=3, split="frames"))
    images = read_dataset(tmp_path / "out").images
    assert sorted(round(image.xyxy[0, 0]) for image in images) == [20, 80, 140]
    assert all(abs(cv2.imread(str(image.path)).mean() - image.xyxy[0, 0]) < 5 for image in images)


@pytest.mark.parametrize(
    ("row", "order", "message"),
    [
        ("0,1,20,10,40,30,1,1,1", None, "frames count from 1"),
        ("9,1,20,10,40,30,1,1,1", None, "past the last one, 4"),
        ("1,1,0.1,0.1,0.4,0.3,1,1,1", None, "seem to be normalised"),
        ("1,1,50,10,40,30,1,1,1", "xyxy", "negative size"),
        ("1,1,20,10,40,30,1,1,1", "yxyxn", "not in fractions"),
        ("", None, "no labelled image"),
    ],
)
def test_bad_labels_are_named_and_nothing_is_written(tmp_path, row, order, message):
    source = write_sequence(tmp_path / "in")
    (source / "gt" / "gt.txt").write_text(row)
    with pytest.raises(InputError, match=message):
        build_dataset(source, tmp_path / "out", FRAMES, box_order=order)
    assert not (tmp_path / "out").exists()


def test_overwrite_replaces_only_a_dataset_of_ours_and_never_an_input(tmp_path):
    out = tmp_path / "out"
    build_dataset(GeneratedClips(6, 2), out, DatasetOptions())
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="overwrite"):
        build_dataset(GeneratedClips(3, 2), out, DatasetOptions())
    with pytest.raises(InputError, match="an input"):
        build_dataset(out / "clips", out, DatasetOptions(), overwrite=True)
    build_dataset(GeneratedClips(3, 2), out, DatasetOptions(), overwrite=True)
    assert len(read_dataset(out).images) == 6
    assert (out / "notes.txt").exists()

    write_image(tmp_path / "photos" / "images" / "1.jpg")
    with pytest.raises(InputError, match="not written by boxtrail"):
        build_dataset(GeneratedClips(3, 2), tmp_path / "photos", DatasetOptions(), overwrite=True)


def test_held_out_seeds_cannot_be_trained_on():
    with pytest.raises(InputError, match="seeds"):
        GeneratedClips(2, first_seed=HELD_OUT_SEEDS - 1)


def test_the_command_prints_json(cli):
    result = json.loads(cli("dataset", "--generate", 10, "--frames", 2, "--json").stdout)
    assert (result["train"]["images"], result["val"]["images"]) == (14, 6)


def test_darklabel_files_count_frames_from_zero_and_name_their_classes(tmp_path):
    source = write_sequence(tmp_path / "in" / "a", labels=None)
    (source / "gt" / "gt.txt").write_text("0,boot,0,20,10,40,30\n2,boot,0,20,10,40,30\n")
    with pytest.raises(InputError, match="first_frame 0"):
        build_dataset(source, tmp_path / "out", FRAMES)
    build_dataset(source, tmp_path / "out", FRAMES, gt_first_frame=0)
    dataset = read_dataset(tmp_path / "out")
    assert dataset.names == {0: "boot"}
    assert sorted(image.path.stem[-1] for image in dataset.images if len(image.classes)) == ["1", "3"]


def test_frames_named_by_decimal_times_keep_their_labels(tmp_path):
    source = write_sequence(tmp_path / "a", frames=5)
    names = ["0.0.jpg", "0.125.jpg", "0.25.jpg", "0.375.jpg", "0.5.jpg"]
    for number, name in enumerate(names, 1):
        (source / "img1" / f"{number}.jpg").rename(source / "img1" / name)
    (video,), _ = read_videos(source, tmp_path)
    assert [image.path.name for image in video.frames.values()] == names
