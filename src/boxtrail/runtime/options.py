"""Every option of a run: its type, its range, its default and its meaning.

Python's arguments, the command line's flags and their help are all made from these fields. --help
imports this module, so it imports nothing heavy until a value is needed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from boxtrail import defaults
from boxtrail.files import from_home
from boxtrail.limits import MAX_BOXES_IN_FRAME
from boxtrail.names import ClassChoice
from boxtrail.times import parse_seconds
from boxtrail.validation import Form, options_class

if TYPE_CHECKING:
    from boxtrail.counting.regions import CountingRules, Regions
    from boxtrail.trackers.settings import Settings
else:
    Regions = Settings = Any

STANDARD_OUTPUT = Path("-")
# `eval` and `bench` take several of each.
COMPARABLE = ("model", "imgsz", "engine", "precision", "tracker", "focus")
_SPARSEST = 30  # a file's skipped frames are held in memory until the next detected one
_SHORTEST_SEGMENT = 0.1  # seconds
_EXAMPLES = "such as 90, 1.5m or 1:30"

_Value = TypeVar("_Value")
# It has a parser of its own, which takes many forms. An iterator is kept, since each source reads it.
_Parsed = Annotated[
    _Value, PlainValidator(lambda value: list(value) if isinstance(value, Iterator) else value)
]
_Finite = Annotated[float, Field(allow_inf_nan=False)]
_Fraction = Annotated[_Finite, Field(ge=0, le=1), Form("0..1", "from 0 to 1")]
_Time = Annotated[
    _Finite, BeforeValidator(parse_seconds), Field(ge=0), Form("TIME", f"a time of zero or more, {_EXAMPLES}")
]
_File = Annotated[
    Path | None, AfterValidator(lambda path: path and from_home(path)), Form("FILE", "a file's name")
]


@options_class
class DetectorOptions:
    """Detector"""

    model: Annotated[str | Path | None, Form("MODEL", "a model's name or path")] = None
    """A .pt, .onnx or .engine file, or yolov8n to yolov8x. Default: yolov8n."""
    _: KW_ONLY
    classes: Annotated[_Parsed[ClassChoice], Form("NAMES", repeats=True)] = None
    """The classes to keep: names or numbers, with commas. vehicle=car+truck+bus merges three into one."""
    imgsz: Annotated[_Parsed[int | str | None], Form("SIZE")] = None
    """The long side of the detector's input, or WIDTHxHEIGHT. Default: 256, or a static model's own."""
    engine: Annotated[str, Form("NAME")] = "auto"
    """auto, openvino, onnxruntime, tensorrt or torch."""
    device: Annotated[str | int, Form("NAME", "auto, cpu, cuda or cuda:N")] = "auto"
    """cpu, cuda or cuda:N. auto is the CPU, unless the model or the engine needs a GPU."""
    precision: Annotated[str, Form("NAME")] = "auto"
    """auto, fp32, fp16, bf16, or int8, which on the CPU is calibrated on the source."""
    conf: _Fraction = defaults.CONF
    """The lowest score that the detector reports. Keep it low: the trackers use weak boxes."""
    nms: Annotated[Literal["class-aware", "class-agnostic", "soft"], Form("METHOD")] = "class-aware"
    """How overlapping boxes are removed: class-aware, class-agnostic or soft."""
    nms_iou: _Fraction = defaults.NMS_IOU
    """The overlap above which the weaker of two boxes is removed."""
    max_detections: Annotated[
        int, Field(ge=1, le=MAX_BOXES_IN_FRAME), Form("N", f"a whole number from 1 to {MAX_BOXES_IN_FRAME:,}")
    ] = defaults.MAX_DETECTIONS
    """The most boxes to keep in a frame."""

    @property
    def model_name(self) -> str | Path:
        """A replay tells a model that was given from none, so the field has no default."""
        return self.model or defaults.MODEL


@options_class
class TrackingOptions:
    """Tracking"""

    _: KW_ONLY
    tracker: Annotated[_Parsed[str | Path | Settings], Form("NAME")] = defaults.TRACKER
    """trail, botsort, bytetrack, or a YAML file."""
    focus: Annotated[Literal["auto", "off"], Form("MODE")] = "auto"
    """auto looks closely where and when something moves. off detects in the whole of every frame."""
    keep_lost: Annotated[_Time | None, Form("TIME", f"a time of zero or more, {_EXAMPLES}")] = None
    """How long a lost track waits. Default: 2 s, and with trail up to 5 s, or 10 s if it stood still."""
    min_score: _Fraction = 0.0
    """Report a track only in frames where it has at least this score."""
    fill_gaps: bool = False
    """Interpolate tracks across gaps of up to 1 s. In files, --focus auto does so anyway."""
    detect_every: Annotated[
        int | None, Field(ge=1, le=_SPARSEST), Form("N", f"a whole number from 1 to {_SPARSEST}")
    ] = None
    """Detect in one frame of this many, and carry the tracks through the others. It turns --focus off."""
    crop: Annotated[_Parsed[str | Sequence[float] | None], Form("X,Y,W,H")] = None
    """Detect only in this rectangle, in the source's pixels."""
    frame_rate: Annotated[_Finite | None, Field(gt=0), Form("FPS", "above zero")] = None
    """Time a file's frames by this rate, or ask a webcam for it. Default: the source's own, or else 30."""

    @property
    def is_focused(self) -> bool:
        """Whether a model looks only where and when it is needed. A replay does as its recording did."""
        return self.focus == "auto" and self.detect_every is None

    @cached_property
    def tracker_settings(self) -> "Settings":
        from boxtrail.trackers.settings import load_settings

        return load_settings(self.tracker).keeping_lost(self.keep_lost)


@options_class
class CountingOptions:
    """Counting"""

    _: KW_ONLY
    lines: Annotated[_Parsed[Regions], Form("LINE", repeats=True, flag="--line")] = ()
    """Count crossings of NAME=X1,Y1,X2,Y2. The name is optional."""
    zones: Annotated[_Parsed[Regions], Form("POLYGON", repeats=True, flag="--zone")] = ()
    """Count entries, exits, occupancy and time inside NAME=X1,Y1,X2,Y2,X3,Y3..."""
    ignore: Annotated[_Parsed[Regions], Form("POLYGON", repeats=True)] = ()
    """Drop the boxes whose anchor is inside X1,Y1,X2,Y2,X3,Y3..."""
    anchor: Annotated[str, Form("POINT")] = defaults.ANCHOR
    """The point of a box that is counted: bottom, center, top, left or right."""
    margin: Annotated[float, Form("SHARE", "a number of zero or more")] = defaults.MARGIN
    """How far past a line a crossing must go, as a share of the box's shorter side."""
    min_duration: _Time = 0.0
    """Drop tracks that are shorter than this, in seconds or as 500ms or 1:30."""

    @cached_property
    def counting_rules(self) -> "CountingRules":
        from boxtrail.counting.regions import CountingRules

        return CountingRules.read(
            self.lines, self.zones, self.ignore, self.anchor, self.margin, self.min_duration
        )


@options_class
class InputOptions:
    """Input"""

    _: KW_ONLY
    start: _Time = 0.0
    """Where in a file to begin, in seconds or as 1.5m or 1:30."""
    duration: Annotated[_Time | None, Field(gt=0), Form("TIME", f"a time above zero, {_EXAMPLES}")] = None
    """How much to track, in seconds or as 1.5m or 1:30."""
    max_frames: Annotated[int | None, Field(ge=1), Form("N", "a whole number of at least 1")] = None
    """Stop after this many frames of each source."""
    join: bool = False
    """Track a recorder's consecutive files as one video."""
    realtime: bool = False
    """Play files at their own speed, as if they were cameras."""
    webcam_size: Annotated[str | None, Form("SIZE", "WIDTHxHEIGHT, such as 1280x720")] = None
    """The WIDTHxHEIGHT to ask a webcam for."""
    detections: _File = None
    """Replay the detections that are recorded in this file, and run no detector."""


@options_class
class SourceOptions(InputOptions, CountingOptions, TrackingOptions, DetectorOptions):
    """How one source is read, detected, tracked and counted."""


@options_class
class _Sources:
    source: Any = field(repr=False)  # a URL may hold a password
    """A video, a folder of images, a camera's URL or number, or BGR arrays; or a list or dict of sources."""


@options_class
class RunOptions(SourceOptions, _Sources):
    """The sources of a run, with the options that they all have."""


@options_class
class OutputOptions:
    """Outputs"""

    _: KW_ONLY
    out: Annotated[list[_File] | tuple[()], Form("FILE", "a file's name", repeats=True)] = ()
    """Tracks as .csv, .jsonl or MOTChallenge .txt, a video as .mp4, or all paths as .png.
    - is JSON Lines on standard output. {source} stands for a source's name."""
    events: _File = None
    """One row for each crossing: .csv, .jsonl or -."""
    objects: _File = None
    """One row for each track: .csv, .jsonl or -."""
    save_detections: _File = None
    """Record the detector's output, for a replay: .csv, .jsonl or .txt."""
    segment: Annotated[
        _Time | None,
        Field(ge=_SHORTEST_SEGMENT),
        Form("TIME", f"at least {_SHORTEST_SEGMENT} s, {_EXAMPLES}"),
    ] = None
    """Start new files this often, such as 10m or 1h."""
    overwrite: bool = False
    """Replace outputs that exist."""

    @property
    def files(self) -> list[tuple[str, Path]]:
        """Each file that is named, with the option that names it."""
        named = ((name, value if isinstance(value, list) else [value]) for name, value in vars(self).items())
        return [(name, path) for name, values in named for path in values if isinstance(path, Path)]
