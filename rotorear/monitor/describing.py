"""What `enroll` says of an enrolment."""

from collections.abc import Sequence
from statistics import median

from rotorear.errors import listing
from rotorear.monitor.finding import Finding
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.output import CAVEATS, as_text

ENOUGH_SECONDS = 120
_OUTLIER_SPREADS = 5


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
