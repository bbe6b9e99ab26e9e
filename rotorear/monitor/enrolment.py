"""Fitting to healthy recordings, with a threshold from audio that the fit has not heard."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from rotorear.audio import Samples, Source, lowest_rate
from rotorear.clips import handle_unusable
from rotorear.config import ENROLMENT_DETECTOR, WINDOW_SECONDS, Settings
from rotorear.detectors.base import Detector, construct, new_detector
from rotorear.detectors.orders import SYMPTOMS, OrderDetector, OrderDetectorConfig
from rotorear.errors import RotorearError
from rotorear.lines.bands import HealthyProfile
from rotorear.lines.orders import pooled
from rotorear.monitor.gate import Gate
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.records import Records
from rotorear.monitor.selection import (
    Flight,
    Indices,
    as_clips,
    measure,
    read_flights,
    steady_flights,
)
from rotorear.monitor.threshold import (
    Calibration,
    Scores,
    choose_limit,
    choose_threshold,
    lasting,
    robust_std,
    symptom_threshold,
    timeline,
)
from rotorear.monitor.torchmodel import TorchModel
from rotorear.pages.sound import as_mp3
from rotorear.runtime.device import choose_device

log = logging.getLogger(__name__)

MIN_SECONDS = 20
_LOWEST_RATE = 8000
_FOLDS = 5
_DOMINANT_SHARE = 0.6
_OWN_MANOEUVRE = 1.3  # times the limit
_BASELINE_ERROR = 1 / 3  # of the limit, with one recording


def enroll(
    sources: Sequence[Source],
    settings: Settings,
    false_alarm_rate: float,
    *,
    blades: int = 2,
    rpm: float | None = None,
) -> Monitor:
    if not 0 < false_alarm_rate <= 0.5:
        raise RotorearError(
            f"The false-alarm rate must be above 0 and at most 0.5 (50%), not {false_alarm_rate:g}."
        )
    if not sources:
        raise RotorearError("There are no recordings to enrol.")
    device, named = choose_device(settings), settings.detector != ENROLMENT_DETECTOR
    if named:  # a wrong name or parameter is refused before the long work
        _require_window(new_detector(settings, device))
    params = {"blades": blades, "rpm": rpm or 0} | ({} if named else dict(settings.params))
    orders, flights = _listen(sources, replace(settings, params=params), device)
    seconds = WINDOW_SECONDS * float(sum(map(len, flights)))
    if seconds < MIN_SECONDS:
        raise RotorearError(
            f"There is too little audio: {seconds:g} s of steady flight. Enrolment needs "
            f"{MIN_SECONDS} s, and does well from a few minutes in several recordings."
        )
    units = _units_to_hold_out(flights)
    calibration = Calibration(0.0, false_alarm_rate, 0.0, len(flights), seconds, {})
    calibration = _fit_orders(orders, units, calibration)
    limits = {name: limit * calibration.threshold for name, limit in calibration.limits.items()}
    folds: list[Detector] = []
    if named:
        folds, calibration = _fit_named(
            replace(settings, sr=orders.settings.sr), device, units, calibration
        )
    records, profiles = map(
        np.concatenate, zip(*(measure(f, orders) for f in flights), strict=True)
    )
    gate, hertz = Gate(bool(orders.propellers)), pooled(orders.orders.hertz[None])[0].cpu().numpy()
    speed = float(np.median(records["rpm"]).round()) if gate.propellers else None
    healthy = HealthyProfile.at(hertz, profiles)
    moment = as_mp3(_typical_moment(units, calibration.held_out), orders.settings.sr)
    return Monitor(TorchModel(orders, folds), calibration, gate, healthy, speed, limits, moment)


def _typical_moment(units: dict[str, Flight], scores: dict[str, float]) -> Samples:
    """Two windows on end, from the middle of the recording with the median score."""
    flight = units[sorted(units, key=scores.__getitem__)[(len(units) - 1) // 2]]
    middle = len(flight) // 2
    pairs = np.flatnonzero(np.diff(flight.numbers) == 1).tolist()
    first = min(pairs, key=lambda start: abs(start - middle), default=middle)
    return flight.audio[first : first + 1 + bool(pairs)].ravel()


def _listen(
    sources: Sequence[Source], settings: Settings, device: torch.device
) -> tuple[OrderDetector, list[Flight]]:
    """The steady flight in the recordings, at the lowest rate among those that have any."""
    rate, total = 0, len(sources)
    left_out = []
    while (lowest := min(settings.sr, max(_LOWEST_RATE, lowest_rate(sources)))) != rate:
        rate = lowest
        config = settings.pick(OrderDetectorConfig, detector=ENROLMENT_DETECTOR, sr=rate)
        _require_window(orders := cast(OrderDetector, construct(OrderDetector, config, device)))
        flights, unusable = read_flights(sources, orders)
        if flights:
            flights, idle = steady_flights(flights, orders)
            unusable += idle
        left_out += unusable
        if not flights or (left_out and not settings.skip_bad):
            break
        sources = [flight.source for flight in flights]
    handle_unusable(left_out, total, settings.skip_bad and bool(flights))
    if rate < settings.sr:
        log.info("Listening at %d Hz, the lowest rate among the recordings.", rate)
    return orders, flights


def _require_window(detector: Detector) -> None:
    if detector.settings.window_seconds != WINDOW_SECONDS:
        raise RotorearError(f"An enrolment listens in windows of {WINDOW_SECONDS} s only.")


def _units_to_hold_out(flights: Sequence[Flight]) -> dict[str, Flight]:
    """Whole recordings, because parts of one are more alike than two flights are. Only one that
    is most of the audio is cut up, since too little would be left without it."""
    total = sum(map(len, flights))
    units: dict[str, Flight] = {}
    for number, flight in enumerate(flights, 1):
        name = f"{flight.source} ({number})" if str(flight.source) in units else str(flight.source)
        if len(flight) > _DOMINANT_SHARE * total:
            part = np.arange(len(flight)) * _FOLDS // len(flight)
            units |= {f"{name}, part {n + 1}": flight.only(part == n) for n in range(_FOLDS)}
        else:
            units[name] = flight
    return units


def _folds(units: dict[str, Flight]) -> list[tuple[Indices, dict[str, Indices]]]:
    """For each fold, the windows to fit on, and those of each unit that it holds out."""
    owner = np.repeat(np.arange(len(units)), [len(flight) for flight in units.values()])
    return [
        (
            np.flatnonzero(owner % _FOLDS != fold),
            {
                name: np.flatnonzero(owner == n)
                for n, name in enumerate(units)
                if n % _FOLDS == fold
            },
        )
        for fold in range(min(_FOLDS, len(units)))
    ]


def _fit_orders(orders: OrderDetector, units: dict[str, Flight], draft: Calibration) -> Calibration:
    """Symptoms have physical units, so limits from the folds hold for a last fit to everything."""
    clips = as_clips(list(units.values()), orders, reuse_rows=True)
    records: dict[str, Records] = {}
    for heard, unheard in _folds(units):
        orders.fit(clips[heard])
        records |= {name: measure(units[name], orders)[0] for name in unheard}
    orders.fit(clips)
    limits, rate = {}, draft.false_alarm_rate
    for name, size in zip(SYMPTOMS, orders.limits.tolist(), strict=True):
        if np.isfinite(size):
            seen = [float(lasting(own[name]).max()) for own in records.values()]
            if name == "off_speed":
                seen = _scatter_of_patterns(seen, _OWN_MANOEUVRE * size)
            if name == "imbalance":  # a few recordings may all be from a well-balanced day
                size *= 1 + _BASELINE_ERROR / draft.recordings
            limits[name] = choose_limit(seen, rate, size)
    calibration = replace(draft, threshold=symptom_threshold(rate), limits=limits)
    held_out = {name: float(calibration.timeline(records[name]).max()) for name in units}
    return replace(calibration, held_out=held_out)


def _scatter_of_patterns(distances: list[float], far: float) -> list[float]:
    """Patterns that are `far` from all others are manoeuvres of their own, not scatter. If most
    are, so are the rest. What is left gets a margin for the flights to come."""
    scatter = np.median(distances) < far
    return [1.15 * distance if scatter and distance < far else 0 for distance in distances]


def _fit_named(
    settings: Settings, device: torch.device, units: dict[str, Flight], draft: Calibration
) -> tuple[list[Detector], Calibration]:
    """These very detectors go on to scan. One refitted on everything would have another scale."""
    folds = _folds(units)
    detectors = [new_detector(settings, device) for _ in folds]
    clips = as_clips(list(units.values()), detectors[0])
    scores: dict[str, Scores] = {}
    for detector, (heard, unheard) in zip(detectors, folds, strict=True):
        detector.fit(clips[heard])
        scores |= {name: detector.score(clips[own]) for name, own in unheard.items()}
    spread = robust_std(np.concatenate(list(scores.values())))
    held_out = {name: float(timeline(own, spread).max()) for name, own in scores.items()}
    rate = draft.false_alarm_rate
    threshold = choose_threshold(list(held_out.values()), draft.recordings, rate, spread)
    return detectors, replace(
        draft, threshold=threshold, spread=spread, held_out=held_out, limits={}
    )
