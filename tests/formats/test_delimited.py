from pathlib import Path

import pytest

from boxtrail.errors import InputError
from boxtrail.formats import delimited
from boxtrail.formats.delimited import read_delimited

HEADER = "frame,time,id,x1,y1,x2,y2,score,class_id,class,carried\n"
WITH_EMPTY_FRAMES = (
    HEADER + "1,0.00,,,,,,,,,\n"
    "2,0.04,1,10,20,30,40,0.9,0,person,0\n"
    "3,0.08,,,,,,,,,\n"
    "4,0.12,1,11,20,31,40,0.9,0,person,1\n"
    "5,0.16,,,,,,,,,\n"
)


def read(text):
    return read_delimited(Path("t.csv"), text.encode())


def check_empty_frames(columns):
    assert columns.times == {1: 0.0, 3: 0.08, 5: 0.16}
    assert columns.values["frame"].tolist() == [2, 4]
    assert columns.values["carried"].tolist() == [0, 1]
    assert columns.lines.tolist() == [3, 5]
    assert columns.names == {0: "person"}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_numpy_reads_a_file_with_empty_frames(newline, monkeypatch):
    monkeypatch.delattr(delimited, "_read_untidy")
    check_empty_frames(read(WITH_EMPTY_FRAMES.replace("\n", newline)))


@pytest.mark.parametrize(
    "resave",
    [
        str.rstrip,
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace("\n", ",,\n"),
        lambda text: "".join('"' + row.replace(",", '","') + '"\n' for row in text.splitlines()),
        lambda text: "".join(f"{n - 1 if n else ''},{row}\n" for n, row in enumerate(text.splitlines())),
    ],
)
def test_empty_frames_survive_saving_again(resave):
    check_empty_frames(read(resave(WITH_EMPTY_FRAMES)))


@pytest.mark.filterwarnings("error")
def test_a_file_may_hold_only_empty_frames():
    columns = read(HEADER + "1,0.00,,,,,,,,,\n2,0.04,,,,,,,,,\n")
    assert columns.times == {1: 0.0, 2: 0.04}
    assert len(columns.lines) == len(columns.values["left"]) == 0


@pytest.mark.parametrize(
    "row", ["6,0.2", "6,0.2,\n", "6.5,0.2,,,,,,,,,\n", "6,nan,,,,,,,,,\n", "6,,,,,,,,,,\n"]
)
def test_a_cut_off_or_faulty_row_is_not_an_empty_frame(row):
    with pytest.raises(InputError, match="line 7"):
        read(WITH_EMPTY_FRAMES + row)


@pytest.mark.parametrize(
    "row",
    ["0,{},7,20,50,40,80", "0,7,20,50,40,80,{}", "0,7,20,50,40,80,1,-1,-1,-1,{}", "0;{};7;20;50;40;80;1"],
)
def test_a_name_column_needs_no_header(row):
    columns = read(f"{row.format('2 wheeler')}\n{row.format('行人')}\n")
    fields = ("frame", "id", "left", "top", "width", "height")
    assert [columns.values[name][0] for name in fields] == [0, 7, 20, 50, 40, 80]
    assert [columns.names[int(number)] for number in columns.values["class_id"]] == ["2 wheeler", "行人"]


@pytest.mark.parametrize(
    "text",
    [
        "1,car7,20,50,40,80,1\n",  # the id is text
        "1,7,20,50,40,80,high\n2,7,20,50,40,80,0.9\n",  # a score is mistyped
        "1,7,car,20,50,40,80\n",
    ],
)
def test_other_text_is_refused_with_a_way_in(text):
    with pytest.raises(InputError, match=r"line 1: column . holds .* start the file with a header"):
        read(text)


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#NAME?"])
@pytest.mark.parametrize("line", [1, 2])
def test_a_spreadsheet_error_is_not_skipped_as_a_comment(error, line):
    rows = ["1,7,20,50,40,80\n", "#2,7,20,50,40,80\n"]
    assert len(read("".join(rows)).lines) == 1
    rows.insert(line - 1, f"{error},7,20,50,40,80\n")
    with pytest.raises(InputError, match=f"line {line}: column 1 holds '#"):
        read("".join(rows))
