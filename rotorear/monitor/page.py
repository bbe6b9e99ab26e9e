"""The page of a scan: its recordings, worst first, to see and hear, and the log's trend."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from rotorear.audio import Source
from rotorear.config import WINDOW_SECONDS
from rotorear.monitor import output
from rotorear.monitor.excerpts import Onsets, TimeBins
from rotorear.monitor.finding import Event, Finding
from rotorear.monitor.logbook import Logbook, history, model_id, time_of
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.records import Scores
from rotorear.monitor.scanning import WindowBatch
from rotorear.monitor.trend import trend_charts
from rotorear.pages.charts import Axis, Chart
from rotorear.pages.html import data_uri, render
from rotorear.pages.sound import as_mp3, spectrogram
from rotorear.storage.files import short_names

# So many of the worst recordings get charts, and sound, which keeps any page under 20 MB.
MOST_CHARTS, MOST_SOUNDS = 500, 100
_ORDER = ("anomalous", "unusable", "healthy")
_FRAMES_PER_WINDOW = 4
_BANDS = 128
_STEPS = 120  # in a timeline


@dataclass
class Item:
    """A recording on the page."""

    finding: Finding
    recorded: datetime
    dated_by: str
    name: str = ""
    picture: Chart | None = None
    sound: str = ""
    sound_at: float = 0

    @property
    def rank(self) -> tuple[int, float]:
        return _ORDER.index(self.finding.verdict), -(self.finding.score or 0)


class ScanPage:
    def __init__(self, monitor: Monitor, model: Path) -> None:
        self.monitor, self.model = monitor, model
        self.items: list[Item] = []
        self.hertz = np.geomspace(50, min(7000, 0.45 * monitor.rate), _BANDS, dtype=np.float32)

    def scan(self, source: Source, on_event: Callable[[Event], None] | None = None) -> Finding:
        """Scan a recording, and keep its picture and its sound from the same pass."""
        rate, levels, onsets = self.monitor.rate, TimeBins(_BANDS), Onsets()

        def observe(batch: WindowBatch) -> None:
            hop = WINDOW_SECONDS * rate // _FRAMES_PER_WINDOW
            audio = batch.audio - batch.audio.mean(1, keepdims=True)
            levels.add(spectrogram(audio, rate, self.hertz, hop).reshape(-1, _BANDS))
            onsets.add(batch)

        with onsets.file:
            finding, clip = self.monitor.scan(source, observe, on_event), None
            for start, stop in np.divide(finding.intervals[:1], WINDOW_SECONDS):
                clip = onsets.clip(int(start), math.ceil(stop))
        self.items.append(item := Item(finding, *time_of(source, finding)))
        if len(levels.means()):
            item.picture = self._picture(finding, levels)
        if clip:
            item.sound_at = WINDOW_SECONDS * clip[0]
            item.sound = data_uri(as_mp3(clip[1], rate), "audio/mpeg")
        return finding

    def html(self, log: Logbook | None = None) -> str:
        items, monitor = sorted(self.items, key=lambda item: item.rank), self.monitor
        for item, name in zip(items, short_names([i.finding.file for i in items]), strict=True):
            item.name = output.printable(name)
        shown, threshold = items[:MOST_CHARTS], monitor.calibration.threshold
        scores = _shared_axis([i.finding.timeline for i in shown], threshold, 0)
        rpm = monitor.rpm or 0
        speeds = _shared_axis([i.finding.rpm_timeline for i in shown], 0.95 * rpm, 1.05 * rpm)
        entries, others = log.entries() if log else ([], 0)
        return render(
            "rotorear.monitor",
            "scan.html",
            items=items,
            charts=[self._charts(item, scores, speeds) for item in shown],
            most_sounds=MOST_SOUNDS,
            healthy_sound=monitor.moment and data_uri(monitor.moment, "audio/mpeg"),
            counts=Counter(item.finding.verdict for item in items),
            order=_ORDER,
            monitor=monitor,
            model=output.printable(self.model.name),
            model_id=model_id(monitor.calibration),
            today=datetime.now(),
            trend=trend_charts(entries, monitor),
            history=history(entries),
            guessed=any(entry.guessed for entry in entries),
            logged=(len(entries), others),
            output=output,
        )

    def _picture(self, finding: Finding, levels: TimeBins) -> Chart:
        time = replace(_time_axis(finding), label="minutes:seconds")
        picture = Chart("Spectrogram", time, Axis.of_bands(self.hertz), "Spectrogram", 7)
        picture.spectrogram(levels.means())
        for band in finding.bands:
            low, high = np.interp([band.low_hz, band.high_hz], self.hertz, np.arange(_BANDS))
            span = finding.intervals[0][0], finding.intervals[-1][1]
            picture.box(span, (max(0, low - 2), min(_BANDS - 1, high + 2)), "ink", "outline")
        return picture

    def _charts(self, item: Item, scores: Axis, speeds: Axis) -> list[Chart]:
        finding, time, charts = item.finding, _time_axis(item.finding), []
        if np.isfinite(finding.timeline).any():
            title = f"Score (dashed: limit {finding.threshold:.2f})"
            charts.append(chart := Chart("The score through time", time, scores, title, 4.5))
            for interval in finding.intervals[:_STEPS]:
                chart.box(interval, (scores.low, scores.high), "faulty")
            chart.line([0, time.high], [finding.threshold] * 2, "faulty", dashed=True)
            chart.steps(*_thinned(finding.timeline, finding.seconds), "ink")
        if np.isfinite(finding.rpm_timeline).any():
            title = f"RPM (dashed: as enrolled, {self.monitor.rpm or 0:,.0f})"
            charts.append(chart := Chart("The RPM through time", time, speeds, title, 3))
            chart.line([0, time.high], [self.monitor.rpm or 0] * 2, "muted", dashed=True)
            chart.steps(*_thinned(finding.rpm_timeline, finding.seconds), "run0")
        return charts + ([item.picture] if item.picture else [])


def _time_axis(finding: Finding) -> Axis:
    return Axis.over(0, max(finding.seconds, 1), text=output.clock, integer=True)


def _shared_axis(series: list[Scores], *included: float) -> Axis:
    values = np.concatenate([*series, included])
    return Axis.over(np.nanmin(values), np.nanmax(values), "", _compact, count=3, margin=0.06)


def _compact(tick: float) -> str:
    return f"{tick / 1000:g}k" if abs(tick) >= 1000 else f"{tick:g}"


def _thinned(values: Scores, seconds: float) -> tuple[Scores, Scores]:
    """Edges and levels of at most `_STEPS` steps, each the highest that it covers."""
    starts = np.arange(0, len(values), -(-len(values) // _STEPS))
    dropped = max(0, np.ceil(seconds / WINDOW_SECONDS) - len(values))  # a stream's earlier days
    edges = WINDOW_SECONDS * (dropped + np.append(starts, len(values)))
    return edges.clip(max=seconds), np.fmax.reduceat(values, starts)
