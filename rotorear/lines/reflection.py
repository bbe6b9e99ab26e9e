"""Cancelling a reflection from hard ground, which ripples the spectrum by 10 dB or more."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.features.filterbank import DB_PER_LOG

_DELAYS = (0.6e-3, 7e-3, 2.5e-5)  # seconds: the shortest, the longest and the step
_FITTED_HZ = (500, 5000)  # where rotors make more noise than lines
_TREND_BANDS = 60  # to either side
_DEEPEST_DB = 12.0  # a deeper dip is a codec's cut-off
_WEAKEST, _STRONGEST = 0.3, 0.85  # of the direct sound; real spectra ripple by chance below that


class Reflection(nn.Module):
    """Finds one delayed copy of the sound in the cepstrum, and gives its effect on each band.

    A copy of strength `a` makes a cepstral peak of `a` at its delay, and one of `-a**2 / 2` at
    twice that. A rotor's harmonics make two positive peaks, so they are not mistaken for one.
    """

    def __init__(self, hertz: Tensor) -> None:
        super().__init__()
        low, high = (int((hertz < edge).sum()) for edge in _FITTED_HZ)
        self._fitted, delays = slice(low, high), torch.arange(*_DELAYS)
        fitted = hertz[self._fitted, None]
        phases = 2 * math.pi * fitted * torch.cat([delays, 2 * delays])
        weights = fitted / fitted.sum()  # bands widen with frequency
        self._hertz = nn.Buffer(hertz, persistent=False)
        self._delays = nn.Buffer(delays, persistent=False)
        self._cosines = nn.Buffer(phases.cos() * weights / DB_PER_LOG, persistent=False)

    def forward(self, level: Tensor) -> Tensor:
        """(n, bands) dB -> the dB that the reflection adds to each, or zeros if there is none."""
        level = level[:, self._fitted]
        trend = F.avg_pool1d(level[:, None], 2 * _TREND_BANDS, 12, _TREND_BANDS, False, False)
        trend = F.interpolate(trend, level.shape[1], mode="linear", align_corners=True)
        ripple = (level - trend[:, 0]).clamp(-_DEEPEST_DB, _DEEPEST_DB)
        first, second = (ripple @ self._cosines).split(len(self._delays), dim=1)
        agreed = torch.minimum(first, (-2 * second).clamp(min=0.0).sqrt())
        best = (first + agreed).argmax(1, True)
        strength = first.gather(1, best).clamp(max=_STRONGEST) * (agreed.gather(1, best) > _WEAKEST)
        cosine = (2 * math.pi * self._hertz * self._delays[best]).cos()
        return DB_PER_LOG * torch.log(1 + strength.square() + 2 * strength * cosine)
