import cv2
import numpy as np
import pytest

from boxtrail.counting.regions import CountingRules
from boxtrail.runtime.sinks import lettering
from boxtrail.runtime.sinks.drawing import draw_regions


@pytest.fixture
def chinese_font(unavailable):
    if not lettering._font_with("行"):
        unavailable("no font has Chinese letters; on Debian, install fonts-wqy-microhei")


def written(text, x=10, y=40):
    image = np.full((60, 300, 3), 255, np.uint8)
    lettering.write_text(image, text, x, y, 0.7)
    return image


@pytest.mark.parametrize("words", [("行人", "汽车"), ("くる", "ひと"), ("사람", "차량"), ("καλά", "ψάρι")])
def test_words_differ_and_fit_their_measure(chinese_font, words):
    first, second = (written(f"12 {word}: 3") for word in words)
    assert (first != second).any()  # question marks or boxes would be alike
    width, height, depth = lettering.text_size(f"12 {words[0]}: 3", 0.7)
    rows, columns = np.nonzero(first[..., 0] < 128)
    assert 10 <= columns.min() < 16 and 4 + width < columns.max() <= 10 + width
    assert rows.min() >= 40 - height and rows.max() <= 40 + depth


@pytest.mark.parametrize(("x", "y"), [(-12, 5), (290, 65), (400, 40), (-90, 40), (10, -50)])
def test_text_is_cut_at_the_edge(chinese_font, x, y):
    large = np.full((260, 700, 3), 255, np.uint8)
    lettering.write_text(large, "行人", x + 200, y + 100, 0.7)
    assert (written("行人", x, y) == large[100:160, 200:500]).all()


def test_a_line_is_named_in_its_own_script(chinese_font):
    images = np.zeros((2, 100, 200, 3), np.uint8)
    for image, name in zip(images, ("入口", "大门"), strict=True):
        draw_regions(image, CountingRules.read(f"{name}=50,40,50,90"), {})
    assert (images[0] != images[1]).any()


def test_ascii_needs_no_system_font(monkeypatch):
    monkeypatch.delattr(lettering, "_system_fonts")
    blank = np.full((60, 300, 3), 255, np.uint8)
    expected = cv2.putText(
        blank, "7 person", (10, 40), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0), 1, cv2.LINE_AA
    )
    assert (written("7 person") == expected).all()


def test_letters_that_no_font_has_are_reported_once(caplog):
    written("1 \U0010fff0"), written("2 \U0010fff0")
    assert caplog.text.count("no font on this computer") == 1
