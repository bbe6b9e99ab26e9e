"""Where in frequency a sound differs from healthy ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Profile = NDArray[np.float32]  # a level in dB for each band

_SPREAD_FLOOR_DB = 0.5
_NOTABLE = 2.5  # standard deviations of the healthy sound
_EDGE = 1.5  # a band reaches as far as its deviation stays above this


@dataclass(frozen=True)
class Band:
    """A frequency range, and by how many dB it is above (or, if negative, below) healthy."""

    low_hz: int
    high_hz: int
    difference_db: float

    def __str__(self) -> str:
        return f"{self.low_hz}-{self.high_hz} Hz ({self.difference_db:+.0f} dB)"


@dataclass(frozen=True)
class HealthyProfile:
    """The mean and the standard deviation of healthy windows' profiles, band by band."""

    hertz: Profile
    mean: Profile
    spread: Profile

    @classmethod
    def of(cls, hertz: Profile, healthy: Profile) -> HealthyProfile:
        spread = np.hypot(healthy.std(0), np.float32(_SPREAD_FLOOR_DB))
        return cls(hertz, healthy.mean(0), spread)

    def deviations(self, profile: Profile, *, most: int = 3, at_least: int = 0) -> list[Band]:
        """The bands in which a profile is notably off, the furthest off first."""
        difference = profile - self.mean
        distance = difference / self.spread
        bands: list[Band] = []
        while len(bands) < most:
            peak = int(np.abs(distance).argmax())
            if abs(distance[peak]) < _NOTABLE and len(bands) >= at_least:
                break
            edge = min(_EDGE, abs(distance[peak]))
            outside = np.flatnonzero(distance * np.sign(distance[peak]) < edge)
            low = outside[outside < peak].max(initial=0)
            high = outside[outside > peak].min(initial=len(distance) - 1)
            low_hz, high_hz = (round(float(self.hertz[n])) for n in (low, high))
            bands.append(Band(low_hz, high_hz, round(float(difference[peak]), 1)))
            distance[low : high + 1] = 0
        return bands
