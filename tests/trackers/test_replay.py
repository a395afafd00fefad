"""Recorded detections, replayed: HOTA must not fall. Raise a figure here when a change earns it."""

import pytest
from recorded import CELLS, boxtrail, load, score
from rival_trackers import RIVALS, ultralytics_file

SLACK = 0.2
RECORDED = {  # in the order of CELLS
    "trail": [69.8, 71.1, 78.4, 79.2, 55.5, 50.7, 54.4, 50.1],
    "botsort": [68.0, 68.9, 75.9, 74.9, 46.5, 37.3, 45.4, 39.2],
    "bytetrack": [66.5, 65.6, 74.9, 73.4, 40.8, 32.8, 46.1, 38.2],
}

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize("name", RECORDED)
@pytest.mark.parametrize("cell", CELLS, ids=str)
def test_hota_has_not_fallen(name, cell):
    assert score(boxtrail(name), load(*cell)).hota > RECORDED[name][CELLS.index(cell)] - SLACK


@pytest.mark.parametrize("name", ["bytetrack", "botsort"])
def test_ultralytics_files_mean_the_same_here(name):
    clips = load("clips", 4)
    theirs = score(RIVALS[f"ultralytics-{name}"], clips).hota
    assert score(boxtrail(ultralytics_file(name)), clips).hota == pytest.approx(theirs, abs=0.5)
