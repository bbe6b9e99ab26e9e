"""The charts of a log: how the score and the imbalance have moved from flight to flight."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from rotorear.monitor.logbook import Entry, date_text, latest_run
from rotorear.monitor.monitor import Monitor
from rotorear.pages.charts import Axis, Chart, Point

_MONDAY = datetime(2001, 1, 1)  # days are counted from here, so that weeks start on a Monday
_STEPS = (1 / 24, 1 / 8, 1 / 4, 1 / 2, 1, 2, 7, 14)  # days from tick to tick; then, months
_MOST_TICKS = 4


def trend_charts(entries: Sequence[Entry], monitor: Monitor) -> list[Chart]:
    charts, (earlier, run) = [], latest_run(entries)
    for name, title, limit in (
        ("score", "Score", monitor.calibration.threshold),
        ("imbalance", "Imbalance, dB", monitor.limits.get("imbalance")),
    ):
        flights = [e for e in entries if e.score is not None and getattr(e, name) is not None]
        if not flights or limit is None:
            continue
        days = np.array(
            [(e.recorded.replace(tzinfo=None) - _MONDAY) / timedelta(1) for e in flights]
        )
        values = np.array([getattr(entry, name) for entry in flights], float)
        low, high = min(0, values.min()), max(limit, values.max())
        x, y = _dates(days.min(), days.max()), Axis.over(low, high, margin=0.25)
        title += f" (dashed: limit {limit:.2f})"
        charts.append(chart := Chart(f"Each logged flight's {name}", x, y, title, 8))
        chart.line([x.low, x.high], [limit, limit], "faulty", dashed=True)
        # A line over a pause, or into a fault, would suggest a day on which nothing was flown.
        alarms, pauses = np.array([e.verdict == "anomalous" for e in flights]), np.diff(days)
        usual = np.median(pauses) if len(pauses) else 0
        breaks = 1 + np.flatnonzero((pauses > max(2, 2 * usual)) | np.diff(alarms))
        chart.line(np.insert(days, breaks, np.nan), np.insert(values, breaks, np.nan), "muted")
        for entry, day, value, alarm in zip(flights, days, values, alarms, strict=True):
            date = date_text(entry, entries)
            label = date if earlier and (entry is earlier[-1] or entry is run[0]) else ""
            tip, colour = f"{date}: {value:.2f}, {entry.file}", "faulty" if alarm else "healthy"
            chart.points.append(Point(day, value, colour, tip, label, hollow=entry.guessed))
    return charts


def _dates(first: float, last: float) -> Axis:
    """With ticks at round hours, days, weeks or months, and room for their labels at the ends."""
    margin = max(0.12 * (last - first), 1 / 24)
    low, high = first - margin, last + margin
    if step := next((step for step in _STEPS if (high - low) / step <= _MOST_TICKS), None):
        dates = [
            _MONDAY + timedelta(n * step) for n in range(int(low / step), int(high / step) + 1)
        ]
        labels = {date: f"{date:%H:%M}" if date.hour else f"{date.day} {date:%b}" for date in dates}
    else:
        months = range(int(low / 30.44), int(high / 30.44) + 2)
        every = next(
            n for n in (1, 2, 3, 6, 12, 24, 60, 9999) if len(months) / n <= _MOST_TICKS + 1
        )
        dates = [datetime(2001 + n // 12, 1 + n % 12, 1) for n in months if n % every == 0]
        labels = {date: f"1 {date:%b}" if every < 3 else f"{date:%b %Y}" for date in dates}
    ticks = {(date - _MONDAY) / timedelta(1): label for date, label in labels.items()}
    inside = {day: ticks[day] for day in ticks if abs((day - low) / (high - low) - 0.5) < 0.43}
    return Axis(low, high, ticks=inside)
