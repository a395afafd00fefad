"""The options of `eval` and `bench` that may repeat."""

from typing import Annotated, Any

from typer import Option

from boxtrail import defaults
from boxtrail.cli import options

REPEATS = " May repeat, for one row each."


def _repeating(name: str, meaning: str, default: str | bool = False) -> Any:
    return Option(name, help=meaning + REPEATS, show_default=default)


Models = Annotated[list[str] | None, _repeating("--model", options.MODEL_HELP)]
Sizes = Annotated[list[str] | None, _repeating("--imgsz", options.IMGSZ_HELP)]
Engines = Annotated[list[str] | None, _repeating("--engine", options.ENGINE_HELP, "auto")]
Precisions = Annotated[list[str] | None, _repeating("--precision", options.PRECISION_HELP, "auto")]
Trackers = Annotated[list[str] | None, _repeating("--tracker", options.TRACKER_HELP, defaults.TRACKER)]
