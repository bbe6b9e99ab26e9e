"""Fitting a detector to healthy recordings, with a threshold from audio that it has not heard."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rotorear.audio import Source, lowest_rate
from rotorear.config import WINDOW_SECONDS, Settings
from rotorear.detectors import detector_class
from rotorear.detectors.base import Detector
from rotorear.errors import RotorearError
from rotorear.lines import LineSpectra
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.selection import steady_audio, without_strays
from rotorear.monitor.threshold import Calibration, Scores, choose_threshold, spread_of, timeline
from rotorear.monitor.windows import Window, fit_windows, score_windows
from rotorear.runtime.device import choose_device

log = logging.getLogger(__name__)

MIN_SECONDS = 20
_LOWEST_RATE = 8000
_FOLDS = 5
_DOMINANT_SHARE = 0.6


def enroll(sources: Sequence[Source], settings: Settings, false_alarm_rate: float) -> Monitor:
    if not 0 < false_alarm_rate <= 0.5:
        raise RotorearError(
            f"The false-alarm rate must be above 0 and at most 0.5 (50%), not {false_alarm_rate:g}."
        )
    if not sources:
        raise RotorearError("There are no recordings to enrol.")
    kind, device = detector_class(settings.detector), choose_device(settings)
    if (rate := max(_LOWEST_RATE, lowest_rate(sources))) < settings.sr:
        log.info("Listening at %d Hz, the lowest rate among the recordings.", rate)
        settings = replace(settings, sr=rate)
    lines = LineSpectra(settings.sr).to(device)
    audio, sound, healthy = steady_audio(sources, lines, settings)
    seconds = WINDOW_SECONDS * sum(map(len, audio.values()))
    if seconds < MIN_SECONDS:
        raise RotorearError(
            f"There is too little audio: {seconds} s of steady flight. Enrolment needs "
            f"{MIN_SECONDS} s, and does well from a few minutes in several recordings."
        )

    units = _units_to_hold_out(audio)
    typical = without_strays(units, settings, device)
    # These very detectors go on to scan. One refitted on everything would score on another scale.
    detectors: list[Detector] = []
    held_out: dict[str, Scores] = {}
    for fold in range(min(_FOLDS, len(units))):
        unheard = list(units)[fold::_FOLDS]
        detectors.append(detector := kind(settings, device))
        fit_windows(detector, [w for name in units if name not in unheard for w in typical[name]])
        held_out |= {name: score_windows(detector, units[name]) for name in unheard}
    calibration = _calibrate(held_out, len(audio), seconds, false_alarm_rate)
    return Monitor(detectors, calibration, sound, healthy, lines)


def _units_to_hold_out(audio: dict[str, list[Window]]) -> dict[str, list[Window]]:
    """Whole recordings, because parts of one are more alike than two flights are. Only one that
    is most of the audio is cut up, since too little would be left without it."""
    total = sum(map(len, audio.values()))
    units: dict[str, list[Window]] = {}
    for name, windows in audio.items():
        if len(windows) > _DOMINANT_SHARE * total:
            parts = enumerate(np.array_split(range(len(windows)), _FOLDS), 1)
            units |= {f"{name}, part {number}": [windows[n] for n in own] for number, own in parts}
        else:
            units[name] = windows
    return units


def _calibrate(
    held_out: dict[str, Scores], recordings: int, seconds: float, rate: float
) -> Calibration:
    spread = spread_of(np.concatenate(list(held_out.values())))
    scores = {name: float(timeline(own, spread).max()) for name, own in held_out.items()}
    threshold = choose_threshold(list(scores.values()), recordings, rate, spread)
    return Calibration(threshold, rate, spread, recordings, seconds, scores)
