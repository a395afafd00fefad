"""A report as one HTML page that needs no other file, no network and no script."""

import base64
import io
import warnings
from html import escape
from typing import Any

import cv2
import matplotlib

from boxtrail.eval.report.content import Gallery, Plot, Report, Table

_NOT_IN_XML = bytes(set(range(32)) - set(b"\t\n"))  # a file's name may hold these
_PLOT_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "figure.figsize": (9, 4),
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser has fonts for names that matplotlib cannot draw
    "svg.hashsalt": "boxtrail",
    "text.parse_math": False,  # a dollar sign in a name is not TeX
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 84rem;
       margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere }
h2 { font-size: 1.1rem; margin: 2.2rem 0 .4rem; overflow-wrap: anywhere }
p, li, figcaption { color: #4b535d; overflow-wrap: anywhere }
p { margin: .3rem 0 }
ul { padding-left: 1.2rem }
.scroll { overflow-x: auto }
table { font-size: 14px; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .45rem; text-align: left; border-bottom: 1px solid #e1e4e8 }
th { border-bottom: 2px solid #8c959f; vertical-align: bottom }
td { white-space: nowrap }
.number { text-align: right }
img { max-width: 100% }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr)); gap: 1rem }
figure { margin: 0 }
figure img { display: block; width: 100%; border: 1px solid #e1e4e8 }
"""


def render(report: Report) -> str:
    with matplotlib.rc_context(_PLOT_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = [_figure(figure) for figure in report.figures()]
    notes = "".join(f"<li>{escape(note)}</li>" for note in report.notes)
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">",
        f"<title>{escape(report.title)}</title><style>{_STYLE}</style></head><body>",
        f"<h1>{escape(report.title)}</h1>",
        _table(report.table),
        f"<ul>{notes}</ul>",
        *figures,
        *map(_table, report.details),
        "</body></html>\n",
    ]
    return "\n".join(parts)


def _heading(title: str, caption: str = "") -> str:
    return (f"<h2>{escape(title)}</h2>" if title else "") + (f"<p>{escape(caption)}</p>" if caption else "")


def _table(table: Table) -> str:
    alignments = [' class="number"' if table.is_numeric(column) else "" for column in table.shown]

    def line(tag: str, texts: list[str]) -> str:
        cells = (
            f"<{tag}{align}>{escape(text)}</{tag}>" for text, align in zip(texts, alignments, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>\n"

    head = line("th", [column.heading for column in table.shown])
    body = "".join(line("td", texts) for texts in table.texts())
    return f'{_heading(table.title)}<div class="scroll"><table><thead>{head}</thead>{body}</table></div>'


def _figure(figure: Plot | Gallery) -> str:
    heading = _heading(figure.title, figure.caption)
    if isinstance(figure, Plot):
        svg = io.BytesIO()
        figure.figure.savefig(svg, format="svg", metadata={"Date": None})
        return heading + _image("svg+xml", svg.getvalue().translate(None, _NOT_IN_XML), figure.title)
    pictures = (
        f"<figure>{_image('jpeg', cv2.imencode('.jpg', picture)[1].tobytes(), caption)}"
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for picture, caption in figure.pictures
    )
    return f'{heading}<div class="gallery">{"".join(pictures)}</div>'


def _image(kind: str, content: bytes, description: str) -> str:
    encoded = base64.b64encode(content).decode()
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{encoded}">'
