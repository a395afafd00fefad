"""Options that mean the same in every command."""

from typing import Annotated

from typer import Option

MODEL_HELP = "A .pt, .onnx or .engine file, or yolov8n to yolov8x."
ENGINE_HELP = "auto, openvino, onnxruntime, tensorrt or torch."
PRECISION_HELP = "auto, fp32, fp16, bf16, or int8, which on the CPU is calibrated on the source."
IMGSZ_HELP = "The long side of the detector's input, or WIDTHxHEIGHT. Default: 256, or a static model's own."
DEVICE_HELP = "cpu, cuda or cuda:N. auto is the CPU, unless the model or the engine needs a GPU."
TRACKER_HELP = "trail, botsort, bytetrack, or a YAML file."

Model = Annotated[str | None, Option("--model", help=MODEL_HELP, show_default="yolov8n")]
Engine = Annotated[str, Option("--engine", help=ENGINE_HELP)]
Device = Annotated[str, Option("--device", help=DEVICE_HELP)]
Precision = Annotated[str, Option("--precision", help=PRECISION_HELP)]
Imgsz = Annotated[str | None, Option("--imgsz", help=IMGSZ_HELP)]
Classes = Annotated[
    list[str] | None,
    Option("--classes", help="Names or numbers, with commas. vehicle=car+truck+bus merges labels."),
]
Conf = Annotated[float, Option("--conf", help="The detector's floor. The trackers need the weak boxes.")]
MinScore = Annotated[float, Option("--min-score", help="Report only tracks with at least this score.")]
Nms = Annotated[str, Option("--nms", help="class-aware, class-agnostic or soft.")]
NmsIou = Annotated[float, Option("--nms-iou", help="The overlap above which NMS suppresses a box.")]
MaxDetections = Annotated[int, Option("--max-detections", help="The most boxes to keep in a frame.")]
Tracker = Annotated[str, Option("--tracker", help=TRACKER_HELP)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output, and nothing else.")]
DetectEvery = Annotated[
    int, Option("--detect-every", help="Detect in one frame of this many, and carry the tracks.")
]
Crop = Annotated[
    str | None, Option("--crop", help="Detect only in X,Y,WIDTH,HEIGHT, in the source's pixels.")
]
