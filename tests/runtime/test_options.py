"""One description of a run serves Python and the command line."""

import inspect
import pickle
import subprocess
import sys
import traceback
from dataclasses import FrozenInstanceError
from pathlib import Path, PurePath

import numpy as np
import pytest
import toys
from recording import Recorder
from typer.main import get_command

import boxtrail
from boxtrail.cli.app import app
from boxtrail.runtime.detection.model_cache import ModelCache
from boxtrail.runtime.options import (
    DetectorOptions,
    OutputOptions,
    RunOptions,
    SourceOptions,
    TrackingOptions,
)
from boxtrail.runtime.pipeline.starting import start_run
from boxtrail.runtime.sinks.file_sinks import FILE_SINKS
from boxtrail.validation import description_of, fields_of, flag_of

MISTAKES = [
    ("conf", 2),
    ("nms_iou", float("nan")),
    ("nms", "hard"),
    ("min_score", "high"),
    ("max_detections", 0),
    ("detect_every", 1.5),
    ("max_frames", 0),
    ("frame_rate", -1),
    ("duration", "soon"),
    ("min_duration", -1),
    ("imgsz", 7),
    ("crop", "1,2,3"),
    ("lines", "1,2,3"),
    ("webcam_size", "640x480"),
]


@pytest.mark.parametrize(("name", "value"), MISTAKES)
def test_an_error_names_the_option_as_the_caller_spelled_it(toy_video, toy_model, monkeypatch, name, value):
    with pytest.raises(boxtrail.InputError, match=f"^{name} ") as raised:
        boxtrail.track(toy_video, toy_model, **{name: value})
    assert "--" not in str(raised.value)
    monkeypatch.setattr(boxtrail.BoxtrailError, "shows_flags", True)
    assert str(raised.value).startswith(flag_of(name, fields_of(SourceOptions)[name]) + " ")


def test_the_command_shows_the_flag(cli, toy_video):
    done = cli("track", toy_video, "--detect-every=0")
    assert (done.returncode, done.stderr) == (
        2,
        "error: --detect-every must be a whole number from 1 to 30, not '0'\n",
    )


def test_options_do_not_show_a_cameras_password():
    assert "secret" not in repr(RunOptions("rtsp://me:secret@cam1/live", "best.pt"))


def test_a_misspelt_option_gets_a_suggestion():
    with pytest.raises(TypeError, match="no option 'imgsize'; did you mean 'imgsz'"):
        boxtrail.track("a.mp4", imgsize=320)


@pytest.mark.parametrize(
    ("command", "classes"),
    [
        ("track", [SourceOptions, OutputOptions]),
        ("eval", [DetectorOptions, TrackingOptions]),
        ("bench", [DetectorOptions, TrackingOptions]),
    ],
)
def test_each_field_is_a_flag_with_help(command, classes):
    helps = {
        flag: option.help for option in get_command(app).commands[command].params for flag in option.opts
    }
    for cls in classes:
        for name, field in fields_of(cls).items():
            assert helps[flag_of(name, field)].startswith(description_of(cls, name))


def test_help_in_python_lists_and_explains_each_option():
    for function, cls in ((boxtrail.track, SourceOptions), (boxtrail.Detector.__init__, DetectorOptions)):
        parameters = inspect.signature(function).parameters
        for name, field in fields_of(cls).items():
            assert parameters[name].default == field.default
            assert f"{name}: {description_of(cls, name)}" in function.__doc__
    assert list(inspect.signature(boxtrail.track).parameters)[:2] == ["source", "model"]


def test_a_type_checker_sees_the_options(tmp_path):
    program = "import boxtrail\nboxtrail.track(source='a', conf=0.2)\nboxtrail.track('a', confidence=0.2)\n"
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--follow-imports=silent",
        "--no-site-packages",
        "--ignore-missing-imports",
        f"--cache-dir={tmp_path}",
        "-c",
        program,
    ]
    environment = {"MYPYPATH": boxtrail.__path__[0] + "/.."}
    errors = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True
    ).stdout.splitlines()
    assert errors[0].startswith('<string>:3: error: Unexpected keyword argument "confidence"')


def test_numpy_numbers_and_iterators_are_taken_and_options_never_change():
    options = SourceOptions(
        detect_every=np.int64(2), conf=np.float32(0.5), classes=iter(["red"]), start="1:30"
    )
    options = pickle.loads(pickle.dumps(options))
    assert (options.detect_every, options.conf, options.classes, options.start) == (2, 0.5, ["red"], 90)
    with pytest.raises(FrozenInstanceError):
        options.conf = 0.1


def test_each_source_can_have_its_own_options_and_equal_models_are_shared(toy_model):
    frames, models = [toys.scene((1, 1, toys.RED), (3, 2, toys.BLUE))] * 6, ModelCache()
    options = {
        "red": SourceOptions(toy_model, classes="red", max_frames=2),
        "also red": SourceOptions(toy_model, classes="red", detect_every=2),
        "blue": SourceOptions(toy_model, classes="blue", focus="off"),
    }
    run = start_run(dict.fromkeys(options, frames), options, models)
    skipped = [result.source for result in run if result.skipped]
    summaries = [run.summary(name) for name in options]
    assert [(each.frames, *each.tracks_by_class) for each in summaries] == [
        (2, "red"),
        (6, "red"),
        (6, "blue"),
    ]
    assert (skipped, len(models)) == (["also red"] * 3, 2)


@pytest.mark.parametrize(
    ("named", "is_live", "has_csv"), [(False, True, True), (True, True, False), (True, False, True)]
)
def test_a_live_run_that_names_an_output_writes_no_other(
    cli, tmp_path, toy_video, toy_model, named, is_live, has_csv
):
    words = ["--objects=o.csv"] * named + ["--realtime"] * is_live
    done = cli(
        "track", toy_video, "--model", toy_model, "--max-frames=1", "--classes=red", *words, check=True
    )
    assert (tmp_path / "toy-tracks.csv").exists() == has_csv
    assert "1 frame in" in done.stderr and "1 track: red 1" in done.stderr and "inference" not in done.stderr


def test_a_new_sink_needs_only_a_row_in_the_table(tmp_path, toy_video, toy_model, monkeypatch):
    class FrameNumbers:
        def __init__(self, destination):
            self._file = destination.path.open("w")
            self.close = self._file.close

        def write(self, update):
            if isinstance(update, boxtrail.Result):
                print(update.frame, file=self._file)

    monkeypatch.setitem(FILE_SINKS["out"], ".frames", FrameNumbers)
    list(Recorder([tmp_path / "{source}.frames"], segment=1).record(boxtrail.track(toy_video, toy_model)))
    assert (tmp_path / "toy-0002.frames").read_text().split() == [str(number) for number in range(26, 51)]


URL = "rtsp://admin:hunter2@cam1/live?token=hunter2"


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ([[np.zeros((64, 64, 3), np.uint8)], URL], {}, r"there is no model rtsp://\.\.\.; pass"),
        ([URL], {"source": URL}, "argument source: got multiple values"),
        ([], {"sources": URL}, "no option 'sources'; did you mean 'source'"),
        ([URL], {"model": [URL]}, "model must be .*, not a URL"),
        ([URL], {"fill_gaps": URL}, "fill_gaps must be True or False, not a URL"),
    ],
)
def test_a_url_in_the_wrong_place_shows_no_password(arguments, keywords, message):
    with pytest.raises((TypeError, boxtrail.InputError), match=message) as raised:
        boxtrail.track(*arguments, **keywords)
    shown = "".join(traceback.format_exception(raised.value)) + str(raised.value.__context__)
    assert "hunter2" not in shown


def test_any_path_like_object_names_a_file():
    assert DetectorOptions(PurePath("best.pt")).model == Path("best.pt")
    assert OutputOptions(events=PurePath("events.csv")).events == Path("events.csv")
