"""The benchmark's data sets. Each takes seconds to make and up to 0.7 GB, so none is kept."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from mix_flights import mix_flights

from rotorear.challenge.simulated import simulate

Builder = Callable[[Path], object]  # writes a data set into a new folder

NOISE_OF_SET = {"quiet": "quiet", "flights": "challenge", "harsh": "harsh"}


def builders(recordings: Path | None, deals: int) -> dict[str, list[Builder]]:
    """For each set, what writes each of its deals. A simulation has only one."""
    if recordings is None:
        return {"simulated": [simulate], "hard-synthetic": [partial(simulate, hard=True)]}
    flights: dict[str, list[Builder]] = {
        name: [partial(mix_flights, recordings, noise=noise, deal=deal) for deal in range(deals)]
        for name, noise in NOISE_OF_SET.items()
    }
    hard = partial(simulate, hard=True, noise=recordings / "noise")
    return flights | {"simulated": [simulate], "hard": [hard]}
