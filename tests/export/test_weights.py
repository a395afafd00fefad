from functools import partial

import checkpoints
import pytest

from boxtrail import InputError
from boxtrail.export.isolation import run_isolated


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("checkpoints")


@pytest.fixture(scope="module")
def outcomes(coco_weights, folder):
    return run_isolated(partial(checkpoints.load_every_kind, coco_weights, folder), "loading checkpoints")


@pytest.mark.parametrize("name", ["2023", "dill", "omegaconf", "it's yoloe-world (2)"])
def test_loads_old_checkpoints_and_odd_names(outcomes, name):
    assert outcomes[name] == 80


def test_exports_a_checkpoint_with_the_module_paths_of_2023(outcomes):
    assert outcomes["2023 export"] > 12_000_000


def test_omegaconf_settings_become_plain_data(outcomes):
    assert outcomes["settings"] == "{'task': 'detect', 'device': [0, 1]}"


def test_pickled_code_is_not_run(outcomes, folder):
    assert "open" in str(outcomes["marker"])
    assert isinstance(outcomes["marker-old"], InputError)
    assert not (folder / "marker").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("seg", "a segmentation model"),
        ("pose", "a pose model"),
        ("cls", "a classification model"),
        ("obb", "an oriented-box (OBB) model"),
        ("v5", "models.yolo"),
        ("state", "holds no model"),
        ("dill-code", "not a checkpoint that Ultralytics saved"),
        ("four", "4 channels"),
        ("cut", "cut short"),
    ],
)
def test_refuses_in_one_line_that_names_the_file_and_the_cause(outcomes, name, cause):
    error = outcomes[name]
    assert isinstance(error, InputError)
    assert f"{name}.pt" in str(error) and cause in str(error) and "\n" not in str(error)
