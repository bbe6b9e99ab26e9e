"""Reading the recordings to enrol, and choosing the windows that are fit to learn from."""

import logging
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rotorear.audio import Recording, Samples, Source
from rotorear.clips import Clip, Clips, Rows, fingerprint
from rotorear.config import WINDOW_SECONDS
from rotorear.detectors.base import Detector
from rotorear.detectors.orders import SYMPTOMS, OrderDetector
from rotorear.errors import RotorearError, UnusableAudioError
from rotorear.monitor.gate import GATE, REASONS, State, Windows
from rotorear.monitor.listening import Listener
from rotorear.monitor.recognition import Signature
from rotorear.monitor.records import Mask, rolling_median, runs_of
from rotorear.monitor.rules import Rules
from rotorear.monitor.torchmodel import TorchModel
from rotorear.runtime.progress import progress

log = logging.getLogger(__name__)

MAX_HOURS = 4
_LOSSLESS = (".wav", ".flac", ".aif", ".aiff", ".w64")
_REASONS = REASONS | {
    State.JUDGED: REASONS[State.OFF],
    State.OTHER_SPEED: "is far from the other recordings' speed",
}

# A recording's windows: each one's number, share of clipped samples, audio, and row of `orders`.
Flight = NDArray[np.void]
Flights = dict[Source, Flight]


def read_flights(
    sources: list[Source], orders: OrderDetector, rules: Rules, left_out: list[UnusableAudioError]
) -> Flights:
    """Every recording that can be read. Of two copies, it keeps the lossless one."""
    flights: Flights = {}
    room, front_end = MAX_HOURS * 3600 // WINDOW_SECONDS, orders.host_front_end().apply
    with progress("Listening", len(sources), "file") as bar:
        for source in sorted(sources, key=lambda s: Path(str(s)).suffix.lower() not in _LOSSLESS):
            listener, batches = Listener(source, orders.settings.sr), []
            try:
                for audio, clipped in listener.batches(32):
                    batches.append((np.array(clipped, "f4"), audio, front_end(audio)))
                    if (room := room - len(audio)) < 0:
                        raise RotorearError(f"Enrolment takes at most {MAX_HOURS} hours of audio.")
            except UnusableAudioError as error:
                left_out.append(error)
                continue
            if listener.damage:
                log.warning("%s %s.", source, listener.damage)
            flight = _as_flight(*map(np.concatenate, zip(*batches, strict=True)))
            # A copy would be heard in training while its twin is held out.
            copies = (
                s for s in flights if _correlation(flights[s], flight) > rules.copy_correlation
            )
            if (original := next(copies, None)) is None:
                flights[source] = flight
            else:
                log.info("%s is a copy of %s, and is left out.", source, original)
            bar.update()
    return flights


def _as_flight(clipped: Samples, audio: Samples, rows: Samples) -> Flight:
    fields = [("audio", "f4", audio.shape[1:]), ("row", "f4", rows.shape[1:])]
    dtype = np.dtype([("number", "i4"), ("clipped", "f4"), *fields])
    return np.asarray(np.rec.fromarrays([np.arange(len(audio)), clipped, audio, rows], dtype=dtype))


def _correlation(first: Flight, second: Flight) -> float:
    """Of the spectra's random fine structure, which survives a codec but differs by flight."""
    shared = min(len(first), len(second))
    if max(len(first), len(second)) > shared + 1 or shared < 2:
        return float(np.array_equal(first["row"], second["row"]))
    loudest = np.argsort(first["row"][1:shared, -1])[shared // 2 - 1 :][-16:]
    bands = slice(first["row"].shape[1] // 10, first["row"].shape[1] // 3, 2)  # 80 Hz to 1.8 kHz
    steps = [f["row"][loudest + 1, bands] - f["row"][loudest, bands] for f in (first, second)]
    a, b = (step[:, 4:] - step[:, :-4] for step in steps)
    norms = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return float(np.median((a * b).sum(1) / (norms + 1e-9)))


def is_loud(flight: Flight, rules: Rules) -> Mask:
    """A first guess at where the drone flies."""
    level = flight["row"][:, -1]
    return np.asarray(level > rolling_median(level, rules.stretch).max() - rules.loud_db)


def steady_flights(
    flights: Flights, orders: OrderDetector, rules: Rules, left_out: list[UnusableAudioError]
) -> Flights:
    """What the gate lets through, once `orders` is fitted to the loud windows."""
    model, steady = TorchModel(orders), {}
    measured = {source: model.measure(f["audio"], f["row"]) for source, f in flights.items()}
    loud = np.concatenate([measured[source][1][is_loud(f, rules)] for source, f in flights.items()])
    # Of the mean alone, since a stray recording would get a template to itself.
    signature = Signature(model.hertz, loud.mean(0, keepdims=True), orders.rpm)
    gate = [rule for rule in GATE if rule[1] != State.UNLIKE]
    for source, (records, profiles) in measured.items():
        records["clipped"] = flights[source]["clipped"]
        signature.compare(profiles, rules.stretch, records)
        over = (np.stack([records[name] for name in SYMPTOMS], 1) > orders.limits.tolist()).any(1)
        states = Windows(records, np.asarray(over), rules, orders.rpm).apply(gate)
        chosen = states == State.JUDGED
        for start, stop in runs_of(chosen):  # next to a stop lie the take-off and the landing
            if stop - start > rules.brief:
                chosen[start], chosen[stop - 1] = start == 0, stop == len(chosen)
        if chosen.sum() >= min(2, len(chosen)):
            steady[source] = flights[source][chosen]
        else:
            reason = _REASONS[State(int(np.bincount(states).argmax()))]
            left_out.append(UnusableAudioError(source, reason))
    return steady


def as_clips(flights: Flights, detector: Detector, rows: Samples | None = None) -> Clips:
    """A clip for each window, with these rows of the detector's; by default, those of `orders`."""
    rate = detector.settings.sr
    clips: list[Rows] = []
    for source, flight in flights.items():
        for number, _, audio, row in flight:
            clip = Clip(f"{source}#{number}", Recording(audio, rate))
            row = row if rows is None else rows[len(clips)]
            clips.append(Rows(clip, fingerprint([audio]), 1, [row[None]].copy))
    return Clips(clips, rate, detector.settings.window, detector.front_end_key)
