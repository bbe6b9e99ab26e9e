"""The likely cause of an anomaly, from its symptoms."""

from collections.abc import Mapping
from typing import NamedTuple

from rotorear.monitor.rules import Rules


class Diagnosis(NamedTuple):
    cause: str = ""
    evidence: str = ""
    inspect: str = ""


_PROPELLERS = "the propellers for chips, cracks and loose hubs"
_NOISE, _RUBS = "added broadband noise", "the motors' bearings, and anything that rubs"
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
    "hiss": Diagnosis(_NOISE, "the noise has risen {:.1f} dB over an octave (limit {:.1f})", _RUBS),
    "resonance": Diagnosis(_NOISE, "a hump of noise has risen {:.1f} dB (limit {:.1f})", _RUBS),
}
_UNKNOWN = Diagnosis(
    "unknown",
    "the sound differs from the enrolled flights, with no one symptom clearly behind it",
    "the propellers, the motors and the microphone's mount",
)


def diagnose(symptoms: Mapping[str, float], limits: Mapping[str, float], rules: Rules) -> Diagnosis:
    ratios = {name: symptoms[name] / limits[name] for name in _BY_SYMPTOM if name in limits}
    name = next((name for name, ratio in ratios.items() if ratio >= 1), None)
    imbalance = max(ratios.get("imbalance", 0), ratios.get("shaft_lines", 0))
    if name is None or (name == "off_speed" and imbalance >= rules.suspect_imbalance):
        return _UNKNOWN
    diagnosis = _BY_SYMPTOM[name]
    return diagnosis._replace(evidence=diagnosis.evidence.format(symptoms[name], limits[name]))
