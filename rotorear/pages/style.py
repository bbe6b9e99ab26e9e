"""One look for all figures, and their encoding."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from rotorear.pages.html import COLOURS as COLOURS

HEALTHY, FAULTY, MUTED = "#0d9488", "#e11d48", "#94a3b8"
_STYLE: Any = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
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


def encode(figure: Figure, kind: str) -> bytes:
    """Signed, so that a plot of the user's is never taken for an earlier output."""
    signature = {"Software" if kind == "png" else "Creator": "rotorear with Matplotlib"}
    figure.savefig(buffer := io.BytesIO(), format=kind, dpi=130, metadata=signature)
    return buffer.getvalue()
