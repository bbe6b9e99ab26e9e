"""The page of a scan: each recording's score through time, over its spectrogram."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from rotorear.audio import Source
from rotorear.config import WINDOW_SECONDS
from rotorear.monitor.finding import Event, Finding
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.output import clock, printable, when, where
from rotorear.monitor.scanning import WindowBatch
from rotorear.monitor.timebins import TimeBins
from rotorear.pages.html import render
from rotorear.pages.style import FAULTY, HEALTHY, draw_spectrogram, inline, spectrogram, styled

_FRAMES_PER_WINDOW = 16


class ScanPage:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.entries: list[tuple[Finding, str]] = []

    def scan(self, source: Source, on_event: Callable[[Event], None] | None = None) -> Finding:
        """Scan a recording, and draw it from the same pass over its audio."""
        hertz, rate = self.monitor.healthy.hertz, self.monitor.rate
        overview = TimeBins(len(hertz))

        def observe(heard: WindowBatch) -> None:
            hop = WINDOW_SECONDS * rate // _FRAMES_PER_WINDOW
            levels = spectrogram(heard.audio, rate, hertz, hop)[:, :_FRAMES_PER_WINDOW]
            overview.add(levels.reshape(-1, len(hertz)))

        finding, picture = self.monitor.scan(source, observe, on_event), ""
        if finding.score is not None:
            with styled():
                picture = inline(self._draw(finding, overview), "webp")
        self.entries.append((replace(finding, file=printable(finding.file)), picture))
        return finding

    def html(self) -> str:
        order = ["anomalous", "unusable", "healthy"]
        return render(
            "rotorear.monitor",
            "scan.html",
            entries=sorted(self.entries, key=lambda entry: order.index(entry[0].verdict)),
            counts=Counter(finding.verdict for finding, _ in self.entries),
            order=order,
            calibration=self.monitor.calibration,
            when=when,
            where=where,
            clock=clock,
        )

    def _draw(self, finding: Finding, overview: TimeBins) -> Figure:
        figure = Figure((10.4, 3.1))
        margins = {"left": 0.06, "right": 0.985, "top": 0.97, "bottom": 0.09, "hspace": 0.08}
        top, bottom = figure.subplots(2, sharex=True, height_ratios=[2, 3], gridspec_kw=margins)
        edges = WINDOW_SECONDS * np.arange(len(finding.timeline) + 1)
        draw_spectrogram(bottom, overview.means(), self.monitor.healthy.hertz, float(edges[-1]))
        bottom.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(seconds)))
        top.stairs(finding.timeline, edges, baseline=None, color="#0f172a", linewidth=1.5)
        margin = self.monitor.calibration.spread or 0.2
        floor = min(np.nanmin(finding.timeline), finding.threshold) - margin
        ceiling = max(np.nanmax(finding.timeline), finding.threshold) + margin
        top.axhspan(floor, finding.threshold, color=HEALTHY, alpha=0.12, linewidth=0)
        top.axhline(finding.threshold, color=FAULTY, linewidth=1, linestyle="--")
        for start, stop in finding.intervals:
            top.axvspan(start, stop, color=FAULTY, alpha=0.12, linewidth=0)
        top.set(ylabel="score", xlim=(0, finding.seconds), ylim=(floor, ceiling))
        return figure
