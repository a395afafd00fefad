import pytest

from boxtrail import InputError
from boxtrail.formats.sequences import SequenceInfo, pair_sequences, read_class_names, read_sequence_info

INFO = "[Sequence]\nname=yard 100%\nimDir=img1\nframeRate=12.5\nseqLength=40\n"


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    "text",
    [
        INFO,
        "\ufeff" + INFO.replace("\n", "\r\n"),
        INFO.replace("=", " = ").replace("\n", "\n  "),
        INFO.lower(),
    ],
)
def test_seqinfo_is_found_from_the_ground_truth(tmp_path, text):
    (tmp_path / "seqinfo.ini").write_bytes(text.encode())
    assert read_sequence_info(tmp_path / "gt" / "gt.txt") == SequenceInfo("yard 100%", 40, 12.5)
    assert read_sequence_info(tmp_path / "results" / "gt.txt") == SequenceInfo()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (INFO.replace("40", "forty"), "seqLength is 'forty'"),
        (INFO.replace("40", "40.5"), "not a whole number"),
        (INFO.replace("12.5", "0"), "frameRate is '0'"),
        ("seqLength=4\n", "no section headers"),
    ],
)
def test_a_wrong_seqinfo_is_refused(tmp_path, text, message):
    (tmp_path / "seqinfo.ini").write_text(text)
    with pytest.raises(InputError, match=rf"seqinfo\.ini.*{message}"):
        read_sequence_info(tmp_path / "gt.txt")


def test_labels_count_from_one(tmp_path):
    (tmp_path / "labels.txt").write_text("car\r\ntraffic light \n\n")
    assert read_class_names(tmp_path / "gt.txt") == {1: "car", 2: "traffic light"}


def test_a_folder_of_sequences_brings_its_frames_and_labels(tmp_path):
    make(
        tmp_path, "b/img1/1.jpg", "b/gt/gt.txt", "a/video.mp4", "a/tracked.mp4", "a/gt/gt.txt", "notes/x.txt"
    )
    found = [(each.name, each.source, each.truth) for each in pair_sequences(tmp_path, None)]
    assert found == [
        ("a", tmp_path / "a/video.mp4", tmp_path / "a/gt/gt.txt"),
        ("b", tmp_path / "b/img1", tmp_path / "b/gt/gt.txt"),
    ]


def test_labels_kept_elsewhere_are_paired_by_name(tmp_path):
    make(tmp_path, "clips/a/img1/1.jpg", "clips/b/img1/1.jpg", "labels/b/gt/gt.txt")
    with pytest.raises(InputError, match="no ground truth for the sequence a"):
        pair_sequences(tmp_path / "clips", tmp_path / "labels")
    make(tmp_path, "labels/a/gt.csv")
    truths = [each.truth for each in pair_sequences(tmp_path / "clips", tmp_path / "labels")]
    assert truths == [tmp_path / "labels/a/gt.csv", tmp_path / "labels/b/gt/gt.txt"]
