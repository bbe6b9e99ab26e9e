"""An enrolment and its findings, as text, JSON and table rows."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, fields
from statistics import median
from typing import get_args

from rotorear.errors import listing
from rotorear.monitor.finding import Event, Finding, Verdict
from rotorear.monitor.monitor import Monitor

CAVEATS = {
    "anomalous": "A cause is only the likely one.",
    "healthy": "A verdict of healthy is no certificate of airworthiness.",
}
ENOUGH_SECONDS = 120
_OUTLIER_SPREADS = 5
_INTERVALS_SHOWN = 5
_INDENT = f"\n{'':11}"
_PLAIN = ("file", "verdict", "score", "threshold", "reason", "seconds", "flight_seconds")
_FURTHER = ("rpm", "cause", "evidence", "inspect", "unheard_seconds", "damage")


def describe(monitor: Monitor) -> list[str]:
    """What was enrolled, and how far it supports the threshold, in plain sentences."""
    c, scores = monitor.calibration, monitor.calibration.held_out
    rate = f"{100 * c.false_alarm_rate:g}%"
    speed = f", at {monitor.rpm:,.0f} RPM" if monitor.rpm else ""
    lines = [
        f"Enrolled {c.seconds / 60:.1f} minutes of steady flight from {c.recordings} "
        f"recording{'s' * (c.recordings > 1)}{speed}.",
        f"The threshold is {c.threshold:.3g}, aiming at false alarms on {rate} of recordings "
        f"or fewer. Held-out healthy audio scored {min(scores.values()):.3g} to "
        f"{max(scores.values()):.3g}; flights on other days may score higher.",
    ]
    if not monitor.gate.propellers:
        lines.append(
            "No propeller's lines were heard, so this is taken for a bare motor: it gets no RPM, "
            "and must be recorded in a quiet place. If it has propellers, give --rpm."
        )
    if c.recordings == 1:
        lines.append("One recording cannot show how flights differ: expect more false alarms.")
    if c.recordings < c.recordings_needed:
        lines.append(
            f"That is too few recordings to confirm {rate}, which takes {c.recordings_needed}."
        )
    if c.seconds < ENOUGH_SECONDS:
        lines.append(f"There is too little audio to rely on: enrol {ENOUGH_SECONDS} s or more.")
    lines.append(CAVEATS["healthy"])
    usual = median(scores.values())
    far = usual + max(_OUTLIER_SPREADS * c.spread, (max(scores.values()) - usual) / 2)
    if c.limits:
        far = 0.999 * c.threshold
    if odd := [name for name, score in scores.items() if score > far]:
        lines.append(
            f"These sound unlike the rest. Unless they are healthy, enrol without:{listing(odd)}"
        )
    return lines


def describe_trial(findings: Sequence[Finding]) -> list[str]:
    """Whether recordings that are known to be faulty would be caught."""
    missed = [as_text(found) for found in findings if found.verdict != "anomalous"]
    caught = f"{len(findings) - len(missed)} of {len(findings)} faulty recordings would be caught"
    return [f"{caught}. These would not:{listing(missed)}" if missed else f"{caught}."]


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


def printable(name: str) -> str:
    """A file's name, with any bytes that are not UTF-8 written out."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def as_text(told: Finding | Event) -> str:
    speed = [f"{told.rpm:,.0f} RPM"] if told.rpm else []
    cause = f"likely cause: {told.cause}; {told.evidence}{_INDENT}inspect {told.inspect}"
    if isinstance(told, Event):
        score = [f"score {told.score:.2f}"] if told.score is not None else []
        details = "; ".join(filter(None, [told.reason, *score, *speed]))
        line = f"{told.state:9}  at {clock(told.seconds)}  {details}".rstrip()
        return line + f"{_INDENT}{cause}" * bool(told.cause)
    parts = [
        told.reason or f"score {told.score:.2f}, threshold {told.threshold:.2f}",
        f"judged {clock(told.flight_seconds)} of {clock(told.seconds)}",
        *speed,
        *[told.damage] * (told.damage not in ("", told.reason)),
    ]
    line = f"{told.verdict:9}  {printable(told.file)}  {'; '.join(parts)}"
    if told.intervals:
        line += f"{_INDENT}from {when(told)}; at {where(told)}{_INDENT}{cause}"
    return line


def counts(findings: Sequence[Finding]) -> str:
    """It names only the verdicts that occur, so that searching the output for one still works."""
    tally = Counter(found.verdict for found in findings)
    each = ", ".join(f"{tally[name]} {name}" for name in get_args(Verdict) if tally[name])
    caveats = (text for verdict, text in CAVEATS.items() if verdict in tally)
    return " ".join([f"{len(findings)} recording{'s' * (len(findings) != 1)}: {each}.", *caveats])


def as_json(told: Finding | Event) -> str:
    values = {field.name: getattr(told, field.name) for field in fields(told) if field.repr}
    return json.dumps(values, default=asdict)


def as_rows(findings: Sequence[Finding]) -> list[list[object]]:
    def row(found: Finding) -> list[object]:
        values = {key: getattr(found, key) for key in _PLAIN} | {"file": printable(found.file)}
        further = (getattr(found, key) for key in _FURTHER)
        return [*values.values(), when(found, None), where(found), *further]

    return [[*_PLAIN, "intervals", "bands", *_FURTHER], *map(row, findings)]
