"""Findings as text, JSON and CSV."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from rotorear.field.monitor import Finding

_INTERVALS_SHOWN = 5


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
