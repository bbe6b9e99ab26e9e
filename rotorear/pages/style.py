"""One look for all figures, and their encoding."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from rotorear.audio import Samples
from rotorear.pages.html import COLOURS as COLOURS
from rotorear.pages.html import data_uri

HEALTHY, FAULTY, MUTED = "#0d9488", "#e11d48", "#94a3b8"
_TYPES = {"svg": "image/svg+xml", "webp": "image/webp"}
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
_FFT = 2048


@contextmanager
def styled() -> Iterator[None]:
    """Draw and encode figures inside this."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has the font
        yield


def encode(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=130)
    return buffer.getvalue()


def inline(figure: Figure, kind: str = "svg") -> str:
    return data_uri(encode(figure, kind), _TYPES[kind])


def spectrogram(
    audio: Samples, rate: int, hertz: NDArray[np.float32], hop: int
) -> NDArray[np.float32]:
    """(frames, bands) in dB at the given frequencies; leading axes of `audio` are kept."""
    window = torch.hann_window(_FFT)
    spectrum = torch.stft(torch.tensor(audio), _FFT, hop, window=window, return_complex=True)
    bins = torch.tensor(hertz * _FFT / rate).round().long()
    return np.asarray(20 * (spectrum[..., bins, :].abs() + 1e-7).log10().mT.numpy())


def draw_spectrogram(
    axes: Axes, levels: NDArray[np.float32], hertz: NDArray[np.float32], seconds: float
) -> None:
    """Draw (frames, bands) levels. The y axis counts bands and is labelled in hertz."""
    top = float(np.percentile(levels, 99.8))
    extent = (0, seconds, -0.5, len(hertz) - 0.5)
    axes.imshow(
        levels.T, "magma", aspect="auto", origin="lower", extent=extent, vmin=top - 45, vmax=top
    )
    ticks = [tick for tick in (100, 300, 500, 1000, 2000, 4000) if tick < hertz[-1]]
    axes.set_yticks(np.interp(ticks, hertz, np.arange(len(hertz))), map(str, ticks))
    axes.set_ylabel("Hz")
