"""`boxtrail export`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxtrail import defaults
from boxtrail.cli import console, options
from boxtrail.errors import InputError


def export(
    model: Annotated[str, Argument(help="A .pt file, or yolov8n to yolov8x.")],
    out: Annotated[Path | None, Option(help="The file to write.", show_default="MODEL.onnx")] = None,
    file_format: Annotated[str, Option("--format", help="onnx.")] = "onnx",
    precision: Annotated[str, Option(help="fp32 or fp16.")] = "fp32",
    imgsz: Annotated[str, Option(help="The input's side, or WIDTHxHEIGHT.")] = str(defaults.IMGSZ),
    dynamic: Annotated[bool, Option("--dynamic", help="Accept any input size and batch.")] = False,
    source: Annotated[
        str | None, Option(help="A video or images to check the export on.", show_default="two sample photos")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Export weights to ONNX, and check the result against them."""
    from boxtrail.runtime.exporting import export_checked, sample_frames
    from boxtrail.runtime.model_file import inspect_model

    if file_format.lower() != "onnx":
        raise InputError(f"there is no format {file_format!r}; use --format onnx")
    precision = "fp32" if precision == "auto" else precision
    out = out or Path(f"{Path(model).stem}{'-fp16' if precision == 'fp16' else ''}.onnx")
    frames = None if source is None else sample_frames(source)
    agreement = export_checked(
        model, out, precision=precision, imgsz=imgsz, dynamic=dynamic, frames=frames, overwrite=overwrite
    )
    written = inspect_model(out)
    size = "{1}x{0}".format(*written.shape) if written.shape else "any size"
    console.say(
        f"Wrote {out}: {precision}, {size}, {len(written.names)} classes, {out.stat().st_size / 1e6:.1f} MB"
    )
    if agreement.verdict == "agrees":
        console.say(f"It agrees with {model} on {agreement.frames} frames: {agreement}.")
    else:
        console.say(
            f"warning: the export is unverified: neither it nor {model} found anything in {agreement.frames} "
            "frames. To check it, pass --source with a video or images of what the model detects."
        )
    if as_json:
        facts = {"out": str(out), "precision": precision, "input_shape": written.shape}
        print(json.dumps(facts | {"classes": list(written.names.values())} | asdict(agreement)))
