"""An acoustic tachometer. Speeds are band numbers of `OrderSpectra`, at the shaft frequency."""

import math

import torch
from torch import Tensor, nn

from rotorear.lines.orders import POOL, OrderSpectra, Spectrum, pooled, to_power

SHAFT_HZ = (27.0, 420.0)  # 1,600 to 25,000 RPM
_CLUSTER = 0.056  # the rotors' speeds lie about this far from their mean
_LINE_DB = 4  # noise alone seldom stands this far above the floor


class Tachometer(nn.Module):
    """Finds the cluster of the rotors' speeds with a comb, and tells it from other sounds."""

    speeds: Tensor  # the combs' candidates
    _blade_comb: Tensor
    _shaft_comb: Tensor

    def __init__(self, orders: OrderSpectra) -> None:
        super().__init__()
        self.orders, self.blades = orders, orders.config.blades
        low, high = (orders.offset(hertz / orders.config.lowest_hz) for hertz in SHAFT_HZ)
        margin = orders.offset(SHAFT_HZ[0] / orders.config.lowest_hz)
        self.register_buffer("speeds", torch.arange(low - margin, high + margin, 2), False)
        b = self.blades
        self.register_buffer("_blade_comb", self._comb({b * h: 1 / h for h in range(1, 7)}), False)
        # An unbalanced propeller may leave little but its shaft line standing above the noise.
        shaft_comb = {1: 0.5, b: 1, b + 1: 0.3, 2 * b: 0.7, 3 * b: 0.5, 4 * b: 0.4}
        self.register_buffer("_shaft_comb", self._comb(shaft_comb), False)

    def salience(self, steady: Spectrum) -> Tensor:
        """(n, speeds): the power of the lines that each speed explains as blade-pass harmonics.

        Their weights fall as 1/h, so that half the true speed, which explains them too, loses.
        """
        lines = (to_power(steady.level) - 4 * to_power(steady.floor)).clamp(min=0.0)
        hertz = self.orders.hertz_at(self.speeds)
        allowed = (hertz >= SHAFT_HZ[0]) & (hertz <= SHAFT_HZ[1])
        return pooled(lines * self.orders.hertz) @ self._blade_comb * allowed

    def track(self, steady: Spectrum, expected: Tensor, reach: int) -> Tensor:
        """(n,): the cluster within `reach` bands of an `expected` speed, which fixes the octave."""
        salience = pooled((steady.prominence - 2).clamp(0.0, 15.0)) @ self._shaft_comb
        return self.speeds[(salience - 1e6 * ((self.speeds - expected).abs() > reach)).argmax(1)]

    def is_second_harmonic(self, steady: Spectrum, cluster: Tensor) -> Tensor:
        """(n,): whether the lines halfway between the blade-pass ones are as strong as those.

        Then the true speed is half this one. A healthy rotor's shaft orders leave gaps.
        """
        orders, reach = [self.blades * h / 2 for h in range(1, 7)], self.orders.span(_CLUSTER)
        level = self.orders.around(steady.level, cluster, orders, reach).amax(2)
        lowest = self.orders.around(steady.prominence, cluster, orders[:1], reach).amax((1, 2))
        dips = (level[:, 1:-1:2] + level[:, 3::2]) / 2 - level[:, 2::2]
        return (dips.amax(1) < _LINE_DB) & (lowest > 2 * _LINE_DB)

    def clarity(self, steady: Spectrum, cluster: Tensor) -> Tensor:
        """(n,) dB: how far two low orders of one speed stand above the floor.

        One of them must be the shaft or the blade-pass line: a siren has only higher ones. A
        strong shaft line will do alone, since noise as loud as a gross imbalance hides the rest.
        """
        b = self.blades
        orders, reach = (1, b, b + 1, 2 * b, 3 * b), self.orders.span(2 * _CLUSTER)
        lines = self.orders.around(steady.prominence, cluster, orders, reach).clamp(min=0.0)
        first, second = lines.topk(2, dim=1).values.unbind(1)
        lowest = lines[:, :2].amax(1)
        pair = torch.stack([(first * second).sqrt(), 2 * second, 1.5 * lowest]).amin(0)
        return torch.maximum(pair, lines[:, 0] / 1.5).amax(1)

    def _comb(self, weights: dict[int, float]) -> Tensor:
        """(pooled bands, speeds): the weighted sum of a cluster's width around these orders."""
        bands = pooled(torch.arange(len(self.orders.hertz), dtype=torch.float32)[None])[0]
        comb, width = torch.zeros(len(bands), len(self.speeds)), self.orders.span(_CLUSTER)
        for order, weight in weights.items():
            distance = (bands[:, None] - self.speeds - self.orders.offset(order)) / width
            comb += weight * (-0.5 * distance**2).exp() * (distance.abs() < 2.5)
        return comb * POOL / (width * math.sqrt(2 * math.pi))
