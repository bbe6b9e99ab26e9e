"""Choosing, from the recordings to enrol, the audio that is fit to learn from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rotorear.audio import Samples, Source
from rotorear.clips import Clips, handle_unusable
from rotorear.config import WINDOW_SECONDS, Settings
from rotorear.detectors.base import Detector
from rotorear.errors import RotorearError, UnusableAudioError
from rotorear.lines import LineSpectra
from rotorear.lines.bands import HealthyProfile, Profile
from rotorear.monitor.flight import Mask, RotorSound, steady_flight
from rotorear.monitor.listening import Listener, Measures
from rotorear.monitor.threshold import robust_std
from rotorear.monitor.windows import Window
from rotorear.runtime.progress import progress

log = logging.getLogger(__name__)

Indices = NDArray[np.intp]

MAX_HOURS = 4
_STRAY_SPREADS = 5


@dataclass(frozen=True)
class _Flight:
    """A recording's windows."""

    source: Source
    windows: list[tuple[Samples, Samples]]  # audio and spectra
    measures: Measures
    patterns: Profile
    profiles: Profile
    clipped: Sequence[float]


def steady_audio(
    sources: Sequence[Source], lines: LineSpectra, settings: Settings
) -> tuple[dict[str, list[Window]], RotorSound, HealthyProfile]:
    """Each recording's windows of steady flight, by name, and how those sound."""
    flights, unusable = _listen(sources, lines, settings.sr)
    if not flights:
        handle_unusable(unusable, len(unusable), skip=False)
    sound = RotorSound.of([f.measures for f in flights], [f.patterns for f in flights])
    templates = sound.templates(lines)
    audio: dict[str, list[Window]] = {}
    profiles = []
    for flight in flights:
        similarity = (flight.patterns @ templates).max(1)
        try:
            steady = steady_flight(
                flight.source, flight.measures, similarity, flight.clipped, sound
            )
        except UnusableAudioError as error:
            unusable.append(error)
            continue
        name = str(flight.source)
        name = f"{name} ({len(audio) + 1})" if name in audio else name
        audio[name] = [Window(f"{name}#{n}", *flight.windows[n]) for n in np.flatnonzero(steady)]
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
            windows: list[tuple[Samples, Samples]] = []
            try:
                for heard in listener:
                    windows += zip(
                        heard.audio.cpu().numpy(), heard.spectra.cpu().numpy(), strict=True
                    )
                    batches.append((heard.measures, heard.pattern, heard.profile))
                    if (room := room - len(heard.audio)) < 0:
                        raise RotorearError(f"Enrolment takes at most {MAX_HOURS} hours of audio.")
            except UnusableAudioError as error:
                unusable.append(error)
                continue
            measures, patterns, profiles = map(np.concatenate, zip(*batches, strict=True))
            flight = _Flight(source, windows, measures, patterns, profiles, listener.clipped)
            # A copy would be heard in training while its twin is held out.
            if (first := flights.setdefault(measures.tobytes(), flight)) is not flight:
                log.info("%s is a copy of %s, and is left out.", source, first.source)
            bar.update()
    return list(flights.values()), unusable


def strays(clips: Clips, units: Sequence[Indices], screen: Detector) -> Mask:
    """Stray windows, such as a knock or a word, which would blunt the detector."""
    scores = np.empty(len(clips))
    for first in (0, 1):  # a detector that has heard a stray window would not find it strange
        screen.fit(clips[1 - first :: 2])
        own_half = screen.score(clips[first::2])
        scores[first::2] = (own_half - np.median(own_half)) / (robust_std(own_half) + 1e-9)
    return np.concatenate([scores[own] > np.median(scores[own]) + _STRAY_SPREADS for own in units])
