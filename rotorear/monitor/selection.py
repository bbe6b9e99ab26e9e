"""Reading the recordings to enrol, and choosing the windows that are fit to learn from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from rotorear.audio import Recording, Samples, Source, rebatch
from rotorear.clips import Clip, Clips, Rows, fingerprint
from rotorear.config import WINDOW_SECONDS
from rotorear.detectors.base import Detector
from rotorear.detectors.orders import SYMPTOMS, OrderDetector
from rotorear.errors import RotorearError, UnusableAudioError
from rotorear.lines.bands import Profile
from rotorear.monitor.gate import UNHEARD, Gate, State
from rotorear.monitor.listening import Listener
from rotorear.monitor.records import Records, runs_of
from rotorear.monitor.scanning import NO_ROTORS
from rotorear.monitor.threshold import sustained
from rotorear.monitor.torchmodel import TorchModel, at_one_level, to_records
from rotorear.runtime.progress import progress
from rotorear.runtime.torchstate import plain_torch

log = logging.getLogger(__name__)

MAX_HOURS = 4
_LOSSLESS = (".wav", ".flac", ".aif", ".aiff", ".w64")
_TWIN_CORRELATION = 0.6  # two flights of one mission reach 0.2, and a 16 kbit/s copy 0.8
_LOUD_DB = 10
_MOTOR_LINES_DB = 8

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Flight:
    """Windows of one recording."""

    source: Source
    numbers: Indices
    audio: Samples  # at one level
    rows: Samples  # of the order detector
    clipped: Samples

    def __len__(self) -> int:
        return len(self.numbers)

    def only(self, chosen: NDArray[np.bool_]) -> "Flight":
        kept = {
            name: getattr(self, name)[chosen] for name in ("numbers", "audio", "rows", "clipped")
        }
        return replace(self, **kept)


def read_flights(
    sources: Sequence[Source], orders: OrderDetector
) -> tuple[list[Flight], list[UnusableAudioError]]:
    """Every recording that can be read, once."""
    flights: list[Flight] = []
    unusable, room = [], MAX_HOURS * 3600 // WINDOW_SECONDS
    front_end = orders.host_front_end().apply
    with progress("Listening", len(sources), "file") as bar:
        for source in sources:
            listener, batches = Listener(source, orders.settings.sr), []
            try:
                for audio, clipped in listener.batches(32):
                    levelled = at_one_level(torch.from_numpy(audio)).numpy()
                    batches.append((levelled, front_end(audio), np.array(clipped, "f4")))
                    if (room := room - len(audio)) < 0:
                        raise RotorearError(f"Enrolment takes at most {MAX_HOURS} hours of audio.")
            except UnusableAudioError as error:
                unusable.append(error)
                continue
            if listener.damage:
                log.warning("%s %s.", source, listener.damage)
            columns = [np.concatenate(column) for column in zip(*batches, strict=True)]
            _add_once(flights, Flight(source, np.arange(len(columns[0])), *columns), orders)
            bar.update()
    return flights, unusable


def _add_once(flights: list[Flight], new: Flight, orders: OrderDetector) -> None:
    """A copy, even in another codec, would be heard in training while its twin is held out."""

    def likeness(old: Flight) -> float:
        """The correlation of each band's chance ups and downs, which no second flight repeats."""
        shared = min(len(old), len(new))
        if max(len(old), len(new)) > shared + 1 or shared < 2:
            return float(np.array_equal(old.rows, new.rows))
        loudest = np.argsort(old.rows[1:shared, -1])[shared // 2 - 1 :][-16:]
        bands = slice(orders.orders.offset(4), orders.orders.offset(64), 2)
        steps = [f.rows[loudest + 1, bands] - f.rows[loudest, bands] for f in (old, new)]
        first, second = (step[:, 4:] - step[:, :-4] for step in steps)
        norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
        return float(np.median((first * second).sum(1) / (norms + 1e-9)))

    for number, old in enumerate(flights):
        if likeness(old) > _TWIN_CORRELATION:
            if _is_lossless(new) and not _is_lossless(old):
                flights[number], old, new = new, new, old
            log.info("%s is a copy of %s, and is left out.", new.source, old.source)
            return
    flights.append(new)


def _is_lossless(flight: Flight) -> bool:
    return Path(str(flight.source)).suffix.lower() in _LOSSLESS


def steady_flights(
    flights: Sequence[Flight], orders: OrderDetector
) -> tuple[list[Flight], list[UnusableAudioError]]:
    """Each recording's steady flight, as told by a first fit to the loud windows of them all."""
    loud = [f.only(f.rows[:, -1] > sustained(f.rows[:, -1]).max() - _LOUD_DB) for f in flights]
    orders.fit(as_clips(loud, orders, reuse_rows=True))
    gate, steady, unusable = Gate(bool(orders.propellers)), [], []
    running = gate.propellers or _has_lines(np.concatenate([f.rows for f in loud]), orders)
    for flight in flights:
        records = measure(flight, orders)[0]
        symptoms = np.stack([records[name] for name in SYMPTOMS], 1)
        over = np.asarray((symptoms > orders.limits.tolist()).any(1))
        states = gate.states(records, over)
        chosen = (states == State.JUDGED) & running
        for start, stop in runs_of(chosen):  # next to a stop lie the take-off and the landing
            if stop - start > gate.shortest_run:
                chosen[start], chosen[stop - 1] = start == 0, stop == len(chosen)
        if chosen.any() and np.mean(over[chosen]) < 0.25:  # then those are knocks or words
            chosen &= ~over
        if chosen.sum() >= min(2, len(flight)):
            steady.append(flight.only(chosen))
            continue
        clipped, reason = np.mean(states == State.CLIPPED) > 0.25, NO_ROTORS
        if np.mean(states == State.FOREIGN) > 0.5:
            reason += " near the other recordings' speed"
        unusable.append(
            UnusableAudioError(flight.source, UNHEARD[State.CLIPPED] if clipped else reason)
        )
    return steady, unusable


def _has_lines(rows: Samples, orders: OrderDetector) -> bool:
    """Whether there is any machine at all: even a bare motor whines."""
    with plain_torch(orders.device):
        some = torch.from_numpy(rows[:: 1 + len(rows) // 256]).to(orders.device)
        whine = orders.orders.unpack(some).steady.prominence[:, orders.orders.hertz > 1000]
        return bool(whine.amax(1).median() > _MOTOR_LINES_DB)


def measure(flight: Flight, orders: OrderDetector) -> tuple[Records, Profile]:
    model = TorchModel(orders)
    with plain_torch(orders.device):
        batches = torch.from_numpy(flight.rows).split(model.batch_size)
        parts = [to_records(*model.of_rows(rows.to(orders.device))) for rows in batches]
    records, profiles = map(np.concatenate, zip(*parts, strict=True))
    records["clipped"] = flight.clipped
    return records, profiles


def as_clips(flights: Sequence[Flight], detector: Detector, *, reuse_rows: bool = False) -> Clips:
    """A clip for each window, with a detector's rows of it."""
    key, front_end = detector.host_front_end()
    rate, clips = detector.settings.sr, []
    for flight in flights:
        rows = flight.rows
        if not reuse_rows:
            rows = np.concatenate([*map(front_end, rebatch([flight.audio], 32))])
        for number, audio, row in zip(flight.numbers, flight.audio, rows, strict=True):
            clip = Clip(f"{flight.source}#{number}", Recording(audio, rate))
            clips.append(Rows(clip, fingerprint([audio]), 1, [row[None]].copy))
    return Clips(clips, rate, detector.settings.window, key)
