"""Outdoor-like background noise: wind, water, traffic, voices, birds and insects."""

from collections.abc import Callable

import numpy as np

from rotorear.simulator.signals import (
    RATE,
    Curve,
    Signal,
    coloured,
    from_db,
    harmonics,
    turns,
    unit,
    wander,
)

Rng = np.random.Generator


def _swell(rng: Rng, samples: int, seconds: float, depth_db: float) -> Signal:
    return 10 ** (wander(rng, samples, seconds) * (depth_db / 20))


def _bursts(rng: Rng, samples: int, seconds: float, rarity: float) -> Signal:
    return (wander(rng, samples, seconds) - rarity).clip(0, 1)


def _wind(rng: Rng, samples: int) -> Signal:
    corner, slope = rng.uniform(60, 250), rng.uniform(0.9, 1.4)
    rumble = coloured(rng, samples, lambda f: f / (f + 30) / (1 + f / corner) ** slope)
    return rumble * _swell(rng, samples, 1.2, 4)


def _water(rng: Rng, samples: int) -> Signal:
    centre = rng.uniform(500, 2500)
    rush = coloured(rng, samples, lambda f: np.sqrt(f / centre) / (1 + (f / centre) ** 1.3))
    return rush * _swell(rng, samples, 0.04, 2) * _swell(rng, samples, 3, 2)


def _traffic(rng: Rng, samples: int) -> Signal:
    tyres = coloured(rng, samples, lambda f: f / (f + 60) / (1 + (f / 900) ** 2) / f**0.3)
    firing = rng.uniform(25, 70) * _swell(rng, samples, 4, 1)
    engine = harmonics(rng, turns(firing), rng.random(20) / np.arange(1, 21))
    return (tyres + unit(engine) * _bursts(rng, samples, 3, -0.3)) * _swell(rng, samples, 2.5, 4)


def _voices(rng: Rng, samples: int) -> Signal:
    crowd = coloured(rng, samples, lambda f: f**2 / (f + 200) ** 2 / (1 + (f / 600) ** 1.6)) / 3
    for _ in range(3):
        pitch = rng.uniform(100, 230)
        hertz: Curve = pitch * np.arange(1.0, 21.0)
        formants = sum(
            1 / (1 + ((hertz - rng.normal(f, f / 6)) / 150) ** 2) for f in (500, 1500, 2500)
        )
        voice = harmonics(rng, turns(pitch * _swell(rng, samples, 0.25, 1)), formants / hertz**0.7)
        crowd += unit(voice) * _bursts(rng, samples, 0.12, 0) * _bursts(rng, samples, 2, -0.3)
    return crowd


def _birds(rng: Rng, samples: int) -> Signal:
    song = np.zeros(samples, np.float32)
    for _ in range(3):
        pitch = rng.uniform(1800, 4500) * _swell(rng, samples, 0.04, 1.2)
        chirps = _bursts(rng, samples, 0.06, 0.3) * _bursts(rng, samples, 1.5, 0)
        song += harmonics(rng, turns(pitch), np.ones(1)) * chirps
    return song


def _insects(rng: Rng, samples: int) -> Signal:
    centre = rng.uniform(3500, 6500)
    shrill = coloured(rng, samples, lambda f: 1 / (1 + ((f - centre) / 200) ** 2))
    return shrill * _swell(rng, samples, 0.02, 4)


# Each site's sources, with their typical levels in dB.
SITES: dict[str, dict[Callable[[Rng, int], Signal], float]] = {
    "pond": {_water: 0, _birds: -8, _wind: -4},
    "hill": {_wind: 0, _insects: -14, _birds: -14},
    "gate": {_traffic: 0, _voices: -8, _wind: -6},
    "park": {_birds: -4, _wind: 0, _voices: -8},
    "square": {_voices: 0, _traffic: -6, _water: -12},
    "crossing": {_traffic: 0, _wind: -10},
}
TRACK_SAMPLES = 16 * RATE


def record_ambience(site: str, rng: Rng) -> Signal:
    """One take at a site. Every take has other sources and another balance."""
    track = np.zeros(TRACK_SAMPLES, np.float32)
    for source, level_db in SITES[site].items():
        track += unit(source(rng, TRACK_SAMPLES)) * np.float32(from_db(rng.normal(level_db, 3)))
    return track
