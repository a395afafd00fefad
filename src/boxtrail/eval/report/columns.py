"""The columns that several reports have, and a short label for each row in plots and headings."""

from collections.abc import Sequence

from boxtrail.eval.report.content import Column, Row, Table

# What was scored or timed. A table leaves out the columns that none of its rows has.
DESCRIPTION = (
    Column("tracks", "tracks", is_path=True),
    Column("model", "model", is_path=True),
    Column("weights", "weights"),
    Column("input", "input"),
    Column("engine", "engine"),
    Column("device", "device", usual="cpu"),
    Column("precision", "precision"),
    Column("tracker", "tracker", is_path=True),
    Column("focus", "focus"),
)
TRACKING_SCORES = (
    Column("six_case_iou", "six-case IoU"),
    Column("six_case_iou_without_case_1", "without case 1"),
    Column("hota", "HOTA"),
    Column("deta", "DetA"),
    Column("assa", "AssA"),
    Column("loca", "LocA"),
    Column("mota", "MOTA"),
    Column("motp", "MOTP"),
    Column("idf1", "IDF1"),
    Column("id_switches", "IDSW"),
    Column("fragmentations", "Frag"),
)
MAP_SCORES = (Column("map50", "mAP50", digits=3), Column("map50_95", "mAP50-95", digits=3))


def columns_named(*keys: str) -> list[Column]:
    known = {column.key: column for column in (*DESCRIPTION, *TRACKING_SCORES)}
    return [known[key] for key in keys]


def input_text(*shapes: Sequence[int]) -> str:
    """`256x160` from (160, 256): the width comes first, as in --imgsz. Several shapes are joined by +."""
    return "+".join(f"{width}x{height}" for height, width in shapes)


def distinguishing_labels(rows: Sequence[Row]) -> list[str]:
    """A label for each row, made of the columns in which the rows differ, such as `yolov8s 416x256`."""
    texts = list(zip(*Table(DESCRIPTION, rows).texts(), strict=True))
    differing = [column for column in texts if len(set(column)) > 1] or texts[:1]
    return [" ".join(words) for words in zip(*differing, strict=True)]
