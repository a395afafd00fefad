"""The report of `boxtrail eval` on tracks."""

from collections.abc import Iterable
from functools import partial

from boxtrail.eval.metrics.six_case import CASES
from boxtrail.eval.report.columns import DESCRIPTION, TRACKING_SCORES, distinguishing_labels
from boxtrail.eval.report.content import Column, Gallery, Plot, Report, Row, Table
from boxtrail.eval.tracking.scoring import ScoredRun

_COLUMNS = [*DESCRIPTION, Column("fps", "FPS", digits=0), *TRACKING_SCORES]
_BY_SEQUENCE = [
    Column("sequence", "sequence"),
    Column("frames", "frames"),
    *(column for column in TRACKING_SCORES if column.key != "six_case_iou_without_case_1"),
]
_BY_CASE = [Column(key, key.replace("_", " ")) for key in ("case", "frame_has", "frames", "mean")]
_MOST_PRINTED_DETAILS = 3  # with more rows than this, their detail tables would bury the main one


def tracking_report(runs: list[ScoredRun], notes: Iterable[str] = ()) -> Report:
    """In JSON, the first row's scores are also at the top level."""
    rows = [run.row for run in runs]
    labels = distinguishing_labels(rows)
    details = []
    for row, label in zip(rows, labels, strict=True):
        suffix, printed = f": {label}" if len(runs) > 1 else "", len(runs) <= _MOST_PRINTED_DETAILS
        if len(row["sequences"]) > 1:
            combined = {**row, "sequence": "combined"}
            details.append(
                Table(_BY_SEQUENCE, [*row["sequences"], combined], f"By sequence{suffix}", printed)
            )
        details.append(Table(_BY_CASE, _case_rows(row), f"Six-case IoU by case{suffix}", printed))

    sequences = runs[0].sequences
    subject = sequences[0].sequence.name if len(sequences) == 1 else f"{len(sequences)} sequences"
    notes = [*notes, *_sequence_notes(runs)]
    figures = partial(_figures, runs, labels)
    return Report(f"Tracking scores on {subject}", Table(_COLUMNS, rows), rows[0], notes, details, figures)


def _case_rows(row: Row) -> list[Row]:
    cases, frames = row["cases"], row["frames"]
    without_case_1 = {"frames": frames - cases["1"]["frames"], "mean": row["six_case_iou_without_case_1"]}
    return [
        *({"case": case, "frame_has": text, **cases[str(case)]} for case, text in enumerate(CASES, 1)),
        {"case": "", "frame_has": "all cases", "frames": frames, "mean": row["six_case_iou"]},
        {"case": "", "frame_has": "without case 1", **without_case_1},
    ]


def _sequence_notes(runs: list[ScoredRun]) -> list[str]:
    """Each note once. One that holds for only some of the sequences starts with their names."""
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
