"""Matplotlib figures, for files of their own: one look for all, and their encoding."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from rotorear.pages.charts import Chart
from rotorear.pages.html import COLOURS as COLOURS

_NAMED = {"healthy": "#0d9488", "faulty": "#e11d48", "muted": "#94a3b8", "run0": COLOURS[0]}
_MAX_COLUMNS = 6
_STYLE: Any = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _NAMED["muted"],
    "axes.titlesize": 10,
    "xtick.color": "#475569",
    "ytick.color": "#475569",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "text.parse_math": False,  # users' names stay text
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw and encode figures inside this."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has the font
        yield


def as_figure(charts: Sequence[Chart], width: float = 1.7) -> Figure:
    """Charts as panels of this width in inches. Their areas' colours make the legend."""
    columns = min(len(charts), _MAX_COLUMNS)
    rows, areas = math.ceil(len(charts) / columns), {}
    figure = Figure((0.6 + width * columns, 0.4 + 1.9 * rows), layout="constrained")
    for number, chart in enumerate(charts, 1):
        axes = figure.add_subplot(rows, columns, number, title=chart.title)
        for x, y, _, colour, kind in chart.marks:
            if kind == "area":
                [areas[colour]] = axes.fill(x, y, _NAMED[colour], alpha=0.4)
            else:
                axes.plot(x, y, ":" if kind == "dashed" else "-", c=_NAMED[colour], clip_on=False)
        axes.set_xticks(list(chart.x.ticks), list(chart.x.ticks.values()))
        axes.set_yticks(list(chart.y.ticks), list(chart.y.ticks.values()))
        axes.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high))
    figure.supxlabel(charts[0].x.label, fontsize=9)
    figure.supylabel(charts[0].y.label, fontsize=9)
    if areas:
        figure.legend(list(areas.values()), list(areas), loc="outside upper left", ncols=2)
    return figure


def encode(figure: Figure, kind: str) -> bytes:
    """Signed, so that a plot of the user's is never taken for an earlier output."""
    signature = {"Software" if kind == "png" else "Creator": "rotorear with Matplotlib"}
    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=130, metadata=signature)
    return buffer.getvalue()
