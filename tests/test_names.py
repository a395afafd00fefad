import pytest

from boxtrail import InputError
from boxtrail.names import select_classes

NAMES = {0: "person", 2: "car", 5: "bus", 7: "truck", 9: "traffic light", 10: "nut, bolt", 11: "2"}


@pytest.mark.parametrize(
    ("choice", "labels", "names"),
    [
        ("person", {0: 0}, ["person"]),
        (" Person , 7,", {0: 0, 7: 7}, ["person", "truck"]),
        ([0, "car,bus"], {0: 0, 2: 2, 5: 5}, ["person", "car", "bus"]),
        (0, {0: 0}, ["person"]),
        ("traffic_light", {9: 9}, ["traffic light"]),
        ("nut, bolt", {10: 10}, ["nut, bolt"]),
        ("vehicle=car+truck+bus,person", {2: 2, 7: 2, 5: 2, 0: 0}, ["vehicle", "person"]),
        ("car,car", {2: 2}, ["car"]),
        ("2", {11: 11}, ["2"]),
        ([2], {2: 2}, ["car"]),
    ],
)
def test_choices(choice, labels, names):
    selection = select_classes(choice, NAMES)
    assert (selection.labels, list(selection.names.values())) == (labels, names)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("persons", "did you mean 'person'"),
        ("99", "the classes are person, car"),
        ("", "names no class"),
        ("vehicle=car+truck,truck", "two labels"),
        ("car,vehicle=car+truck", "two labels"),
    ],
)
def test_mistakes(choice, message):
    with pytest.raises(InputError, match=message):
        select_classes(choice, NAMES)


@pytest.mark.parametrize(
    ("choice", "labels", "missing"),
    [
        ("dog,car,dog", {2: 2}, ("dog",)),
        ("large=train+bus+truck", {5: 5, 7: 5}, ("train",)),
        ("person=man+woman", {0: 0}, ()),  # the file was saved with this merge
        ("car=bus+truck", {5: 5, 7: 5}, ()),
        ([99], {}, ("99",)),
    ],
)
def test_a_file_may_lack_a_class(choice, labels, missing):
    selection = select_classes(choice, NAMES, allow_missing=True)
    assert (selection.labels, selection.missing) == (labels, missing)
