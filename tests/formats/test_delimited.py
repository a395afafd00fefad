from pathlib import Path

import pytest

from boxtrail.errors import InputError
from boxtrail.formats.delimited import read_delimited


def read(text):
    return read_delimited(Path("t.csv"), text.encode())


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
