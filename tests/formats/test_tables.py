import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail import Detections, InputError, Tracks
from boxtrail.formats.tables import BoxTable, read_boxes
from boxtrail.formats.writers import TEXT_FORMATS
from boxtrail.limits import MAX_BOX_FILE_BYTES
from boxtrail.names import ClassNames

CLEAN = "1,1,10.5,20,30,40,1,1,0.5\n1,2,1100,-5,30,40.25,0,7,1\n2,1,12,21,30,40,1,1,0.75\n"
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,class,visibility\n"
ROWS = CLEAN.splitlines()


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "boxes.txt").write_bytes(text.encode(encoding))
        return read_boxes(tmp_path / "boxes.txt")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "   ").replace("\n", " \n  "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,,,,,,,\n"),
        "\ufeff" + CLEAN,
        "\ufeff" + (HEADER + CLEAN).replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        HEADER + CLEAN,
        "# " + HEADER + CLEAN,
        "Camera 3, 2024\n\n" + HEADER.upper() + CLEAN,
        "Bild,Nr,links,oben,Breite,Höhe,zählt,Art,sichtbar\n" + CLEAN,
        "frame,id,x,y,w,h,flag,type,visibility\n" + CLEAN,
        "0,1,2,3,4,5,6,7,8\n" + CLEAN,
        ",0,1,2,3,4,5,6,7,8\n" + "".join(f"{index},{row}\n" for index, row in enumerate(ROWS)),
        "".join(HEADER + row + "\n" for row in ROWS),
        "\n".join(reversed(ROWS)),
        "\n".join(",".join(f"{float(cell)}" for cell in row.split(",")) for row in ROWS),
        "\n".join(",".join(f"{float(cell):.18e}" for cell in row.split(",")) for row in ROWS),
        "\n".join('"' + row.replace(",", '";"').replace(".", ",").replace(";", ",") + '"' for row in ROWS),
        "class_id,score,y2,x2,y1,x1,track id,frame,note\n1,1,60,40.5,20,10.5,1,1,a b\n"
        "7,0,35.25,1130,-5,1100,2,1,\n1,1,61,42,21,12,1,2,c\n",
        "frame,id,cx,cy,w,h,conf,class\n1,1,25.5,40,30,40,1,1\n1,2,1115,15.125,30,40.25,0,7\n2,1,27,41,30,40,1,1\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, text):
    table = read(text)
    assert table.frames.tolist() == [1, 1, 2]
    assert table.ids.tolist() == [1, 2, 1]
    assert table.xyxy.tolist() == [[10.5, 20, 40.5, 60], [1100, -5, 1130, 35.25], [12, 21, 42, 61]]
    assert table.scores.tolist() == [1, 0, 1]
    assert table.classes.tolist() == [1, 7, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,1,10,20,30\n", "line 1: a short row of 5"),
        (CLEAN + "\n3,1,10,20,30,4", "line 5: a short row of 6"),
        (CLEAN + "3,1,10,5,20,30,40,1,1,1\n", "line 4: a long row of 10"),
        (HEADER + CLEAN + "3,1,10\n", "line 5: a short row of 3"),
        (CLEAN + "\n\n1,2,0,0,1,1,1,1,1\n", "line 6: id 2 is repeated in frame 1; it is also on line 2"),
        (CLEAN.replace("12,", "twelve,"), "line 3: column 3 holds 'twelve'"),
        (CLEAN.replace("1,1,10.5", "x,1,10.5"), "line 1: column 1 holds 'x'"),
        (CLEAN.replace("12,", ","), "line 3: column 3 is empty"),
        (CLEAN.replace("12,", "nan,"), "line 3: the left is nan"),
        (CLEAN.replace("2,1,12", "2.5,1,12"), "line 3: the frame is 2.5, not a whole number"),
        (CLEAN.replace("2,1,12", "-2,1,12"), "line 3: the frame is -2"),
        (CLEAN.replace("2,1,12", "2,1e30,12"), "line 3: the id is 1e\\+30"),
        ("1;1;1.100;20;30;40\n", "line 1: '1.100' may hold a decimal mark or a thousands separator"),
        ("1\t1\t1,100\t20\t30\t40\n", "line 1: '1,100' may hold a decimal mark or a thousands separator"),
        ("1;1;10,5;20;30;40\n2;1;1.100;20;30;40\n", "line 2: '1.100' has another decimal mark"),
        ("id,frame,a,b,c,d\n1,2,3,4,5,6\n", "cannot find the frame and the box"),
        ("Dear reader\n", "line 1: expected a row of numbers"),
        ('{"frame": 1, "tracks": []}\n{"frame": 2, "tra', "line 2: not one whole JSON object"),
        ('{"frame": 1, "tracks": [{"id": 1}]}', "line 1: the key 'xyxy' is missing"),
        ('{"frame": 1, "tracks": [{"id": 1, "xyxy": [1, 2]}]}', "line 1: not a frame"),
        (
            '{"frame": 1, "tracks": []}\n{"frame": 1, "tracks": []}',
            "line 2: frame 1 was already given on line 1",
        ),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(read, text, message):
    with pytest.raises(InputError, match=rf"boxes\.txt.*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("ending", "classes"),
    [
        (["", ""], [-1, -1]),
        ([",1,-1,-1,-1", ",1,-1,-1,-1"], [-1, -1]),
        ([",1,0,-1,-1", ",1,2,-1,-1"], [0, 2]),
        ([",1,-4.15,-7.35,0", ",1,2,0.5,0"], [-1, -1]),  # world coordinates
        ([",1,4,7,0", ",1,2,5,0"], [-1, -1]),
        ([",1,1,nan", ",0,8,40"], [1, 8]),
    ],
)
def test_the_eighth_column_is_a_class_unless_it_is_a_world_coordinate(read, ending, classes):
    assert read(f"1,1,0,0,5,5{ending[0]}\n1,2,0,0,5,5{ending[1]}\n").classes.tolist() == classes


def test_a_column_of_names_alone_gives_classes(read):
    table = read("frame,id,x,y,w,h,label\n1,1,0,0,5,5,van\n1,2,0,0,5,5,bus\n1,3,0,0,5,5,\n")
    assert [table.names[number] for number in table.classes[:2]] == ["van", "bus"]
    assert table.classes[2] == -1


def test_detections_keep_their_order_and_repeat_their_id(read):
    table = read("2,-1,1,0,5,5\n1,-1,9,0,5,5\n1,-1,3,0,5,5\n")
    assert table.in_frame(1).xyxy[:, 0].tolist() == [9, 3]
    with pytest.raises(InputError, match="line 2: the box has no id"):
        table.require_ids()


@pytest.mark.parametrize("text", ["", "\r\n", HEADER, "# nothing was found\n"])
def test_a_file_may_have_no_boxes(read, text):
    table = read(text)
    assert (table.xyxy.shape, table.last_frame) == ((0, 4), 0)


def test_an_inverted_box_is_kept_with_a_warning(read, caplog):
    assert len(read("1,1,0,0,5,5\n2,1,0,0,-5,5\n")) == 2
    assert "line 2: a box has a negative width" in caplog.text


def test_unreadable_files_are_refused(read, tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        read(CLEAN, "utf-16")
    with pytest.raises(InputError, match="No such file"):
        read_boxes(tmp_path / "missing.txt")
    os.truncate(tmp_path / "boxes.txt", MAX_BOX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than 1 GiB"):
        read_boxes(tmp_path / "boxes.txt")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "boxes"


NAMES = ClassNames({0: "person", 1: 'a, "b"; c', 2: "=1+1", 3: "two\nlines", 4: "東門", 5: "12"})
corners = st.integers(-4000, 40000).map(lambda quarters: quarters / 4)
boxes = st.tuples(corners, corners, st.integers(0, 100), st.integers(0, 5))


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
@pytest.mark.parametrize("are_tracks", [True, False])
@given(frames=st.lists(st.lists(boxes, max_size=4), min_size=1, max_size=4))
def test_what_is_written_is_read_back(scratch, suffix, are_tracks, frames):
    text, written = TEXT_FORMATS[suffix].header, []
    for frame, rows in enumerate(frames, 1):
        x, y, percent, classes = np.array(rows).reshape(-1, 4).T
        found = Detections(np.column_stack([x, y, x + 7.5, y + 9]), percent / 100, classes.astype(int))
        ids = np.arange(1, len(rows) + 1)
        written.append((frame, Tracks(found.xyxy, ids, found.scores, found.classes, ids)))
        text += TEXT_FORMATS[suffix].lines(frame, frame / 8, written[-1][1] if are_tracks else found, NAMES)
    scratch.write_text(text, encoding="utf-8")

    table, expected = read_boxes(scratch), BoxTable.stack(written)
    assert table.frames.tolist() == expected.frames.tolist()
    assert table.xyxy.tolist() == expected.xyxy.tolist()
    assert table.scores.tolist() == expected.scores.tolist()
    assert table.ids.tolist() == (expected.ids.tolist() if are_tracks else [-1] * len(table))
    if suffix != ".txt" or not are_tracks:
        assert table.classes.tolist() == expected.classes.tolist()
    if suffix != ".txt":
        assert table.names == {number: NAMES[number] for number in expected.classes.tolist()}
        assert all(table.times[frame] == frame / 8 for frame in table.frames.tolist())
    if suffix == ".jsonl":
        assert table.last_frame == len(frames)


pieces = st.sampled_from([*'0123456789,,,;\t .-"\n\r#e{}', "1,2,3,4,5,6", "\n", "nan", HEADER, *ROWS])
json_values = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["frame", "time", "tracks", "xyxy", "id", "class_id"]), inner)
    ),
)


@given(st.lists(pieces).map("".join) | json_values.map(json.dumps))
def test_any_text_gives_a_sound_table_or_a_message(scratch, text):
    scratch.write_text(text, newline="")
    try:
        table = read_boxes(scratch)
    except InputError as error:
        assert str(scratch) in str(error) and "\n" not in str(error)
    else:
        assert np.isfinite(table.xyxy).all() and (np.diff(table.frames) >= 0).all()


def test_a_time_of_day_is_not_taken_for_seconds(tmp_path):
    (tmp_path / "a.csv").write_text("frame,time,id,x,y,w,h\n1,2024-05-01 12:30:00,7,1,2,3,4\n")
    table = read_boxes(tmp_path / "a.csv")
    assert (table.ids.tolist(), table.xyxy.tolist(), table.times) == ([7], [[1, 2, 4, 6]], {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n {"frame": 1, "tracks": []}\n]', "is one JSON array"),
        ('{"frame": 1, "time": NaN, "tracks": []}', "line 1: .*the time is nan"),
    ],
)
def test_json_that_is_not_ours_is_refused(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_boxes(tmp_path / "a.json")


@pytest.mark.parametrize(
    "text",
    [
        "2,7,1,2,3,4,1,-1,-1,-1\n1,7,1,2,3,4,1,-1,0.5,9\n",
        "frame,id,x,y,w,h,origin_x,origin_y\n2,7,1,2,3,4,-1,-1\n1,7,1,2,3,4,0.5,9\n",
        '{"frame": 1, "tracks": [{"id": 7, "xyxy": [1, 2, 4, 6], "origin": [0.5, 9]}]}\n'
        '{"frame": 2, "tracks": [{"id": 7, "xyxy": [1, 2, 4, 6]}]}\n',
    ],
)
def test_a_tracks_origin_stays_with_its_row(tmp_path, text):
    (tmp_path / "tracks").write_text(text)
    np.testing.assert_array_equal(read_boxes(tmp_path / "tracks").origins, [[0.5, 9], [np.nan, np.nan]])


def test_world_coordinates_are_not_origins(tmp_path):
    (tmp_path / "tracks").write_text("1,7,1,2,3,4,1,-1,5,9\n2,7,1,2,3,4,1,-1,6,9\n")
    assert read_boxes(tmp_path / "tracks").origins is None
