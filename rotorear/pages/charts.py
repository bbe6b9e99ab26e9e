"""Charts for pages.

The marks are SVG that stretches to any width. The labels are the page's own text, so they keep
their size on a phone and on paper, and every colour follows the theme.
"""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from rotorear.pages.html import data_uri

_GRID = 1000  # the marks' coordinates run from 0 to this
_DYNAMIC_RANGE_DB = 45


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    label: str = ""
    ticks: Mapping[float, str] = field(default_factory=dict)

    @classmethod
    def over(
        cls,
        low: float,
        high: float,
        label: str = "",
        text: Callable[[float], str] = "{:g}".format,
        *,
        integer: bool = False,
        count: int = 4,
        margin: float = 0,
    ) -> Axis:
        """An axis with up to `count` steps between round ticks, widened by a share `margin`."""
        locator = MaxNLocator(count, steps=[1, 2, 5, 10], integer=integer)
        low, high = (low, high) if low < high else (low - 1, low + 1)
        low, high = low - margin * (high - low), high + margin * (high - low)
        ticks = [float(tick) + 0.0 for tick in locator.tick_values(low, high)]
        return cls(low, high, label, {tick: text(tick) for tick in ticks if low <= tick <= high})

    @classmethod
    def of_bands(cls, hertz: NDArray[np.float32]) -> Axis:
        """An axis whose values are band numbers, and whose ticks are labelled in hertz."""
        names = {100: "100", 500: "500", 1000: "1k", 2000: "2k", 4000: "4k"}
        bands = np.arange(len(hertz))
        ticks = {
            float(np.interp(tick, hertz, bands)): name
            for tick, name in names.items()
            if hertz[0] <= tick <= hertz[-1]
        }
        return cls(-0.5, len(hertz) - 0.5, "Hz", ticks)

    def share(self, values: ArrayLike) -> NDArray[np.float64]:
        """How far along the axis values lie, from 0 to 1."""
        return np.asarray((np.asarray(values, float) - self.low) / (self.high - self.low))


class Mark(NamedTuple):
    x: ArrayLike
    y: ArrayLike
    path: str  # the same points, for SVG
    colour: str
    kind: str  # "line", "dashed", "outline", "area" or "wash"


class Point(NamedTuple):
    x: float
    y: float
    colour: str
    tip: str  # shown on hovering or a tap
    label: str = ""  # always shown
    hollow: bool = False


@dataclass
class Chart:
    """Drawn by the `chart` macro of charts.html. A colour is the name of a variable of base.html:
    "ink", "muted", "healthy", "faulty", or "run0" to "run7"."""

    description: str  # the alternative text, for screen readers
    x: Axis
    y: Axis
    title: str = ""
    height: float = 9  # in lines of its text
    marks: list[Mark] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    image: str = ""

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, *, dashed: bool = False) -> None:
        """A NaN breaks the line."""
        self._add(x, y, colour, "dashed" if dashed else "line")

    def steps(self, edges: ArrayLike, y: ArrayLike, colour: str, *, filled: bool = False) -> None:
        """A level between each edge and the next."""
        x, levels = np.repeat(edges, 2)[1:-1], np.repeat(y, 2)
        if filled:
            self.area(x, np.full(len(x), self.y.low), levels, colour)
        self.line(x, levels, colour)

    def area(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str) -> None:
        self._add(np.append(x, np.flip(x)), np.append(high, np.flip(low)), colour, "area")

    def box(
        self, x: tuple[float, float], y: tuple[float, float], colour: str, kind: str = "wash"
    ) -> None:
        """A faint rectangle or, to show on a spectrogram, a white "outline"."""
        self._add([*x, *x[::-1]], np.repeat(y, 2), colour, kind, end="Z")

    def spectrogram(self, levels: NDArray[np.float32], top: float | None = None) -> None:
        """Fill the chart with (frames, bands) levels in dB, brightest at `top`."""
        top = float(np.percentile(levels, 99.8)) if top is None else top
        file = io.BytesIO()
        imsave(file, levels.T, top - _DYNAMIC_RANGE_DB, top, "magma", "webp", "lower")
        self.image = data_uri(file.getvalue(), "image/webp")

    def _add(self, x: ArrayLike, y: ArrayLike, colour: str, kind: str, end: str = "") -> None:
        points = np.c_[self.x.share(x), 1 - self.y.share(y)].clip(-1, 2) * _GRID
        steps, last = [], None
        for point in points.round().tolist():
            if np.isnan(sum(point)):
                last = None
            elif point != last:
                steps.append(f"{'L' if last else 'M'}{point[0]:.0f} {point[1]:.0f}")
                last = point
        self.marks.append(Mark(x, y, "".join(steps) + end, colour, kind))
