import logging
import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import av
import pytest
import toys
from hypothesis import settings

import boxtrail
from boxtrail import vendors

vendors.switch_off_reporting()
# A background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No deadline: the first call of a kernel compiles it.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def unavailable():
    """Call with a reason when something outside is missing: it skips, but fails in CI."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def data(unavailable):
    if not os.environ.get("BOXTRAIL_TEST_DATA"):
        unavailable("BOXTRAIL_TEST_DATA does not name the folder of test data")
    return Path(os.environ["BOXTRAIL_TEST_DATA"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Keeps the tests out of the user's cache. Set BOXTRAIL_CACHE to reuse exports between runs."""
    return Path(os.environ.setdefault("BOXTRAIL_CACHE", str(tmp_path_factory.mktemp("cache"))))


@pytest.fixture(scope="session")
def coco_weights(data):
    return data / "models" / "yolov8n-coco.pt"


@pytest.fixture
def cli(tmp_path):
    """Runs `boxtrail` as a user would, in the test's own folder."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "boxtrail", *map(str, arguments)]
        return subprocess.run(command, **{"cwd": tmp_path, "capture_output": True, "text": True, **options})

    return run


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    return toys.write_model(tmp_path_factory.mktemp("toy") / "toy.onnx")


@pytest.fixture(scope="session")
def toy_video(tmp_path_factory):
    return toys.write_video(tmp_path_factory.mktemp("toy") / "toy.mp4", toys.numbered_scenes(50))


@pytest.fixture
def refusal(toy_model, caplog, capfd):
    """Call with a URL that must fail for this cause. Gives all that a user could see, FFmpeg's log too."""

    def refuse(url, cause):
        caplog.set_level(logging.DEBUG, "libav")
        av.logging.set_level(av.logging.DEBUG)
        try:
            with pytest.raises(boxtrail.InputError, match=cause) as error:
                boxtrail.track(url, toy_model)
        finally:
            av.logging.set_level(None)
        return "".join([*traceback.format_exception(error.value), caplog.text, *capfd.readouterr()])

    return refuse
