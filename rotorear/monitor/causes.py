"""The likely cause of an anomaly, from its symptoms."""

from collections.abc import Mapping
from typing import NamedTuple

_SUSPECT = 0.65  # of its limit: this much imbalance may be what has moved a rotor's speed


class Diagnosis(NamedTuple):
    cause: str = ""
    evidence: str = ""
    inspect: str = ""


_PROPELLERS = "the propellers for chips, cracks and loose hubs"
_BEARINGS = "the motors' bearings, and anything that rubs"
# In order of precedence: a cut propeller also changes its rotor's speed, and adds noise.
_BY_SYMPTOM = {
    "imbalance": Diagnosis(
        "propeller imbalance",
        "the shaft orders are up {:.1f} dB against the blade-pass lines (limit {:.1f})",
        _PROPELLERS,
    ),
    "shaft_lines": Diagnosis(
        "propeller imbalance",
        "one rotor has new lines {:.1f} dB high between its blade-pass harmonics (limit {:.1f})",
        _PROPELLERS,
    ),
    "off_speed": Diagnosis(
        "one rotor off speed",
        "the rotors' speeds are {:.1f}% or more from any enrolled pattern (limit {:.1f})",
        "each motor for drag, its ESC and its propeller, and the payload's balance",
    ),
    "rattle": Diagnosis(
        "unknown",
        "it rattles: the treble's crest factor is up {:.1f} dB (limit {:.1f})",
        "the propeller, the mounts and the screws",
    ),
    "hiss": Diagnosis(
        "added broadband noise",
        "the noise has risen {:.1f} dB over an octave (limit {:.1f})",
        _BEARINGS,
    ),
    "resonance": Diagnosis(
        "added broadband noise",
        "a hump of noise has risen {:.1f} dB (limit {:.1f})",
        _BEARINGS,
    ),
}
_UNKNOWN = Diagnosis(
    "unknown",
    "the sound differs from the enrolled flights, with no one symptom clearly behind it",
    "the propellers, the motors and the microphone's mount",
)


def diagnose(symptoms: Mapping[str, float], limits: Mapping[str, float]) -> Diagnosis:
    ratios = {name: symptoms[name] / limits[name] for name in _BY_SYMPTOM if name in limits}
    name = next((name for name, ratio in ratios.items() if ratio >= 1), None)
    if name is None or (
        name == "off_speed" and max(ratios["imbalance"], ratios["shaft_lines"]) >= _SUSPECT
    ):
        return _UNKNOWN
    diagnosis = _BY_SYMPTOM[name]
    return diagnosis._replace(evidence=diagnosis.evidence.format(symptoms[name], limits[name]))
