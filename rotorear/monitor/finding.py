"""What a scan says: of a whole recording, and of a change while it goes on."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from rotorear.features.bands import Band
from rotorear.monitor.records import RECORD, Records, Scores

Verdict = Literal["healthy", "anomalous", "unusable"]


@dataclass(frozen=True)
class Finding:
    """What a scan says of one recording."""

    file: str
    verdict: Verdict
    score: float | None  # anomalous if above the threshold; None if unusable
    threshold: float
    reason: str = ""  # why it is unusable
    seconds: float = 0.0
    flight_seconds: float = 0.0  # the part that was judged
    # When it was anomalous, in seconds, and where in frequency.
    intervals: list[tuple[float, float]] = field(default_factory=list)
    bands: list[Band] = field(default_factory=list)
    rpm: float | None = None  # the rotors' mean shaft speed, as the median over the flight
    cause: str = ""  # the likely one, if it is anomalous
    evidence: str = ""
    inspect: str = ""
    # Each symptom's median: over the anomalous windows if there are any, else over the flight.
    symptoms: dict[str, float] = field(default_factory=dict)
    unheard_seconds: float = 0.0  # flight that could not be judged
    damage: str = ""  # what the file has lost, or what ended a stream in which a fault was heard
    # One value for each 2 s. The first two are NaN where the flight is not judged.
    timeline: Scores = field(default_factory=lambda: np.empty(0), repr=False, compare=False)
    rpm_timeline: Scores = field(default_factory=lambda: np.empty(0), repr=False, compare=False)
    records: Records = field(default_factory=lambda: np.empty(0, RECORD), repr=False, compare=False)


@dataclass(frozen=True)
class Event:
    """A change of state in a stream."""

    seconds: float  # of audio, when it was noticed
    state: Verdict | Literal["no rotors"]
    score: float | None = None
    rpm: float | None = None
    cause: str = ""
    evidence: str = ""
    inspect: str = ""
    reason: str = ""
