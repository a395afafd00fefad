import pytest
import training_probes

from boxtrail.export.isolation import run_isolated


@pytest.fixture(scope="module")
def deep():
    return run_isolated(training_probes.inspect_deep_model, "inspecting s-deep")


def test_a_conv_and_a_c2f_follow_sppf_and_the_head_is_shifted(deep):
    assert deep["layers"][9:13] == ["SPPF", "Conv", "C2f", "Upsample"]
    assert deep["added_kernel"] == (3, 3)
    assert deep["inputs"] == [[-1, 6], [-1, 4], [-1, 14], [-1, 11], [17, 20, 23]]


def test_every_layer_gets_a_gradient(deep):
    assert deep["without_gradient"] == ["model.24.dfl.conv.weight"]  # the constants 0 to 15, never trained


def test_every_yolov8s_tensor_arrives(deep):
    assert (deep["tensors"], deep["lost"]) == (355, [])


def test_weights_of_another_size_are_refused(deep):
    assert "not those of YOLOv8n" in deep["mismatch"]
