"""`boxtrail bench`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Option

from boxtrail.cli import options, results
from boxtrail.errors import BoxtrailError, InputError
from boxtrail.runtime.options import COMPARABLE, DetectorOptions, TrackingOptions


@options.with_options(DetectorOptions, TrackingOptions, repeated=COMPARABLE)
def bench(
    source: Annotated[
        Path | None,
        Option(
            metavar="PATH", help="A video, a folder of images or a sequence.", show_default="a generated clip"
        ),
    ] = None,
    gt: Annotated[
        Path | None, Option(metavar="PATH", help="The source's ground truth, to add accuracy to each row.")
    ] = None,
    gt_first_frame: results.GtFirstFrame = None,
    sizes: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="YOLOv8 sizes, with commas.",
            show_default="n,s,m,l,x unless --model is given",
        ),
    ] = None,
    untrained: Annotated[
        bool,
        Option("--untrained", help="Build the YOLOv8 sizes with random weights: no download, no accuracy."),
    ] = False,
    target_fps: Annotated[
        float | None, Option(metavar="FPS", help="Name the best model and input size that hold this rate.")
    ] = None,
    repeats: Annotated[int, Option(metavar="N", min=1, help="Timed repeats of each row.")] = 3,
    seconds: Annotated[
        float, Option(metavar="SECONDS", help="The length of each repeat. The clip plays in a loop.")
    ] = 1.0,
    max_frames: Annotated[
        int | None, Option(metavar="N", min=1, help="Use only the start of the clip.")
    ] = None,
    out: results.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    *,
    given: options.Given,
) -> None:
    """Time models over input sizes, engines, precisions and trackers."""
    for option, value in (("--seconds", seconds), ("--target-fps", target_fps)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{option} must be above zero, not {value:g}")
    if gt_first_frame is not None and not gt:
        raise InputError("there is no --gt, so --gt-first-frame cannot be used")

    from boxtrail.eval.setups import combinations
    from boxtrail.eval.speed.bench import official_models, run_bench
    from boxtrail.eval.speed.hardware import describe_hardware
    from boxtrail.eval.speed.report import bench_report
    from boxtrail.eval.speed.timing import TimingBudget
    from boxtrail.formats.sequences import pair_sequences

    model, tracker = given.get("model", []), given.get("tracker", [])
    labels = [sequence.truth for sequence in pair_sequences(None, gt)]
    inputs = [Path(name) for name in (source, *labels, *model, *tracker) if name]
    destinations = results.Destinations(out, as_json=as_json, overwrite=overwrite, inputs=inputs)
    models = [*official_models(sizes or ([] if model else ["n,s,m,l,x"])), *model]
    setups = combinations(**given | {"model": models})
    budget, hardware = TimingBudget(repeats, seconds), describe_hardware()
    result = run_bench(
        setups, source, gt, max_frames, budget, untrained=untrained, gt_first_frame=gt_first_frame
    )
    destinations.deliver(bench_report(result, budget, hardware, target_fps))
    if result.failures:
        raise BoxtrailError(result.failures[0])
