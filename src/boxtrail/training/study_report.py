"""The study's one report."""

from collections.abc import Iterator

from boxtrail.eval.report.content import Column, Plot, Report, Row, Table
from boxtrail.eval.speed.hardware import describe_hardware


def study_report(rows: list[Row], clips: int, min_score: float, failures: list[str]) -> Report:
    rows = sorted(rows, key=lambda row: (row["six_case_iou_without_case_1"], row["hota"]), reverse=True)
    columns = [
        Column("model", "model", is_path=True),
        Column("lr", "rate", digits=None),
        Column("tracker", "tracker", is_path=True),
        Column("input", "input"),
        Column("precision", "precision"),
        Column("map50", "mAP50", digits=3),
        Column("map50_95", "mAP50-95", digits=3),
        Column("six_case_iou", "six-case IoU"),
        Column("six_case_iou_without_case_1", "without case 1"),
        Column("hota", "HOTA"),
        Column("fps", "FPS", digits=0),
    ]
    winner = rows[0] if rows and rows[0]["hota"] else None
    hardware = describe_hardware()
    notes = [
        f"Winner: {_label(winner)}, by six-case IoU without case 1 and then HOTA: {winner['file']}"
        if winner
        else "There is no winner: no model tracked anything. Train for longer, or on more data.",
        f"Every score is from {clips} videos that neither training nor validation saw. "
        f"Six-case IoU counts the tracks that score at least {min_score:g}; HOTA counts all.",
        f"FPS is of the whole pipeline, on {hardware['cores']} cores of {hardware['cpu']}.",
        *failures,
    ]

    def figures() -> Iterator[Plot]:
        from boxtrail.eval.report.plots import speed_against_accuracy

        if rows:
            points = [(_label(row), row["fps"], row["hota"]) for row in rows]
            yield Plot("Speed against accuracy", speed_against_accuracy(points, "HOTA"))

    return Report("Study", Table(columns, rows), {"winner": winner}, notes, figures=figures)


def _label(row: Row) -> str:
    return f"{row['model']} at rate {row['lr']:g} with {row['tracker']}"
