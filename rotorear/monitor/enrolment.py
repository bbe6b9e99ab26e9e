"""Fitting to healthy recordings, with a threshold from audio that the fit has not heard."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray

from rotorear.audio import Source, lowest_rate, rebatch
from rotorear.clips import handle_unusable
from rotorear.config import ENROLMENT_DETECTOR, WINDOW_SECONDS, Settings
from rotorear.detectors.base import new_detector
from rotorear.detectors.orders import SYMPTOMS, OrderDetector
from rotorear.errors import RotorearError, UnusableAudioError
from rotorear.features.bands import HealthyProfile, Profile
from rotorear.monitor import selection, selftest
from rotorear.monitor.monitor import Monitor
from rotorear.monitor.recognition import Signature
from rotorear.monitor.records import RECORD, Records
from rotorear.monitor.rules import Rules
from rotorear.monitor.threshold import Calibration, calibrate_detector, calibrate_symptoms
from rotorear.monitor.torchmodel import TorchModel, at_one_level
from rotorear.pages.sound import as_mp3
from rotorear.runtime.device import choose_device

log = logging.getLogger(__name__)

MIN_SECONDS = 20
_LOWEST_RATE = 8000
_FOLDS = 5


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
    if new_detector(settings, device).settings.window_seconds != WINDOW_SECONDS:
        raise RotorearError(f"An enrolment listens in windows of {WINDOW_SECONDS} s only.")
    params = {"blades": blades, "rpm": rpm or 0} | ({} if named else dict(settings.params))
    orders, flights, rules = _select(list(sources), replace(settings, params=params), device)
    windows = np.concatenate(list(flights.values()))
    if (seconds := WINDOW_SECONDS * float(len(windows))) < MIN_SECONDS:
        raise RotorearError(
            f"There is too little audio: {seconds:g} s of steady flight. Enrolment needs "
            f"{MIN_SECONDS} s, and does well from a few minutes in several recordings."
        )
    parts, fold_of = _split(flights, rules)
    settings, folds = replace(settings, sr=orders.settings.sr), fold_of.max() + 1
    detectors = [new_detector(settings, device) for _ in range(folds) if named]
    clips = named_clips = selection.as_clips(flights, orders)
    if named:
        front_end = detectors[0].host_front_end().apply
        levelled = (at_one_level(torch.from_numpy(a)) for a in rebatch([windows["audio"]], 32))
        rows = np.concatenate([front_end(audio.numpy()) for audio in levelled])
        named_clips = selection.as_clips(flights, detectors[0], rows)

    # Each fold is measured by a model of the others, as it is and with faults planted in it.
    held_out, planted = np.empty(len(windows), RECORD), []
    for fold in range(folds):
        inside, model = fold_of == fold, TorchModel(orders, detectors[fold : fold + 1])
        orders.fit(clips[~inside])
        if named:
            detectors[fold].fit(named_clips[~inside])
        held_out[inside] = model.measure(windows["audio"][inside], windows["row"][inside])[0]
        planted.append(selftest.plant(model, windows["audio"][inside], held_out[inside]))

    # Symptoms have physical units, so the folds' limits hold for a last fit to everything. A named
    # detector refitted on everything would have another scale, so those of the folds go on to scan.
    orders.fit(clips)
    sizes = dict(zip(SYMPTOMS, orders.limits.tolist(), strict=True))
    by_part = {name: held_out[part] for name, part in parts.items()}
    draft = Calibration(0.0, false_alarm_rate, 0.0, len(flights), seconds, {})
    by_symptoms = calibrate_symptoms(draft, by_part, sizes, rules)
    calibration = calibrate_detector(draft, by_part, rules) if named else by_symptoms
    records, profiles = (model := TorchModel(orders)).measure(windows["audio"], windows["row"])
    speed = float(np.median(records["rpm"]).round()) if orders.propellers else None
    similarity = _held_out_similarity(model.hertz, profiles, fold_of, speed, rules)
    needed = max(rules.similarity_share * similarity, rules.chance_similarity if speed else 0)
    # A steep envelope correlates well with any falling spectrum, so it needs a higher threshold.
    envelope = 1 - rules.envelope_distance_db**2 / (2 * float(orders.envelope.var()))
    rules = replace(rules, min_envelope_similarity=max(rules.min_envelope_similarity, envelope))
    typical = sorted(parts, key=calibration.held_out.__getitem__)[(len(parts) - 1) // 2]
    middle = windows[parts[typical]][(len(by_part[typical]) - 1) // 2 :][:2]
    return Monitor(
        calibration=calibration,
        rules=replace(rules, min_similarity=min(rules.min_similarity, needed)),
        rpm=speed,
        limits={name: by_symptoms.threshold * x for name, x in by_symptoms.limits.items()},
        model=TorchModel(orders, detectors),
        healthy=HealthyProfile.of(model.hertz, profiles),
        signature=Signature.learn(model.hertz, profiles, speed),
        moment=as_mp3(middle["audio"].ravel(), model.rate),
        smallest_faults=selftest.smallest_caught(planted, calibration) if speed else {},
    )


def _select(
    sources: list[Source], settings: Settings, device: torch.device
) -> tuple[OrderDetector, selection.Flights, Rules]:
    """The steady flight in the recordings, at the lowest rate among those that have any."""
    rate, total, rules = 0, len(sources), Rules()
    left_out: list[UnusableAudioError] = []
    while (lowest := min(settings.sr, max(_LOWEST_RATE, lowest_rate(sources)))) != rate:
        rate = lowest
        chosen = replace(settings, detector=ENROLMENT_DETECTOR, sr=rate)
        orders = cast(OrderDetector, new_detector(chosen, device))
        if flights := selection.read_flights(sources, orders, rules, left_out):
            loud = {source: f[selection.is_loud(f, rules)] for source, f in flights.items()}
            selftest.fit_and_check(orders, selection.as_clips(loud, orders), rules)
            rules = replace(
                rules, bare_motor=not orders.rpm, speed_range=orders.settings.speed_range
            )
            flights = selection.steady_flights(flights, orders, rules, left_out)
        if not (sources := list(flights)) or (left_out and not settings.skip_bad):
            break
    handle_unusable(left_out, total, settings.skip_bad and bool(flights))
    if rate < settings.sr:
        log.info("Listening at %d Hz, the lowest rate among the recordings.", rate)
    return orders, flights, rules


def _split(flights: selection.Flights, rules: Rules) -> tuple[dict[str, slice], NDArray[np.intp]]:
    """The windows of each part that is held out, and each window's fold.

    Parts are whole recordings, because halves of one are more alike than two flights are. Only a
    recording that is most of the audio is cut up, since too little would be left without it.
    """
    parts: dict[str, slice] = {}
    start, total = 0, sum(map(len, flights.values()))
    for number, (source, flight) in enumerate(flights.items(), 1):
        name = f"{source} ({number})" if str(source) in parts else str(source)
        count = _FOLDS if len(flight) > rules.dominant_share * total else 1
        for n, piece in enumerate(np.array_split(flight, count), 1):
            parts[f"{name}, part {n}" if count > 1 else name] = slice(start, start + len(piece))
            start += len(piece)
    lengths = [part.stop - part.start for part in parts.values()]
    return parts, np.repeat(np.arange(len(parts)) % _FOLDS, lengths)


def _held_out_similarity(
    hertz: Profile, profiles: Profile, fold_of: NDArray[np.intp], rpm: float | None, rules: Rules
) -> float:
    """The median similarity of an enrolled stretch to the other folds' templates."""
    records: Records = np.zeros(len(profiles), RECORD)
    for fold in range(fold_of.max() + 1):
        inside = fold_of == fold
        signature = Signature.learn(hertz, profiles[~inside], rpm)
        signature.compare(profiles[inside], rules.stretch, part := records[inside])
        records[inside] = part
    return float(np.median(records["mean_similarity"]))
