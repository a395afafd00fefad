"""Reads a video stream's packets, and finds the damage that FFmpeg's demuxers do not report."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from boxtrail.runtime.sources.files.avi_index import timed_by_index

_ERRORS_IN_A_ROW = 100  # after which the rest of the file is given up
_PACKET_OVERHEAD = 1024  # bytes between two packets; a whole file has a few dozen
_BLOCK_OVERHEAD = 64  # the same, in a Matroska file that is known to lack bytes
_DURATION_SLACK = 1.0  # seconds; a last frame's duration is often not stored
_PACKETS_AT_A_JOIN = 8
_TS_PACKET_SIZES = (188, 192, 204)
_TS_SYNC = 0x47
_MOST_TS_BYTES_CHECKED = 1 << 24
_EBML_SEGMENT = bytes.fromhex("18538067")


def read_packets(
    path: Path, container: InputContainer, stream: av.VideoStream, note_damage: Callable[[str], None]
) -> Iterator[av.Packet]:
    """Damage is noted just before the first packet that follows it."""
    packets = _demux(container, note_damage)
    if container.format.name == "avi":
        packets = timed_by_index(packets, stream, path, _missing_bytes(path, container, stream), note_damage)
    if container.format.name == "mpegts":
        packets = _with_joins_forgiven(packets, stream)
        if path.is_file():
            packets = _with_holes_marked(packets, stream, path)
    is_matroska = "matroska" in container.format.name
    is_packed = is_matroska or container.format.name == "flv"  # each packet follows the last closely
    last_packets: dict[int, av.Packet] = {}  # by stream, the one shown last
    block = position = None  # where the last block starts and ends; laced packets share a block
    # Past a cut, FFmpeg may find its way again inside the block before it, or just after that block.
    is_short = is_matroska and _missing_bytes(path, container, stream) > 0
    least_gap, most_gap = (0, _BLOCK_OVERHEAD) if is_short else (-math.inf, _PACKET_OVERHEAD)
    is_after_hole = False
    for packet in packets:
        if is_packed and packet.pos is not None:
            if position is None or packet.pos != block:
                is_after_hole |= position is not None and not least_gap <= packet.pos - position <= most_gap
                block = position = packet.pos
            position += packet.size + _alpha_bytes(packet)
        last = last_packets.get(packet.stream_index)
        if packet.pts is not None and (last is None or packet.pts > (last.pts or 0)):
            last_packets[packet.stream_index] = packet
        if packet.stream_index != stream.index:
            continue
        if packet.is_corrupt:
            note_damage("part of its data is missing")
        elif is_after_hole and last and _skips_time(last, packet):
            note_damage("a stretch of it cannot be read")
        is_after_hole = False
        yield packet
    if _missing_bytes(path, container, stream) > 0:
        note_damage("it is cut off")
    elif is_matroska and container.duration and last_packets:
        end = max(float(_end(last) * last.time_base) for last in last_packets.values())
        if end < container.duration / av.time_base - _DURATION_SLACK and _has_unread_tail(path, position):
            note_damage("it ends early")


def _demux(container: InputContainer, note_damage: Callable[[str], None]) -> Iterator[av.Packet]:
    errors = 0
    while errors < _ERRORS_IN_A_ROW:
        try:
            for packet in container.demux():
                if packet.size:  # an empty one would end the decoder
                    errors = 0
                    yield packet
            return
        except av.FFmpegError as error:
            errors += 1
            note_damage(f"part of it cannot be read ({error.strerror})")


def _with_joins_forgiven(packets: Iterator[av.Packet], stream: av.VideoStream) -> Iterator[av.Packet]:
    """Where two recordings were joined, the continuity counter starts again along with the clock."""
    held: deque[av.Packet] = deque()
    last_dts = None
    for packet in packets:
        held.append(packet)
        if packet.stream_index == stream.index and packet.dts is not None:
            if last_dts is not None and packet.dts < last_dts:
                for near in held:
                    near.is_corrupt = False
            last_dts = packet.dts
        if len(held) > _PACKETS_AT_A_JOIN:
            yield held.popleft()
    yield from held


def _with_holes_marked(
    packets: Iterator[av.Packet], stream: av.VideoStream, path: Path
) -> Iterator[av.Packet]:
    """The continuity counter has four bits, so FFmpeg misses one hole in sixteen."""
    due, start = None, 0
    for packet in packets:
        if packet.stream_index == stream.index and packet.dts is not None and packet.pos is not None:
            if due is not None and packet.dts > due and packet.pos > start:
                packet.is_corrupt |= not _keeps_sync(path, start, packet.pos)
            due, start = packet.dts + 1.5 * (packet.duration or 0), packet.pos
        yield packet


def _keeps_sync(path: Path, start: int, end: int) -> bool:
    """A varying frame rate skips time too, but leaves a sync byte in every transport packet."""
    data = np.fromfile(path, np.uint8, min(end - start, _MOST_TS_BYTES_CHECKED), offset=start)
    return any(
        (data[: len(data) // size * size].reshape(-1, size) == _TS_SYNC).all(axis=0).any()
        for size in _TS_PACKET_SIZES
    )


def _alpha_bytes(packet: av.Packet) -> int:
    """WebM stores transparency beside the packet."""
    return packet.get_sidedata("matroska_block_additional").data_size


def _end(packet: av.Packet) -> int:
    return (packet.pts or 0) + (packet.duration or 0)


def _skips_time(last: av.Packet, packet: av.Packet) -> bool:
    return (packet.pts or 0) - _end(last) > (last.duration or 0) / 2


def _has_unread_tail(path: Path, position: int | None) -> bool:
    return path.is_file() and path.stat().st_size - (position or 0) > _PACKET_OVERHEAD


def _missing_bytes(path: Path, container: InputContainer, stream: av.VideoStream) -> int:
    return _declared_bytes(path, container, stream) - path.stat().st_size if path.is_file() else 0


def _declared_bytes(path: Path, container: InputContainer, stream: av.VideoStream) -> int:
    """The least size of a whole file by its own header or index, or 0 where it does not say."""
    if "mp4" in container.format.name and len(stream.index_entries):
        last = stream.index_entries[len(stream.index_entries) - 1]
        return last.pos + last.size
    if container.format.name == "mpegts":
        return min(-(-path.stat().st_size // unit) * unit for unit in _TS_PACKET_SIZES)
    with path.open("rb") as file:
        head = file.read(256)
    if container.format.name == "avi":
        size = int.from_bytes(head[4:8], "little")
        return 0 if size == 0xFFFFFFFF else size + 8
    if "matroska" in container.format.name and (start := head.find(_EBML_SEGMENT)) >= 0:
        # An EBML size: leading zeros give its length, and all ones mean "unknown".
        field = head[start + len(_EBML_SEGMENT) :]
        length = 9 - field[0].bit_length()
        unknown = (1 << 7 * length) - 1
        size = int.from_bytes(field[:length]) & unknown
        return 0 if size == unknown else start + len(_EBML_SEGMENT) + length + size
    return 0
