"""`boxtrail demo`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from boxtrail.cli import console, options
from boxtrail.errors import InputError
from boxtrail.runtime.options import STANDARD_OUTPUT, OutputOptions, TrackingOptions
from boxtrail.words import plural

OUT_HELP = ".mp4, .txt (MOTChallenge), .csv or .jsonl. May repeat."


@options.with_options(TrackingOptions, only=["tracker"])
def demo(
    out: Annotated[list[Path] | None, Option(metavar="FILE", help=OUT_HELP, show_default="demo.mp4")] = None,
    seed: Annotated[
        int, Option(metavar="N", min=0, help="Which clip. The model was trained on none of them.")
    ] = 0,
    frames: Annotated[int, Option(metavar="N", help="The clip's length, at 12 frames a second.")] = 240,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    *,
    given: options.Given,
) -> None:
    """Track the shoes in a generated clip with the bundled model. It needs no network."""
    from boxtrail.runtime.sinks.naming import numbered
    from boxtrail.runtime.sinks.outputs import Outputs
    from boxtrail.training.demo import SOURCE, run_demo

    out = out or [next(name for name in numbered(Path("demo"), ".mp4") if overwrite or not name.exists())]
    if as_json and STANDARD_OUTPUT in out:
        raise InputError("--json and - both need standard output; give only one")
    outputs = Outputs(OutputOptions(out=list(out), overwrite=overwrite), {SOURCE: False})
    console.say("Tracking a generated clip. A first run also compiles the tracker, which takes a while.")
    result = run_demo(outputs, seed=seed, frames=frames, **given)
    if as_json:
        print(json.dumps({**result, "outputs": list(map(str, outputs.written))}))
    show = console.say if as_json or STANDARD_OUTPUT in out else print
    speed = "{fps:.0f} FPS ({engine}, {precision})".format(**result)
    show(f"{plural(result['frames'], 'frame')} at {speed}, writing included")
    show(f"{plural(result['tracks'], 'track')} of {plural(result['shoes'], 'shoe')}")
    show(
        "six-case IoU {six_case_iou:.1f}, HOTA {hota:.1f}, MOTA {mota:.1f}, IDF1 {idf1:.1f}".format(**result)
    )
    for path in outputs.written:
        console.say(f"wrote {path}")
