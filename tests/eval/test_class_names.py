import pytest

from boxtrail.eval.class_names import pair_by_name
from boxtrail.names import ClassNames, select_classes

MODEL = ClassNames(enumerate(["traffic light", "caf\u00e9", "A", "a", "couch"]))


@pytest.mark.parametrize(
    ("name", "choice", "label"),
    [
        ("Traffic_Light", None, 0),
        ("cafe\u0301", None, 1),  # as macOS stores it
        ("A", None, 2),
        ("a", None, 3),
        ("a", "A", None),
        ("sofa", None, 4),
        ("seat", "seat=couch", 4),
        ("dog", None, None),
    ],
)
def test_a_labelled_class_finds_the_models(name, choice, label):
    assert pair_by_name(ClassNames({9: name}), MODEL, select_classes(choice, MODEL)).get(9) == label
