"""Fitting a detector to healthy recordings, with a threshold from audio that it has not heard."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from rotorear.audio import Recording, Samples, Source, lowest_rate
from rotorear.bands import HealthyProfile, Profile
from rotorear.clips import Clip, Clips, handle_unusable
from rotorear.config import WINDOW_SECONDS, Settings
from rotorear.detectors import detector_class
from rotorear.detectors.base import Detector
from rotorear.detectors.spectral import SpectralDetector
from rotorear.device import choose_device
from rotorear.errors import RotorearError, UnusableAudioError, listing
from rotorear.field.flight import RotorSound, flying
from rotorear.field.listening import Listener, Measures
from rotorear.field.monitor import Monitor
from rotorear.field.threshold import Calibration, Scores, choose_threshold, timeline
from rotorear.lines import LineSpectra
from rotorear.progress import progress

log = logging.getLogger(__name__)

MAX_HOURS = 4
MIN_SECONDS = 20
ENOUGH_SECONDS = 120
_LOWEST_RATE = 8000
_FOLDS = 5
_STRAY_SPREADS = 5
_OUTLIER_SPREADS = 5


@dataclass(frozen=True)
class _Flight:
    """A recording's windows."""

    source: Source
    audio: Samples
    measures: Measures
    patterns: Profile
    profiles: Profile
    clipped: Sequence[float]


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
    audio, sound, healthy = _steady_audio(sources, lines, settings)
    seconds = WINDOW_SECONDS * sum(map(len, audio.values()))
    if seconds < MIN_SECONDS:
        raise RotorearError(
            f"There is too little audio: {seconds} s of steady flight. Enrolment needs "
            f"{MIN_SECONDS} s, and does well from a few minutes in several recordings."
        )

    # Whole recordings are held out, because parts of one are more alike than two flights are.
    units = audio if len(audio) > 1 else _fifths(audio)
    typical = _without_outliers(units, settings, device)
    # These very detectors go on to scan. One refitted on everything would score on another scale.
    detectors: list[Detector] = []
    held_out: dict[str, Scores] = {}
    for fold in range(min(_FOLDS, len(units))):
        unheard = list(units)[fold::_FOLDS]
        detectors.append(detector := kind(settings, device))
        detector.fit(_clips(typical, [name for name in units if name not in unheard], settings.sr))
        held_out |= {name: detector.score(_clips(units, [name], settings.sr)) for name in unheard}
    calibration = _calibrate(held_out, len(audio), seconds, false_alarm_rate)
    return Monitor(detectors, calibration, sound, healthy, lines)


def describe(calibration: Calibration) -> list[str]:
    """How far the enrolled audio supports the threshold, in plain sentences."""
    c, rate = calibration, f"{100 * calibration.false_alarm_rate:g}%"
    lines = [
        f"Enrolled {c.seconds / 60:.1f} minutes of steady flight from {c.recordings} "
        f"recording{'s' * (c.recordings > 1)}.",
        f"The threshold is {c.threshold:.3g}, for false alarms on {rate} of recordings. Held-out "
        f"healthy audio scored {min(c.held_out.values()):.3g} to {max(c.held_out.values()):.3g}.",
    ]
    if c.recordings < c.recordings_needed:
        lines.append(
            f"That is too few recordings to confirm {rate}, which takes {c.recordings_needed}, so "
            "the threshold is extrapolated with a margin."
        )
    if c.recordings > 1:
        lines.append(
            f"On recordings like these, the rate is below {c.rate_bound:.0%}, at 95% confidence."
        )
    else:
        lines.append("One recording cannot show how flights differ: expect more false alarms.")
    if c.seconds < ENOUGH_SECONDS:
        lines.append(f"There is too little audio to rely on: enrol {ENOUGH_SECONDS} s or more.")
    usual = float(np.median(list(c.held_out.values())))
    far = max(_OUTLIER_SPREADS * c.spread, (max(c.held_out.values()) - usual) / 2)
    if odd := [name for name, score in c.held_out.items() if score > usual + far]:
        lines.append(
            f"These sound unlike the rest. Unless they are healthy, enrol without:{listing(odd)}"
        )
    return lines


def _steady_audio(
    sources: Sequence[Source], lines: LineSpectra, settings: Settings
) -> tuple[dict[str, Samples], RotorSound, HealthyProfile]:
    """Each recording's windows of steady flight, by name, and how those sound."""
    flights, unusable = _listen(sources, lines, settings.sr)
    if not flights:
        handle_unusable(unusable, len(unusable), skip=False)
    sound = RotorSound.of([f.measures for f in flights], [f.patterns for f in flights])
    templates = sound.templates(lines)
    audio: dict[str, Samples] = {}
    profiles = []
    for flight in flights:
        similarity = (flight.patterns @ templates).max(1)
        try:
            steady = flying(flight.source, flight.measures, similarity, flight.clipped, sound)
        except UnusableAudioError as error:
            unusable.append(error)
            continue
        name = str(flight.source)
        audio[f"{name} ({len(audio) + 1})" if name in audio else name] = flight.audio[steady]
        profiles.append(flight.profiles[steady])
    handle_unusable(unusable, len(unusable) + len(audio), settings.skip_bad)
    return audio, sound, HealthyProfile.of(lines, np.concatenate(profiles))


def _listen(
    sources: Sequence[Source], lines: LineSpectra, rate: int
) -> tuple[list[_Flight], list[UnusableAudioError]]:
    flights: dict[bytes, _Flight] = {}
    unusable, room = [], MAX_HOURS * 3600 // WINDOW_SECONDS
    with progress("Listening", len(sources), "file") as bar:
        for source in sources:
            listener, batches = Listener(source, lines, rate), []
            try:
                for heard in listener:
                    batches.append(
                        (heard.audio.cpu().numpy(), heard.measures, heard.pattern, heard.profile)
                    )
                    if (room := room - len(heard.audio)) < 0:
                        raise RotorearError(f"Enrolment takes at most {MAX_HOURS} hours of audio.")
            except UnusableAudioError as error:
                unusable.append(error)
                continue
            audio, measures, patterns, profiles = map(np.concatenate, zip(*batches, strict=True))
            flight = _Flight(source, audio, measures, patterns, profiles, listener.clipped)
            # A copy would be heard in training while its twin is held out.
            if (first := flights.setdefault(measures.tobytes(), flight)) is not flight:
                log.info("%s is a copy of %s, and is left out.", source, first.source)
            bar.update()
    return list(flights.values()), unusable


def _fifths(audio: dict[str, Samples]) -> dict[str, Samples]:
    [(name, windows)] = audio.items()
    return {f"{name}, part {n}": part for n, part in enumerate(np.array_split(windows, _FOLDS), 1)}


def _without_outliers(
    parts: dict[str, Samples], settings: Settings, device: torch.device
) -> dict[str, Samples]:
    """Leave out stray windows, such as a knock or a word, which would blunt the detector."""
    windows = np.concatenate(list(parts.values()))
    halves = [_clips({"": windows[first::2]}, [""], settings.sr) for first in (0, 1)]
    screen, scores = SpectralDetector(settings, device), np.empty(len(windows))
    for first in (0, 1):  # a detector that has heard a stray window would not find it strange
        screen.fit(halves[1 - first])
        own_half = screen.score(halves[first])
        scores[first::2] = (own_half - np.median(own_half)) / (_spread(own_half) + 1e-9)
    own_scores = np.split(scores, np.cumsum([len(part) for part in parts.values()])[:-1])
    return {
        name: part[own <= np.median(own) + _STRAY_SPREADS]
        for (name, part), own in zip(parts.items(), own_scores, strict=True)
    }


def _spread(scores: Scores) -> float:
    """A standard deviation from the median deviation, which outliers do not inflate."""
    return 1.4826 * float(np.median(abs(scores - np.median(scores))))


def _clips(parts: dict[str, Samples], names: Sequence[str], rate: int) -> Clips:
    """Each window of the named parts as a clip."""
    windows = [(f"{name}#{n}", window) for name in names for n, window in enumerate(parts[name])]
    return Clips([Clip(name, Recording(window, rate)) for name, window in windows], rate)


def _calibrate(
    held_out: dict[str, Scores], recordings: int, seconds: float, rate: float
) -> Calibration:
    spread = _spread(np.concatenate(list(held_out.values())))
    scores = {name: float(timeline(own, spread).max()) for name, own in held_out.items()}
    threshold = choose_threshold(list(scores.values()), recordings, rate, spread)
    return Calibration(threshold, rate, spread, recordings, seconds, scores)
