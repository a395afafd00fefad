"""The report of `boxtrail study`: one row for each model, learning rate and tracker."""

from collections.abc import Iterator

from boxtrail.eval.report.columns import MAP_SCORES, columns_named
from boxtrail.eval.report.content import Column, Plot, Report, Row, Table
from boxtrail.eval.speed.hardware import describe_hardware
from boxtrail.words import plural


def study_report(rows: list[Row], clips: int, min_score: float, failures: list[str]) -> Report:
    rows = sorted(rows, key=lambda row: (row["six_case_iou_without_case_1"], row["hota"]), reverse=True)
    columns = [
        *columns_named("model"),
        Column("lr", "rate", digits=None),
        *columns_named("tracker", "input", "precision"),
        *MAP_SCORES,
        *columns_named("six_case_iou", "six_case_iou_without_case_1", "hota"),
        Column("fps", "FPS", digits=0),
    ]
    winner = rows[0] if rows and rows[0]["hota"] else None
    hardware = describe_hardware()
    notes = [
        f"Winner: {_label(winner)}, by six-case IoU without case 1 and then HOTA: {winner['file']}"
        if winner
        else "There is no winner: no model tracked anything. Train for longer, or on more data.",
        f"Every score is from {plural(clips, 'video')} that neither training nor validation saw. "
        f"Six-case IoU counts the tracks that score at least {min_score:g}; HOTA counts all.",
        f"FPS is of the whole pipeline, on {plural(hardware['cores'], 'core')} of {hardware['cpu']}.",
        *failures,
    ]

    def figures() -> Iterator[Plot]:
        from boxtrail.eval.report.plots import speed_against_accuracy

        if rows:
            yield speed_against_accuracy(rows, list(map(_label, rows)))

    return Report("Study", Table(columns, rows), {"winner": winner}, notes, figures=figures)


def _label(row: Row) -> str:
    return f"{row['model']} at rate {row['lr']:g} with {row['tracker']}"
