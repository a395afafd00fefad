"""The commands. Each one's module imports the heavy parts only when it runs."""

import atexit
import gc
import logging
import warnings
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption

from boxtrail.cli import bench, console, count, dataset, demo, doctor, eval, export, study, track, train
from boxtrail.errors import BoxtrailError

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def _hide_python_types(command: Any, ctx: Any) -> None:
    """Typer's help shows `<bool>` after a switch, `<path>` after an argument and ranges as `[x>=1]`."""
    for option in command.get_params(ctx):
        option._get_constraint_help = list
        if not isinstance(option, TyperOption):
            option.display_type_rich = lambda ctx: None
        elif option.is_flag:
            option.metavar = ""


class _Commands(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_python_types(self, ctx)
        super().format_help(ctx, formatter)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if command := super().get_command(ctx, cmd_name):
            _hide_python_types(command, ctx)
        return command

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "message"):  # Typer prints its own errors, and they repeat the arguments
                error.message = console.without_secrets(str(error.message))
            raise


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("demo")(demo.demo)
app.command("track")(track.track)
app.command("count")(count.count)
app.command("eval")(eval.evaluate)
app.command("bench")(bench.bench)
app.command("dataset")(dataset.dataset)
app.command("train")(train.train)
app.command("study")(study.study)
app.command("export")(export.export)
app.command("doctor")(doctor.doctor)


@app.callback()
def _describe() -> None:
    """Track objects in video with a YOLOv8 model."""


def run() -> int | str | None:
    """Returns the exit code."""
    BoxtrailError.shows_flags = True
    logger = logging.getLogger("boxtrail")
    logger.addHandler(console.LogHandler())
    logger.setLevel(logging.INFO)
    # The libraries' imports make a million objects that never die. Searching them is a fifth of a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # Pillow's; we have our own limit
    exit_code: int | str | None = 0
    try:
        app(prog_name="boxtrail")
    except (BoxtrailError, OSError) as error:
        console.say(f"error: {error}")
        exit_code = getattr(error, "exit_code", BoxtrailError.exit_code)
    except SystemExit as stop:  # Typer always ends so, and with 130 after Ctrl-C
        exit_code = stop.code
    return exit_code or int(console.has_failed())
