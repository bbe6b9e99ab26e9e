"""An acoustic tachometer. A speed is the band of `OrderSpectra` that holds the shaft frequency."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.lines.orders import POOL, OrderSpectra, Spectra, Spectrum, pooled, to_power

SHAFT_HZ = (27.0, 420.0)  # 1,600 to 25,000 RPM
_LINE_DB = 4  # noise alone seldom stands this far above the floor
_CLUSTER = 0.056  # the rotors' speeds lie about this far from their mean
_MAINS_HZ, _MAINS_TOP_HZ = (50, 60), 760
_HUM_WEIGHT = 0.03  # of a line at a harmonic of the mains, in the search for the speed
_HIGH_ORDERS = (8.75, 32.75)
_HIGHEST_DB = 15.0  # no one line counts for more
_RIPPLE_DB, _ALTERNATION = 0.4, 0.15
_RIPPLE_SCALE = 12  # makes the high orders' mean ripple comparable to the height of one low line


class Tachometer(nn.Module):
    """Finds the rotors' common speed, by laying a comb of harmonics over the spectrum.

    The comb has the low orders or, for a microphone whose wind noise buries those, the high ones.
    """

    def __init__(self, orders: OrderSpectra) -> None:
        super().__init__()
        self.orders, self.blades = orders, orders.config.blades
        self.uses_high_orders = False
        low, high = map(orders.band_of, SHAFT_HZ)
        self.speeds = nn.Buffer(torch.arange(0, high + low, 2), persistent=False)  # the candidates
        # An unbalanced propeller may leave little but its shaft line standing above the noise.
        b = self.blades
        weights = {1: 0.5, b: 1, b + 1: 0.3, 2 * b: 0.7, 3 * b: 0.5, 4 * b: 0.4}
        self._shaft_comb = nn.Buffer(self._comb(weights), persistent=False)
        self._high_comb: Tensor = nn.Buffer(torch.empty(0), persistent=False)
        bands = torch.cat([self._near_mains(1.2), orders.hertz[:, None] < _MAINS_TOP_HZ], dim=1)
        self._mains_bands = nn.Buffer(bands * orders.hertz[:, None], persistent=False)

    def use_high_orders(self, use: bool) -> None:
        """The comb is a cosine with a crest at each shaft order, and another at each blade-pass."""
        self.uses_high_orders = use
        if use and not len(self._high_comb):
            self._high_comb = self._cosine(self.speeds, 1) + self._cosine(self.speeds, self.blades)

    def search(self, spectra: Spectra) -> Tensor:
        """The one speed, of all that are allowed, that best explains these windows."""
        fine, steady = spectra.fine, spectra.steady
        if self.uses_high_orders:
            salience = self._salience(steady)
        else:
            lines = (to_power(fine.level) - 4 * to_power(fine.floor)).clamp(min=0.0)
            lines = lines * torch.where(self._near_mains(2.5).any(1), _HUM_WEIGHT, 1.0)
            # The weights fall as 1/h, so that half the speed, which explains the lines too, loses.
            comb = self._comb({self.blades * h: 1 / h for h in range(1, 7)})
            salience = F.normalize(pooled(lines * self.orders.hertz) @ comb, p=math.inf)
        hertz = self.orders.hertz_at(self.speeds)
        allowed = (hertz >= SHAFT_HZ[0]) & (hertz <= SHAFT_HZ[1])
        speed = self.speeds[(salience.mean(0) * allowed).argmax()].float()
        if self.uses_high_orders:
            # Lines that are evenly spaced may be shaft orders. Then every other one is higher.
            faster = speed[None] + self.orders.offset(self.blades)
            lines = steady.prominence.clamp(0.0, _HIGHEST_DB).mean(0)
            ripple, alternation = (lines @ self._cosine(faster, k)[:, 0] for k in (1, self.blades))
            alternates = ripple > _RIPPLE_DB and alternation > _ALTERNATION * ripple
            return faster[0] if alternates else speed
        if self.orders.hertz_at(speed) < 2 * SHAFT_HZ[0]:
            return speed
        # The second harmonic may be the loudest. Then the lines halfway between leave no gap.
        clusters = self.track(steady, speed, self.orders.span(4 * _CLUSTER))
        is_second_harmonic = self.deepest_gap(steady, clusters) < _LINE_DB
        is_second_harmonic &= self._is_clear(fine, clusters, self.blades / 2)
        return speed - self.orders.offset(2) * is_second_harmonic

    def track(self, steady: Spectrum, expected: Tensor, reach: int) -> Tensor:
        """(n,): the middle of the rotors' speeds, within `reach` bands of the `expected` one."""
        too_far = (self.speeds - expected).abs() > reach
        return self.speeds[(self._salience(steady) - 1e6 * too_far).argmax(1)]

    def line_snr(self, steady: Spectrum, clusters: Tensor) -> Tensor:
        """(n,) dB: how far two low orders of one speed stand above the floor.

        One of them must be the shaft or the blade-pass line, since a siren has only higher ones.
        A strong shaft line will do alone: noise as loud as a gross imbalance hides the rest.
        """
        if self.uses_high_orders:
            return _RIPPLE_SCALE * self._salience(steady).gather(1, clusters[:, None] // 2)[:, 0]
        b = self.blades
        orders, reach = (1, b, b + 1, 2 * b, 3 * b), self.orders.span(2 * _CLUSTER)
        lines = self.orders.around(steady.prominence, clusters, orders, reach).clamp(min=0.0)
        first, second = lines.topk(2, dim=1).values.unbind(1)
        lowest = lines[:, :2].amax(1)
        pair = torch.stack([(first * second).sqrt(), 2 * second, 1.5 * lowest]).amin(0)
        return torch.maximum(pair, lines[:, 0] / 1.5).amax(1)

    def has_shaft_lines(self, fine: Spectrum, clusters: Tensor, blades: int) -> bool:
        """Whether there are lines where a shaft would put them, if the propeller had `blades`."""
        shaft = self.blades / blades
        return all(self._is_clear(fine, clusters, order) for order in (shaft, shaft + self.blades))

    def deepest_gap(self, steady: Spectrum, clusters: Tensor) -> Tensor:
        """dB by which the level halfway between two blade-pass harmonics lies under theirs."""
        orders, reach = [self.blades * h / 2 for h in range(2, 7)], self.orders.span(_CLUSTER)
        level = self.orders.around(steady.level, clusters, orders, reach).amax(2)
        return ((level[:, :-1:2] + level[:, 2::2]) / 2 - level[:, 1::2]).amax(1).median()

    def mains_share(self, fine: Spectrum) -> Tensor:
        """(n,): the share of the low frequencies' power that is at harmonics of 50 or of 60 Hz."""
        power = to_power(fine.level) @ self._mains_bands
        return power[:, :2].amax(1) / power[:, 2]

    def _is_clear(self, fine: Spectrum, clusters: Tensor, order: float) -> Tensor:
        """Whether most windows have a line at one order that is no hum."""
        lines, reach = fine.prominence * ~self._near_mains(2.5).any(1), self.orders.span(_CLUSTER)
        return self.orders.around(lines, clusters, [order], reach).amax(2).median() > 2 * _LINE_DB

    def _salience(self, steady: Spectrum) -> Tensor:
        """(n, speeds): the height of the lines under the comb, laid at each speed."""
        if self.uses_high_orders:
            return steady.prominence.clamp(0.0, _HIGHEST_DB) @ self._high_comb
        return pooled((steady.prominence - 2).clamp(0.0, _HIGHEST_DB)) @ self._shaft_comb

    def _near_mains(self, width_hz: float) -> Tensor:
        """(bands, 2): whether each band is that near a low harmonic of 50 Hz, and of 60 Hz."""
        hertz = self.orders.hertz[:, None]
        mains = hertz.new_tensor(_MAINS_HZ)
        distance = (hertz - (hertz / mains).round().clamp(min=1.0) * mains).abs()
        width = (self.orders.config.order_step * hertz).clamp(min=width_hz)
        return (distance < width) & (hertz < _MAINS_TOP_HZ)

    def _cosine(self, speeds: Tensor, period: int) -> Tensor:
        """(bands, speeds): a comb over the high orders, with a crest at every `period` of them."""
        order = self.orders.hertz[:, None] / self.orders.hertz_at(speeds)
        inside = (order > _HIGH_ORDERS[0]) & (order < _HIGH_ORDERS[1])
        return (2 * math.pi * order / period).cos() * inside / inside.sum(0).clamp(min=1)

    def _comb(self, weights: dict[int, float]) -> Tensor:
        """(pooled bands, speeds): a tooth as wide as the cluster of rotors at each order."""
        bands = torch.arange(len(self.orders.hertz), device=self.speeds.device)
        above_shaft = pooled(bands[None].float()).T - self.speeds
        comb, width = torch.zeros_like(above_shaft), self.orders.span(_CLUSTER)
        for order, weight in weights.items():
            distance = (above_shaft - self.orders.offset(order)) / width
            comb += weight * (-0.5 * distance**2).exp() * (distance.abs() < 2.5)
        return comb * POOL / (width * math.sqrt(2 * math.pi))
