import base64
import csv
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from boxtrail import InputError
from boxtrail.cli.results import Destinations
from boxtrail.eval.report.content import Column, Gallery, Plot, Report, Table
from boxtrail.eval.report.plots import speed_against_accuracy

NAME = '=_$x^$ <script>"東門",\x1b[31m'
ROWS = [
    {
        "model": NAME,
        "fps": np.float32(12.5),
        "mota": -3.25,
        "input_shape": (160, 256),
        "input": "256x160",
        "stage_ms": {"decode": 1},
    },
    {"model": "b", "fps": float("nan"), "mota": 7.0, "unused": None},
]
COLUMNS = [Column(key, key) for key in ("model", "input", "fps", "mota", "unused")]


def figures():
    plot = speed_against_accuracy([{"fps": 5, "hota": 40}, {"fps": 400, "hota": 30}], [NAME, "b"], 30)
    yield Plot(NAME, plot.figure, NAME)
    yield Gallery(NAME, [(np.zeros((8, 8, 3), np.uint8), NAME)], NAME)


REPORT = Report(
    NAME, Table(COLUMNS, ROWS), {"best": 1}, [NAME], [Table(COLUMNS, ROWS, NAME, printed=False)], figures
)


def deliver(*paths, as_json=False):
    Destinations(list(map(str, paths)), as_json=as_json, overwrite=False).deliver(REPORT)


def test_the_terminal_gets_aligned_text_with_no_control_codes(capsys):
    deliver()
    heading, first, second, blank, note = capsys.readouterr().out.splitlines()
    assert heading.split() == ["model", "input", "fps", "mota"]
    assert first.split()[-3:] == ["256x160", "12.5", "-3.2"]
    assert second.split() == ["b", "-", "-", "7.0"] and len(second) == len(heading)
    assert not blank and note.endswith("\\x1b[31m")


def test_json_is_strict_and_alone_on_standard_output(tmp_path, capsys):
    deliver(tmp_path / "report.JSON", as_json=True)
    printed = capsys.readouterr().out
    assert printed == (tmp_path / "report.JSON").read_text()
    result = json.loads(printed, parse_constant=pytest.fail)
    assert (result["best"], result["rows"][0]["model"], result["rows"][1]["fps"]) == (1, NAME, None)


def test_csv_keeps_numbers_as_numbers_and_names_as_text(tmp_path):
    deliver(tmp_path / "report.csv")
    with (tmp_path / "report.csv").open(encoding="utf-8") as file:
        first, second = csv.DictReader(file)
    assert (first["model"], first["mota"], first["input_width"]) == (f"'{NAME}", "-3.25", "256")
    assert (first["stage_ms_decode"], second["fps"]) == ("1", "")


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    deliver(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, attributes: tags.append(tag), texts.append
    parser.feed(page)
    assert "script" not in tags and "link" not in tags
    assert texts.count(NAME) == 11
    svg, jpeg = re.findall(r'src="([^"]*)"', page)
    assert jpeg.startswith("data:image/jpeg;base64,")
    drawn = ElementTree.fromstring(base64.b64decode(svg.removeprefix("data:image/svg+xml;base64,")))
    assert NAME.replace("\x1b", "") in drawn.itertext()


def test_outputs_are_refused_before_the_work(tmp_path):
    (tmp_path / "old.csv").write_text("kept")
    for paths, message in [
        ([tmp_path / "a.pdf"], "ends in"),
        ([tmp_path / "old.csv"], "pass overwrite"),
        ("-", "both"),
    ]:
        with pytest.raises(InputError, match=message):
            Destinations(list(map(str, paths)), as_json=True, overwrite=False)
