from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import SIDE, planted_model
from toys import BLUE, RED, scene

from boxtrail import BoxtrailError, Detector, InputError
from boxtrail.runtime.frames.letterbox import fit, parse_imgsz


@pytest.fixture(scope="module", params=["openvino", "onnxruntime"])
def detector(request, toy_model):
    return Detector(toy_model, engine=request.param)


def test_boxes_are_in_the_frames_pixels_and_colours_are_bgr(detector):
    wide = cv2.resize(scene((0, 1, RED), (3, 2, (200, 0, 0)))[32:96], None, fx=3, fy=3)
    found = detector(wide)
    assert [detector.names[label] for label in found.classes] == ["red", "blue"]
    assert found.xyxy.tolist() == [[0, 0, 96, 96], [288, 96, 384, 192]]


def test_nothing_of_an_earlier_call_is_kept(detector):
    image = scene((0, 0, RED))
    first = detector(image)
    image[:] = scene((2, 2, BLUE))
    assert detector(image).classes.tolist() == [1]
    assert (first.xyxy.tolist(), first.classes.tolist()) == ([[0, 0, 32, 32]], [0])
    assert detector(scene()[:20]).xyxy.shape == (0, 4)


def test_threads_may_share_a_detector(detector):
    columns = [0, 1, 2, 3] * 20
    with ThreadPoolExecutor(4) as pool:
        lefts = pool.map(lambda column: detector(scene((column, 0, RED))).xyxy[0, 0], columns)
    assert list(lefts) == [32 * column for column in columns]


def test_views_alpha_and_grey_are_images_too(detector):
    image = scene((1, 1, RED))
    assert detector(image[..., ::-1]).classes.tolist() == [1]
    assert detector(cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)).classes.tolist() == [0]
    assert len(detector(image[..., 2])) == 0


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (None, "NumPy"),
        (scene() / 255, "uint8"),
        (scene().transpose(2, 0, 1), "shape"),
        (scene()[:0], "shape"),
    ],
)
def test_other_things_are_not(detector, image, message):
    with pytest.raises(InputError, match=message):
        detector(image)


def test_a_box_takes_the_best_among_the_chosen_classes(toy_model):
    purple = scene((1, 1, (128, 0, 255)))
    assert Detector(toy_model)(purple).classes.tolist() == [0]
    assert Detector(toy_model, classes="blue")(purple).scores == pytest.approx([0.5], abs=0.01)
    merged = Detector(toy_model, classes="thing=blue+red")
    assert [merged.names[label] for label in merged(purple).classes] == ["thing"]


def test_a_model_that_chose_its_boxes_takes_another_nms_threshold(tmp_path):
    boxes = np.float32([[[0, 0, 40, 40, 0.9, 0], [0, 0, 40, 36, 0.8, 0]]])
    model, image = (
        planted_model(tmp_path / "m.onnx", boxes, selects=True),
        np.zeros((SIDE, SIDE, 3), np.uint8),
    )
    assert [len(Detector(model, **options)(image)) for options in ({}, {"nms_iou": 0.3})] == [2, 1]


def grid_of_boxes(count):
    """Rows of cx, cy, w, h and score for boxes that do not touch, best first."""
    rows, columns = np.divmod(np.arange(count), 80)
    sizes = np.full(count, 0.5)
    return np.float32([columns * 0.75 + 2, rows * 0.75 + 2, sizes, sizes, np.linspace(0.9, 0.5, count)])


@pytest.mark.parametrize(
    ("count", "options", "kept", "warnings"),
    [(400, {}, 400, 0), (400, {"max_detections": 7}, 7, 0), (6000, {}, 5000, 1)],
)
def test_a_crowd_is_kept_whole_up_to_the_limit(tmp_path, caplog, count, options, kept, warnings):
    boxes = grid_of_boxes(count)
    model = planted_model(tmp_path / "m.onnx", boxes[None], metadata={"names": "['a']"})
    detector = Detector(model, precision="fp32", **options)
    for _ in range(2):
        assert detector(scene()).scores.tolist() == boxes[4, :kept].tolist()
    assert caplog.text.count("has reached 5,000 boxes") == warnings


@pytest.mark.parametrize(
    ("found", "options", "warnings"), [(300, {}, 1), (299, {}, 0), (300, {"max_detections": 300}, 0)]
)
def test_a_model_whose_own_list_is_full_says_so_once(tmp_path, caplog, found, options, warnings):
    x, y, _, _, scores = grid_of_boxes(found)
    rows = np.zeros((1, 300, 6), np.float32)
    rows[0, :found, :5] = np.column_stack([x, y, x + 0.5, y + 0.5, scores])
    detector = Detector(planted_model(tmp_path / "m.onnx", rows, selects=True), precision="fp32", **options)
    assert [len(detector(scene())) for _ in range(2)] == [found, found]
    assert caplog.text.count("has filled its list") == warnings


def test_a_forked_process_is_refused_where_it_would_hang(toy_model, monkeypatch):
    Detector(toy_model)(scene())
    monkeypatch.setattr("os.getpid", lambda: -1)
    with pytest.raises(BoxtrailError, match="spawn"):
        Detector(toy_model, precision="fp32")(scene())


@pytest.mark.parametrize(
    "options",
    [
        {"engine": "magic"},
        {"device": "tpu"},
        {"engine": "onnxruntime", "precision": "int8"},
        {"engine": "onnxruntime", "precision": "bf16"},
        {"imgsz": 256},
        {"imgsz": "big"},
        {"conf": 25},
        {"nms": "hard"},
        {"max_detections": 0},
        {"max_detections": 5001},
        {"max_detections": 2.5},
        {"nms_iou": float("nan")},
    ],
)
def test_what_cannot_be_had_is_an_error(toy_model, options):
    with pytest.raises(InputError, match=str(list(options.values())[-1]) + "|128x128"):
        Detector(toy_model, **options)


@pytest.mark.parametrize(
    ("imgsz", "frame", "aspect", "shape"),
    [
        (256, (1080, 1920), 1, (160, 256)),
        ("256x256", (1080, 1920), 1, (256, 256)),
        ("320X192", (100, 100), 1, (192, 320)),
        (256, (480, 320), 2, (192, 256)),
        (256, (2, 4000), 1, (32, 256)),
    ],
)
def test_input_shapes(imgsz, frame, aspect, shape):
    assert fit(frame, aspect, parse_imgsz(imgsz), 32).input_shape == shape


@given(st.integers(1, 5000), st.integers(1, 5000), st.integers(32, 1000))
def test_the_picture_is_centred_and_keeps_its_proportions(height, width, size):
    letterbox = fit((height, width), 1.0, size, 32)
    spare = np.subtract(letterbox.input_shape, letterbox.picture_shape)
    assert ((spare >= 0) & (spare < 32)).all()
    assert (spare // 2).tolist() == [letterbox.top, letterbox.left]
    assert letterbox.picture_shape == pytest.approx(
        np.array([height, width]) * size / max(height, width), abs=1
    )
