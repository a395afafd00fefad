"""What each row of a report is: its first columns, and a short label for plots and headings."""

from collections.abc import Sequence

from boxtrail.eval.report.content import Column, Row, Table

# A report shows those that its rows have.
DESCRIPTION = (
    Column("tracks", "tracks", is_path=True),
    Column("model", "model", is_path=True),
    Column("weights", "weights"),
    Column("input", "input"),
    Column("engine", "engine"),
    Column("device", "device", usual="cpu"),
    Column("precision", "precision"),
    Column("tracker", "tracker", is_path=True),
)


def input_text(*shapes: Sequence[int]) -> str:
    """From heights and widths. The width comes first, as --imgsz takes it."""
    return "+".join(f"{width}x{height}" for height, width in shapes)


def distinguishing_labels(rows: Sequence[Row]) -> list[str]:
    """Each row by what sets it apart from the others."""
    texts = list(zip(*Table(DESCRIPTION, rows).texts(), strict=True))
    differing = [column for column in texts if len(set(column)) > 1] or texts[:1]
    return [" ".join(words) for words in zip(*differing, strict=True)]
