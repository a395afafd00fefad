"""Short labels for the rows of a report, for plots and headings."""

from collections.abc import Sequence

from boxtrail.eval.report import Column, Row, Table


def distinguishing_labels(columns: Sequence[Column], rows: Sequence[Row]) -> list[str]:
    """Each row by what sets it apart from the others."""
    texts = list(zip(*Table(columns, rows).texts(), strict=True))
    differing = [column for column in texts if len(set(column)) > 1] or texts[:1]
    return [" ".join(words) for words in zip(*differing, strict=True)]
