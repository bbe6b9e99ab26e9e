"""The charts of a log: how the score and the imbalance have moved from flight to flight."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from rotorear.monitor.logbook import Entry
from rotorear.monitor.monitor import Monitor
from rotorear.pages.charts import Axis, Chart

_DAY = 86400


def trend_charts(entries: Sequence[Entry], monitor: Monitor) -> list[Chart]:
    charts = []
    for name, title, limit in (
        ("score", "Score", monitor.calibration.threshold),
        ("imbalance", "Imbalance, dB over enrolled", monitor.limits.get("imbalance")),
    ):
        own = [
            entry
            for entry in entries
            if entry.score is not None and getattr(entry, name) is not None
        ]
        if not own or limit is None:
            continue
        times = np.array([entry.recorded.timestamp() for entry in own])
        values = np.array([getattr(entry, name) for entry in own])
        low, high = min(0, values.min()), max(limit, values.max())
        margin = 0.08 * (high - low)
        y = Axis.over(low - margin, high + margin)
        chart = Chart(f"{title} of each logged flight", _dates(times[0], times[-1]), y, title, 7)
        chart.line([chart.x.low, chart.x.high], [limit, limit], "faulty", dashed=True)
        chart.line(times, values, "muted")
        alarms = np.array([entry.verdict == "anomalous" for entry in own])
        for chosen, colour in ((~alarms, "healthy"), (alarms, "faulty")):
            chart.dots(times[chosen], values[chosen], colour)
        charts.append(chart)
    return charts


def _dates(first: float, last: float) -> Axis:
    span = last - first
    form = "%d %b %H:%M" if span < 4 * _DAY else "%d %b" if span < 300 * _DAY else "%b %Y"
    ticks = {float(t): f"{datetime.fromtimestamp(t):{form}}" for t in np.linspace(first, last, 3)}
    margin = 0.03 * span or 1
    return Axis(first - margin, last + margin, ticks=ticks)
