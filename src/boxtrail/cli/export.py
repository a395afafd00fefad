"""`boxtrail export`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxtrail import defaults
from boxtrail.cli import console, options
from boxtrail.words import plural


def export(
    model: Annotated[str, Argument(help="A .pt file, or yolov8n to yolov8x. For tensorrt, also .onnx.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The file to write.", show_default="MODEL.onnx or MODEL.engine"),
    ] = None,
    file_format: Annotated[str, Option("--format", metavar="NAME", help="onnx or tensorrt.")] = "onnx",
    precision: Annotated[
        str, Option(metavar="NAME", help="fp32, fp16 or int8. auto is fp32, or fp16 for tensorrt.")
    ] = "auto",
    device: Annotated[
        str, Option(metavar="NAME", help="The GPU that a tensorrt plan is for: cuda or cuda:N.")
    ] = "auto",
    imgsz: Annotated[
        str | None,
        Option(metavar="SIZE", help="The input's side, or WIDTHxHEIGHT.", show_default=str(defaults.IMGSZ)),
    ] = None,
    dynamic: Annotated[bool, Option("--dynamic", help="Accept any input size and batch.")] = False,
    source: Annotated[
        str | None,
        Option(
            metavar="PATH",
            help="A video or images to check the export on, and to calibrate int8 on.",
            show_default="two sample photos",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Export weights to ONNX or TensorRT, and check the result against them."""
    from boxtrail.runtime.checks.exporting import SUFFIXES, export_checked
    from boxtrail.runtime.engines import choose_gpu
    from boxtrail.runtime.models.inspection import inspect_model

    # Ultralytics calls a plan "engine".
    file_format = "tensorrt" if file_format.lower() == "engine" else file_format.lower()
    if precision == "auto":
        precision = "fp16" if file_format == "tensorrt" else "fp32"
    ending = ("" if precision == "fp32" else f"-{precision}") + SUFFIXES.get(file_format, "")
    out = out or Path(Path(model).stem + ending)
    agreement = export_checked(
        model,
        out,
        file_format=file_format,
        device=device,
        precision=precision,
        imgsz=imgsz,
        dynamic=dynamic,
        source=source,
        overwrite=overwrite,
    )
    written = inspect_model(out, choose_gpu(out, "auto", device) if file_format == "tensorrt" else None)
    size = "{1}x{0}".format(*written.shape) if written.shape else "any size"
    classes, frames = plural(len(written.names), "class"), plural(agreement.frames, "frame")
    console.say(f"Wrote {out}: {precision}, {size}, {classes}, {out.stat().st_size / 1e6:.1f} MB")
    if agreement.verdict == "agrees":
        console.say(f"It agrees with {model} on {frames}: {agreement}.")
    else:
        console.say(
            f"warning: the export is unverified: neither it nor {model} found anything in {frames}. "
            "To check it, pass --source with a video or images of what the model detects."
        )
    if as_json:
        facts: dict[str, object] = {"out": str(out), "precision": precision, "input_shape": written.shape}
        facts |= {"classes": list(written.names.values())} | asdict(agreement)
        facts |= {name: round(getattr(agreement, name), 6) for name in ("score_difference", "box_shift")}
        print(json.dumps(facts))
