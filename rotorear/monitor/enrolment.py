"""Fitting a detector to healthy recordings, with a threshold from audio that it has not heard."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rotorear.audio import Source, lowest_rate
from rotorear.config import WINDOW_SECONDS, Settings
from rotorear.detectors.base import new_detector
from rotorear.errors import RotorearError
from rotorear.lines import LineSpectra
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.selection import Indices, steady_audio, strays
from rotorear.monitor.threshold import Calibration, Scores, choose_threshold, robust_std, timeline
from rotorear.monitor.windows import Window, as_clips
from rotorear.runtime.device import choose_device
from rotorear.runtime.torchstate import plain_torch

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
    device = choose_device(settings)
    if (rate := max(_LOWEST_RATE, lowest_rate(sources))) < settings.sr:
        log.info("Listening at %d Hz, the lowest rate among the recordings.", rate)
        settings = replace(settings, sr=rate)
    first = new_detector(settings, device)
    if first.settings.window_seconds != WINDOW_SECONDS:
        raise RotorearError(f"An enrolment listens in windows of {WINDOW_SECONDS} s only.")
    with plain_torch(device):
        lines = LineSpectra(settings.sr).to(device)
        audio, sound, healthy = steady_audio(sources, lines, settings)
    seconds = WINDOW_SECONDS * sum(map(len, audio.values()))
    if seconds < MIN_SECONDS:
        raise RotorearError(
            f"There is too little audio: {seconds} s of steady flight. Enrolment needs "
            f"{MIN_SECONDS} s, and does well from a few minutes in several recordings."
        )

    windows, units = [w for own in audio.values() for w in own], _units_to_hold_out(audio)
    screen = new_detector(replace(settings, detector="spectral", params={}), device)
    clips, screened = (as_clips(windows, lines, detector) for detector in (first, screen))
    typical = np.flatnonzero(~strays(screened, list(units.values()), screen))
    # These very detectors go on to scan. One refitted on everything would score on another scale.
    detectors = [first, *(new_detector(settings, device) for _ in list(units)[1:_FOLDS])]
    held_out: dict[str, Scores] = {}
    for fold, detector in enumerate(detectors):
        unheard = list(units)[fold::_FOLDS]
        detector.fit(clips[np.setdiff1d(typical, np.concatenate([units[u] for u in unheard]))])
        held_out |= {name: detector.score(clips[units[name]]) for name in unheard}
    calibration = _calibrate(held_out, len(audio), seconds, false_alarm_rate)
    return Monitor(detectors, calibration, sound, healthy, lines)


def _units_to_hold_out(audio: dict[str, list[Window]]) -> dict[str, Indices]:
    """Whole recordings, because parts of one are more alike than two flights are. Only one that
    is most of the audio is cut up, since too little would be left without it."""
    ends = np.cumsum([len(windows) for windows in audio.values()])
    units: dict[str, Indices] = {}
    for name, own in zip(audio, np.split(np.arange(ends[-1]), ends[:-1]), strict=True):
        if len(own) > _DOMINANT_SHARE * ends[-1]:
            parts = enumerate(np.array_split(own, _FOLDS), 1)
            units |= {f"{name}, part {number}": part for number, part in parts}
        else:
            units[name] = own
    return units


def _calibrate(
    held_out: dict[str, Scores], recordings: int, seconds: float, rate: float
) -> Calibration:
    spread = robust_std(np.concatenate(list(held_out.values())))
    scores = {name: float(timeline(own, spread).max()) for name, own in held_out.items()}
    threshold = choose_threshold(list(scores.values()), recordings, rate, spread)
    return Calibration(threshold, rate, spread, recordings, seconds, scores)
