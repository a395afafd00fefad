"""Times an AVI's frames by its index. FFmpeg only counts them, so those in a hole would leave no trace."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np

_CHUNK_HEADER = 8
_ENTRY = np.dtype([("chunk", "S4"), ("flags", "<u4"), ("offset", "<u4"), ("size", "<u4")])
_LONGEST_INDEX = 1 << 24  # bytes, or a million chunks
_LONGEST_HEADER = 1 << 20
_UNREADABLE = "a stretch of it cannot be read"


def timed_by_index(
    packets: Iterator[av.Packet],
    stream: av.VideoStream,
    path: Path,
    missing_bytes: int,
    note_hole: Callable[[str], None],
) -> Iterator[av.Packet]:
    """`missing_bytes` is how much shorter the file is than its header says."""
    if missing_bytes > 0 and (index := _index_at_tail(path, stream)):
        return _timed_across_cuts(packets, stream, *index, missing_bytes, note_hole)
    return _timed_by_position(packets, stream, note_hole)


def _timed_by_position(
    packets: Iterator[av.Packet], stream: av.VideoStream, note_hole: Callable[[str], None]
) -> Iterator[av.Packet]:
    entries, place, has_matched = stream.index_entries, 0, False
    for packet in packets:
        if packet.stream_index == stream.index and packet.pos is not None:
            has_skipped = False
            while place < len(entries) and entries[place].pos + _CHUNK_HEADER < packet.pos:
                has_skipped |= entries[place].size > 0
                place += 1
            if has_skipped and has_matched:  # some writers' indexes never match
                note_hole(_UNREADABLE)
            if place < len(entries) and entries[place].pos <= packet.pos:
                packet.dts, has_matched = entries[place].timestamp, True
                place += 1
        yield packet


def _timed_across_cuts(
    packets: Iterator[av.Packet],
    stream: av.VideoStream,
    positions: np.ndarray,
    sizes: np.ndarray,
    missing_bytes: int,
    note_hole: Callable[[str], None],
) -> Iterator[av.Packet]:
    """A packet lies before its place in the index by the bytes that were cut ahead of it."""
    place = shift = 0
    for packet in packets:
        if packet.stream_index == stream.index and packet.pos is not None:
            end = np.searchsorted(positions, packet.pos + missing_bytes, "right")
            alike = place + np.flatnonzero(sizes[place:end] == packet.size)
            alike = alike[positions[alike] >= packet.pos]
            if len(alike):
                # Sizes can match by chance. The likeliest shift is the last packet's, and then the whole.
                shifts = positions[alike] - packet.pos
                found = int(alike[np.argmax(2 * (shifts == shift) + (shifts == missing_bytes))])
                if sizes[place:found].any():
                    note_hole(_UNREADABLE)
                packet.dts, place, shift = found, found + 1, positions[found] - packet.pos
            elif place:  # the index has matched before, so this is only the remains of a frame
                note_hole(_UNREADABLE)
                continue
        yield packet


def _index_at_tail(path: Path, stream: av.VideoStream) -> tuple[np.ndarray, np.ndarray] | None:
    """Each frame's position and size before the cut. FFmpeg looks for the index only where it was then."""
    with path.open("rb") as file:
        frames_start = file.read(_LONGEST_HEADER).find(b"movi")
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_INDEX))
        tail = file.read()
    if frames_start < 0 or (start := tail.rfind(b"idx1")) < 0:
        return None
    body = tail[start + _CHUNK_HEADER :]
    count = int.from_bytes(tail[start + 4 : start + _CHUNK_HEADER], "little") // _ENTRY.itemsize
    if count * _ENTRY.itemsize > len(body):
        return None
    entries = np.frombuffer(body, _ENTRY, count)
    own = entries[np.isin(entries["chunk"], [b"%02ddc" % stream.id, b"%02ddb" % stream.id])]
    if not len(own):
        return None
    # Most writers count from the list of frames, and some from the start of the file.
    origin = frames_start if entries["offset"][0] < frames_start else 0
    return own["offset"].astype(np.int64) + origin + _CHUNK_HEADER, own["size"]
