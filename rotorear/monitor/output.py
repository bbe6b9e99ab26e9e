"""Findings, as text, JSON and table rows."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import get_args

from rotorear.monitor.finding import Event, Finding, Verdict

CAVEATS = {
    "anomalous": "A cause is only the likely one.",
    "healthy": "A verdict of healthy is no certificate of airworthiness.",
}
# What to do about an unusable recording, by a pattern in its reason. The first match counts.
_NEXT_STEPS = {
    "ffmpeg|record as": "",  # the reason says it already
    "goes on after": "scan the files that were joined one by one",
    "cut short|damaged|decoded|be read|is empty": "copy it from the recorder again, or fly again",
    "exist|no audio track|is a pipe": "check that this is the file you meant",
    "clipped": "turn the recorder's gain down, and fly again",
    "drowned": "fly again in less wind and noise, or move the microphone closer",
    "drops out|silent|NaN|given up": "check the microphone, its cable and the recorder's battery",
    "sampled at": "record at the model's rate or above, or enrol again at this rate",
    "speed|RPM|sound like": "check that it is the enrolled drone and load, or enrol on these too",
    "no running rotors|lasts|too few": "record 20 s or more of steady flight, and scan that",
    "": "fly again, and scan the new recording",
}
_MARGINAL = 0.25  # of the threshold: an alarm that is less far over it is a close call
_INTERVALS_SHOWN = 5
_INDENT = f"\n{'':11}"
COLUMNS = [field.name for field in fields(Finding) if field.repr and field.name != "symptoms"]


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def intervals_text(finding: Finding, most: int | None = _INTERVALS_SHOWN) -> str:
    spans = [f"{clock(start)} to {clock(stop)}" for start, stop in finding.intervals[:most]]
    rest = len(finding.intervals) - len(spans)
    return ", ".join(spans) + (f" and {rest} more" if rest else "")


def bands_text(finding: Finding) -> str:
    return ", ".join(map(str, finding.bands))


def printable(name: str) -> str:
    """A file's name, with any bytes that are not UTF-8 written out."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def is_marginal(finding: Finding) -> bool:
    excess = (finding.score or 0) - finding.threshold
    return finding.verdict == "anomalous" and excess < _MARGINAL * abs(finding.threshold)


def next_step(finding: Finding) -> str:
    steps = (step for pattern, step in _NEXT_STEPS.items() if re.search(pattern, finding.reason))
    return next(steps) if finding.verdict == "unusable" else ""


def as_text(result: Finding | Event) -> str:
    speed = f"{result.rpm:,.0f} RPM" if result.rpm else ""
    if isinstance(result, Event):
        score = "" if result.score is None else f"score {result.score:.2f}"
        details = "; ".join(filter(None, [result.reason, score, speed]))
        lines = [f"{result.state:9}  at {clock(result.seconds)}  {details}".rstrip()]
    else:
        parts = [
            result.reason or f"score {result.score:.2f}, threshold {result.threshold:.2f}",
            f"judged {clock(result.flight_seconds)} of {clock(result.seconds)}",
            speed,
            "" if result.damage == result.reason else result.damage,
            "marginal" if is_marginal(result) else next_step(result),
        ]
        lines = [f"{result.verdict:9}  {printable(result.file)}  {'; '.join(filter(None, parts))}"]
        if result.intervals:
            lines.append(f"from {intervals_text(result)}; at {bands_text(result)}")
    if result.cause:
        lines += [f"likely cause: {result.cause}; {result.evidence}", f"inspect {result.inspect}"]
    return _INDENT.join(lines)


def counts(findings: Sequence[Finding]) -> str:
    """It names only the verdicts that occur, so that searching the output for one still works."""
    tally = Counter(finding.verdict for finding in findings)
    each = ", ".join(f"{tally[name]} {name}" for name in get_args(Verdict) if tally[name])
    caveats = (text for verdict, text in CAVEATS.items() if verdict in tally)
    noun = "recording" if len(findings) == 1 else "recordings"
    return " ".join([f"{len(findings)} {noun}: {each}.", *caveats])


def as_json(result: Finding | Event) -> str:
    values = {field.name: getattr(result, field.name) for field in fields(result) if field.repr}
    return json.dumps(values, default=asdict)


def as_row(finding: Finding) -> list[object]:
    texts = {"file": printable(finding.file), "intervals": intervals_text(finding, None)}
    values = vars(finding) | texts | {"bands": bands_text(finding)}
    return [values[column] for column in COLUMNS]
