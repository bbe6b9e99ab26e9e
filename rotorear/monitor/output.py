"""An enrolment and its findings, as text, JSON and table rows."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from statistics import median

from rotorear.errors import listing
from rotorear.monitor.monitor import Finding
from rotorear.monitor.threshold import Calibration

ENOUGH_SECONDS = 120
_OUTLIER_SPREADS = 5
_INTERVALS_SHOWN = 5


def describe(calibration: Calibration) -> list[str]:
    """How far the enrolled audio supports the threshold, in plain sentences."""
    c, rate = calibration, f"{100 * calibration.false_alarm_rate:g}%"
    lines = [
        f"Enrolled {c.seconds / 60:.1f} minutes of steady flight from {c.recordings} "
        f"recording{'s' * (c.recordings > 1)}.",
        f"The threshold is {c.threshold:.3g}, for false alarms on {rate} of recordings. Held-out "
        f"healthy audio scored {min(c.held_out.values()):.3g} to {max(c.held_out.values()):.3g}.",
    ]
    if c.recordings < c.recordings_needed:
        lines.append(
            f"That is too few recordings to confirm {rate}, which takes {c.recordings_needed}, so "
            "the threshold is extrapolated with a margin."
        )
    if c.recordings > 1:
        lines.append(
            f"On recordings like these, the rate is below {c.rate_bound:.0%}, at 95% confidence."
        )
    else:
        lines.append("One recording cannot show how flights differ: expect more false alarms.")
    if c.seconds < ENOUGH_SECONDS:
        lines.append(f"There is too little audio to rely on: enrol {ENOUGH_SECONDS} s or more.")
    usual = median(c.held_out.values())
    far = max(_OUTLIER_SPREADS * c.spread, (max(c.held_out.values()) - usual) / 2)
    if odd := [name for name, score in c.held_out.items() if score > usual + far]:
        lines.append(
            f"These sound unlike the rest. Unless they are healthy, enrol without:{listing(odd)}"
        )
    return lines


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def when(finding: Finding, most: int | None = _INTERVALS_SHOWN) -> str:
    spans = [f"{clock(start)} to {clock(stop)}" for start, stop in finding.intervals[:most]]
    rest = len(finding.intervals) - len(spans)
    return ", ".join(spans) + f" and {rest} more" * bool(rest)


def where(finding: Finding) -> str:
    return ", ".join(map(str, finding.bands))


def as_text(finding: Finding) -> str:
    head = f"{finding.verdict:9}  {finding.file}"
    if finding.score is None:
        return f"{head}  {finding.reason}"
    text = f"{head}  score {finding.score:.2f}, threshold {finding.threshold:.2f}"
    return (
        f"{text}\n{'':11}from {when(finding)}; at {where(finding)}" if finding.intervals else text
    )


def as_json(finding: Finding) -> str:
    return json.dumps({key: value for key, value in asdict(finding).items() if key != "timeline"})


def as_rows(findings: Sequence[Finding]) -> list[list[object]]:
    plain = ("file", "verdict", "score", "threshold", "reason", "seconds", "flight_seconds")
    rows = [[*(getattr(f, key) for key in plain), when(f, None), where(f)] for f in findings]
    return [[*plain, "intervals", "bands"], *rows]
