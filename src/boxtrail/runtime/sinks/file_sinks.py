"""Which sink writes each kind of output file."""

from collections.abc import Callable
from functools import partial

from boxtrail.formats.writers import TEXT_FORMATS
from boxtrail.runtime.pipeline.result import Sink
from boxtrail.runtime.sinks.base import Destination
from boxtrail.runtime.sinks.counts import RecordSink
from boxtrail.runtime.sinks.paths import PathSink
from boxtrail.runtime.sinks.records import RECORD_SUFFIXES
from boxtrail.runtime.sinks.text import TextSink
from boxtrail.runtime.sinks.video import VideoSink

# By the field of `OutputOptions` that names the file, and then by the file's suffix.
FILE_SINKS: dict[str, dict[str, Callable[[Destination], Sink]]] = {
    "out": {**dict.fromkeys(TEXT_FORMATS, TextSink), ".mp4": VideoSink, ".png": PathSink},
    "save_detections": dict.fromkeys(TEXT_FORMATS, partial(TextSink, of_detections=True)),
    "events": dict.fromkeys(RECORD_SUFFIXES, partial(RecordSink, of_events=True)),
    "objects": dict.fromkeys(RECORD_SUFFIXES, partial(RecordSink, of_events=False)),
}
