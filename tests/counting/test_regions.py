import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxtrail import InputError
from boxtrail.counting.regions import CountingRules


@pytest.mark.parametrize(
    "given_as",
    [
        "1,2,30,4",
        " 1, 2, 30.0, 4, ",
        "1 2 30 4",
        "1,2 30,4",
        "1,2; 30,4",
        "1;2;30;4",
        "1 2, 30 4",
        "'line1=1,2,30,4'",
        "[(1, 2), (30, 4)]",
        "=1,2,3e1,4",
        ["30,4,1,2"],
        (1, 2, 30, 4),
        [(1, 2), (30, 4)],
        [[(1, 2), (30, 4)]],
        np.array([[1, 2, 30, 4]]),
        {"line1": (1, 2, 30, 4)},
    ],
    ids=repr,
)
def test_a_line_as_people_type_it(given_as):
    (line,) = CountingRules.read(given_as).regions
    assert (line.name, line.corners.tolist()) == ("line1", [[1, 2], [30, 4]])


def test_names():
    plan = CountingRules.read(["1,2,3,4", "line2 = 1,2,3,4", "a=b=1,2,3,4", "1,2,3,4"], "0,0,9,0,9,9,0,0")
    assert [region.name for region in plan.regions] == ["line1", "line2", "a=b", "line3", "zone1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lines": "1,2,3"}, "lines takes pairs of x and y, not 3 numbers: '1,2,3'"),
        ({"lines": "1,2,3,4,5,6"}, "takes the 4 numbers"),
        ({"lines": "1,2,1,2"}, "both ends at one point"),
        ({"lines": "1,2,,4"}, "takes pixel coordinates"),
        ({"lines": "1,2,nan,4"}, "takes pixel coordinates"),
        ({"lines": "1,2,1e300,4"}, "takes pixel coordinates"),
        ({"zones": "0,5;0;9,5;0;9;9"}, "takes pixel coordinates"),
        ({"zones": "0,0,9,9"}, "a rectangle needs all four"),
        ({"zones": "0,0,9,0,0,9,9,9"}, "edges that cross"),
        ({"ignore": "0,0,1,1,2,2"}, "ignore encloses nothing"),
        ({"zones": np.ones((1001, 2))}, "at most 1000 corners"),
        ({"lines": "a=1,2,3,4", "zones": "a=0,0,9,0,9,9"}, "two lines or zones are named 'a'"),
        ({"anchor": "feet"}, "choose from bottom"),
        ({"margin": -1}, "margin must be"),
        ({"min_duration": float("nan")}, "min_duration must be"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        CountingRules.read(**options)


@given(st.text("0123456789,,,;.-=() e", max_size=24))
def test_any_text_is_a_zone_or_is_refused(text):
    try:
        (zone,) = CountingRules.read(zones=text).regions
    except InputError as error:
        assert str(error).startswith("zones ")
    else:
        assert zone.area > 0


def test_a_name_can_give_a_region_to_one_source():
    plan = CountingRules.read(["door:in=1,2,3,4", "1,2,3,4"], ignore="yard:van=0,0,9,0,9,9")
    door, yard = (plan.for_source(name, ["door", "yard"]) for name in ("door", "yard"))
    assert [region.name for region in door.regions + door.ignored] == ["door:in", "line1"]
    assert [region.name for region in yard.regions + yard.ignored] == ["line1", "yard:van"]
    with pytest.raises(InputError, match="'door:in' names no source"):
        plan.for_source("yard", ["gate", "yard"])
