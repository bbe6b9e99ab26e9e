"""Findings, as text, JSON and table rows."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import get_args

from rotorear.monitor.finding import Event, Finding, Verdict

CAVEATS = {
    "anomalous": "A cause is only the likely one.",
    "healthy": "A verdict of healthy is no certificate of airworthiness.",
}
_INTERVALS_SHOWN = 5
_INDENT = f"\n{'':11}"
_PLAIN = ("file", "verdict", "score", "threshold", "reason", "seconds", "flight_seconds")
_FURTHER = ("rpm", "cause", "evidence", "inspect", "unheard_seconds", "damage")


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
