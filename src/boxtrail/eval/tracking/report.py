"""The report of `boxtrail eval` on tracks."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from boxtrail.eval.metrics.six_case import CASES
from boxtrail.eval.report.columns import DESCRIPTION, distinguishing_labels
from boxtrail.eval.report.content import Column, Gallery, Plot, Report, Table
from boxtrail.eval.tracking.scoring import ScoredRun

_SCORES = [
    Column("six_case_iou", "six-case IoU"),
    Column("hota", "HOTA"),
    Column("deta", "DetA"),
    Column("assa", "AssA"),
    Column("loca", "LocA"),
    Column("mota", "MOTA"),
    Column("motp", "MOTP"),
    Column("idf1", "IDF1"),
    Column("id_switches", "IDSW"),
    Column("fragmentations", "Frag"),
]
_CASES = [
    Column("case", "case"),
    Column("frame_has", "frame has"),
    Column("frames", "frames"),
    Column("mean", "mean"),
]
_MOST_PRINTED_DETAILS = 3  # rows; past that, the terminal would lose the comparison among the details


def tracking_report(runs: list[ScoredRun], notes: Iterable[str] = ()) -> Report:
    """In JSON, the first row's scores are also at the top level."""
    rows = [run.row for run in runs]
    labels = distinguishing_labels(rows)
    details = []
    for row, label in zip(rows, labels, strict=True):
        suffix, printed = f": {label}" if len(runs) > 1 else "", len(runs) <= _MOST_PRINTED_DETAILS
        if len(row["sequences"]) > 1:
            columns = [Column("sequence", "sequence"), Column("frames", "frames"), *_SCORES]
            combined = {**row, "sequence": "combined"}
            details.append(Table(columns, [*row["sequences"], combined], f"By sequence{suffix}", printed))
        details.append(Table(_CASES, _case_rows(row), f"Six-case IoU by case{suffix}", printed))

    sequences = runs[0].sequences
    subject = sequences[0].sequence.name if len(sequences) == 1 else f"{len(sequences)} sequences"
    without_case_1 = Column("six_case_iou_without_case_1", "without case 1")
    table = Table(
        [*DESCRIPTION, Column("fps", "FPS", digits=0), _SCORES[0], without_case_1, *_SCORES[1:]], rows
    )
    all_notes = [*notes, *_sequence_notes(runs)]
    return Report(
        f"Tracking scores on {subject}", table, rows[0], all_notes, details, partial(_figures, runs, labels)
    )


def _case_rows(row: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        *(
            {"case": case, "frame_has": CASES[case - 1], **row["cases"][str(case)]}
            for case in range(1, len(CASES) + 1)
        ),
        {"case": "", "frame_has": "all cases", "frames": row["frames"], "mean": row["six_case_iou"]},
        {
            "case": "",
            "frame_has": "without case 1",
            "frames": row["frames"] - row["cases"]["1"]["frames"],
            "mean": row["six_case_iou_without_case_1"],
        },
    ]


def _sequence_notes(runs: list[ScoredRun]) -> list[str]:
    """Each note once, with the sequences that it is about unless that is all of them."""
    about: dict[str, dict[str, None]] = {}
    for run in runs:
        for scored in run.sequences:
            for note in scored.notes:
                about.setdefault(note, {})[scored.sequence.name] = None
    count = len(runs[0].sequences)
    return [note if len(names) == count else f"{', '.join(names)}: {note}" for note, names in about.items()]


def _figures(runs: list[ScoredRun], labels: list[str]) -> Iterable[Plot | Gallery]:
    from boxtrail.eval.tracking.plots import tracking_figures

    return tracking_figures(runs, labels)
