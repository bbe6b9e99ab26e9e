"""One drone's weeks in service, as recordings: a propeller wears, and a motor drags."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from rotorear.simulator.ambience import SITES, record_ambience
from rotorear.simulator.drone import MANOEUVRES, build_airframe, record_flight
from rotorear.simulator.signals import RATE, Signal, unit

_LEG = 5 * RATE  # samples of each manoeuvre
# Added to the nearest rotor's odd orders, flight by flight. Then its propeller is replaced.
_WEAR_DB = (0, 0, 0, 3, 6, 9, 12, 16, 21, 0, 0)
_NOISE = 0.25  # of the drone's amplitude


def service_history(today: datetime) -> Iterator[tuple[str, Signal]]:
    """Each recording's name, under healthy/ or flights/, and its sound."""
    rng = np.random.default_rng(0)
    frame = build_airframe("A", rng)
    tracks = [unit(record_ambience(site, rng)) for site in SITES]

    def fly(wear_db: float = 0, faults: str = "N N N N N N") -> Signal:
        levels_db = frame.levels_db.copy()
        levels_db[:, 0, 0::2] += wear_db
        worn = replace(frame, levels_db=levels_db, shaft_hz=frame.shaft_hz * rng.normal(1, 0.015))
        legs = zip(rng.permutation(list(MANOEUVRES)), faults.split(), strict=True)
        sound = np.concatenate(
            [record_flight(worn, way, fault, _LEG, rng).heard[0] for way, fault in legs]
        )
        noise = np.resize(tracks[rng.integers(len(tracks))], len(sound))
        return np.asarray(sound + _NOISE * sound.std() * noise)

    for number in range(1, 9):
        yield f"healthy/{number}", fly()
    flights = [fly(wear_db) for wear_db in _WEAR_DB]
    flights += [
        _NOISE * tracks[0],
        fly(),
        fly(faults="N N N MF1 MF1 MF1"),
        fly(faults="N N PC1 PC1 PC1 PC1"),
    ]
    for number, sound in enumerate(flights, 1):
        day = today - timedelta(days=3 * (len(flights) - number))
        yield f"flights/{day:%Y-%m-%d}_0930", sound
