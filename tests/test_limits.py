"""Input at a limit is taken, and input past it is refused before it is decoded or parsed."""

import os
import struct
import zlib
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import toys

import boxtrail
from boxtrail import InputError, limits
from boxtrail.formats.datasets import read_dataset
from boxtrail.runtime.sources import open_source
from boxtrail.runtime.sources.files import video


def bare_png(width, height):
    """It declares a size and has no pixels, so decoding it would give another error."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT") + chunk(b"IEND")


def grid(count):
    rows, columns = np.divmod(np.arange(count), 100)
    return np.column_stack([20 * columns, 20 * rows, 20 * columns + 10, 20 * rows + 10, np.full(count, 0.9)])


@pytest.mark.parametrize(
    ("source", "side"), [("frames", 12_000), ("frames/1.png", 12_000), ("frames", 60_000)]
)
def test_an_image_that_is_too_large_is_refused_in_one_line(cli, tmp_path, toy_model, source, side):
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames" / "1.png").write_bytes(bare_png(side, side))
    result = cli("track", source, "--model", toy_model)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and "1.png" in line and "limit for a frame" in line


def test_a_dataset_image_that_is_too_large_is_refused(tmp_path):
    (tmp_path / "a.png").write_bytes(bare_png(60_000, 60_000))
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.2 0.2")
    with pytest.raises(InputError, match="limit for a frame"):
        read_dataset(tmp_path)


def test_a_video_that_is_too_large_is_refused(tmp_path):
    (tmp_path / "wide.y4m").write_bytes(b"YUV4MPEG2 W16000 H9000 F25:1 Ip A1:1 Cmono\nFRAME\n")
    with pytest.raises(InputError, match=r"16000x9000.*limit for a frame"):
        open_source(tmp_path / "wide.y4m")


def test_frames_that_outgrow_the_limit_later_are_not_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAME_PIXELS", 200 * 200)
    path = tmp_path / "growing.mkv"
    with av.open(path, "w") as container:
        stream = container.add_stream("mjpeg", 25, width=128, height=128, pix_fmt="yuvj420p")
        for index, side in enumerate([128, 512, 128]):
            packet = av.Packet(cv2.imencode(".jpg", np.zeros((side, side, 3), np.uint8))[1].tobytes())
            packet.stream, packet.pts, packet.dts = stream, 40 * index, 40 * index
            container.mux(packet)
    source = open_source(path)
    assert [frame.picture.shape for frame in source.frames()] == [(128, 128)] * 2
    assert "cannot be decoded" in source.damage
    source.close()


def test_an_array_may_be_16k_and_no_larger(toy_model):
    detector = boxtrail.Detector(toy_model)
    assert len(detector(np.zeros((8640, 15360, 3), np.uint8))) == 0
    with pytest.raises(InputError, match="limit for a frame"):
        detector(np.zeros((9000, 16000, 3), np.uint8))


def test_too_many_detections_leave_the_tracks_as_they_were():
    tracker, most = boxtrail.Tracker(), limits.MAX_BOXES_IN_FRAME
    first = tracker.update(grid(most))
    with pytest.raises(InputError, match="5,001 detections"):
        tracker.update(grid(most + 1))
    assert len(first) == most and tracker.update(grid(most)).ids.tolist() == first.ids.tolist()


@pytest.mark.parametrize(
    "command", ["track {video} --detections boxes.txt", "eval --gt boxes.txt --tracks boxes.txt"]
)
def test_a_crowded_frame_in_a_file_is_refused_before_any_work(cli, tmp_path, toy_video, command):
    rows = (f"50,{row + 1},{row},0,10,10,1\n" for row in range(limits.MAX_BOXES_IN_FRAME + 1))
    (tmp_path / "boxes.txt").write_text("".join(rows))
    result = cli(*(word.format(video=toy_video) for word in command.split()))
    assert result.returncode == 2 and "frame 50 has more than 5,000 boxes" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["boxes.txt"]


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("a.txt", limits.MAX_LABEL_FILE_BYTES),
        ("a.xml", limits.MAX_LABEL_FILE_BYTES),
        ("data.yaml", limits.MAX_LABEL_FILE_BYTES),
        ("instances.json", limits.MAX_DATASET_FILE_BYTES),
        ("export.json", limits.MAX_DATASET_FILE_BYTES),
    ],
)
def test_a_label_file_that_is_too_large_is_refused(tmp_path, name, limit):
    cv2.imwrite(tmp_path / "a.png", toys.scene())
    (tmp_path / name).touch()
    os.truncate(tmp_path / name, limit + 1)
    with pytest.raises(InputError, match=f"{name} is larger than"):
        read_dataset(tmp_path)


def test_a_label_file_at_the_limit_is_read(tmp_path):
    cv2.imwrite(tmp_path / "a.png", toys.scene())
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.2 0.2\n#".ljust(limits.MAX_LABEL_FILE_BYTES))
    assert len(read_dataset(tmp_path).images[0].xyxy) == 1


def test_the_manual_states_the_limits():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text()
    assert f"{limits.MAX_FRAME_PIXELS:,} pixels" in page and f"{limits.MAX_BOXES_IN_FRAME:,} boxes" in page
    assert f"{limits.MAX_BOX_FILE_BYTES >> 30} GiB" in page
    assert f"{limits.MAX_DATASET_FILE_BYTES >> 30} GiB" in page
    assert f"{limits.MAX_LABEL_FILE_BYTES >> 20} MiB" in page
