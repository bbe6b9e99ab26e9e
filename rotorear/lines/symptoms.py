"""What faults add to a rotor's sound, each in a physical unit and against the healthy sound."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.lines.orders import POOL, OrderSpectra, Spectrum, dilate, pooled, to_db, to_power
from rotorear.lines.rotors import Rotors


def _orders_between(blades: int, count: int) -> list[int]:
    """The lowest shaft orders that are no blade-pass harmonics. Equal blades cancel there."""
    return [order for order in range(1, 2 * count) if order % blades][:count]


class Imbalance(nn.Module):
    """dB by which all rotors' power between the blade-pass harmonics has risen against those.

    It holds however their speeds wander. It is a mean over several orders: unequal blades lift
    them all, where a resonance of the frame or a tone of the background lifts one.
    """

    # How far from the others a rotor may lie: as a rule, in a turn, and in a turn with a fault.
    _REACH, _TURN, _FAULTY_TURN = 0.13, 0.18, 0.26
    _SKIRT = 0.016  # short frames spread a line this far
    _NOISE_KEPT = 0.15  # of the floor: about what is left of noise when its mean is subtracted

    def __init__(self, orders: OrderSpectra) -> None:
        super().__init__()
        self.orders, self.blades = orders, orders.config.blades
        self.between, self.reach = _orders_between(self.blades, 3), orders.span(self._REACH)
        self.healthy: Tensor = nn.Buffer(torch.ones(2, 3))  # by order: line power, and floor power

    def learn(self, fine: Spectrum, steady: Spectrum, shaft: Tensor) -> None:
        self.healthy = torch.stack(self._powers(fine, steady, shaft)).median(1).values

    def forward(self, fine: Spectrum, steady: Spectrum, shaft: Tensor) -> Tensor:
        lines, floor = self._powers(fine, steady, shaft)
        usual = torch.maximum(self.healthy.sum(0), self._NOISE_KEPT * floor)
        return (to_db(lines + self.healthy[1]) - to_db(usual)).clamp(min=0.0).mean(1)

    def _powers(self, fine: Spectrum, steady: Spectrum, shaft: Tensor) -> tuple[Tensor, Tensor]:
        """The power of those orders' lines, and of their floor, over two blade-pass harmonics'."""
        axis, harmonics = self.orders, [self.blades, 2 * self.blades]
        wide = axis.span(self._TURN)
        level, floor = (to_power(axis.around(x, shaft, harmonics, wide)) for x in steady)
        blade_pass = torch.maximum((level - floor).sum(2), floor.mean(2) * self.reach).sum(1, True)
        level, floor = (to_power(axis.around(x, shaft, self.between, self.reach)) for x in steady)
        lines = (level - 1.2 * floor).clamp(min=0.0) * self._unmasked(fine, shaft)
        return lines.sum(2) / blade_pass, floor.sum(2) / blade_pass

    def _unmasked(self, fine: Spectrum, shaft: Tensor) -> Tensor:
        """The places in those orders on which no blade-pass harmonic of another rotor falls."""
        axis, wide = self.orders, self.orders.span(self._FAULTY_TURN)
        level, floor = (axis.around(x, shaft, [self.blades], wide)[:, 0] for x in fine)
        peak, margin = level.amax(1, True), axis.offset(8)
        rotors = ((level > floor + 8) & (level > peak - 25)).float()
        rotors = F.pad(dilate(rotors[:, None], axis.span(self._SKIRT))[:, 0], (margin, margin))

        def moved(bands: int) -> Tensor:
            start = margin + wide - self.reach + bands
            return rotors[:, start : start + 2 * self.reach + 1]

        taken = []
        for order in self.between:
            below = order // self.blades * self.blades
            beside = [
                axis.offset(order) - axis.offset(k) for k in (below, below + self.blades) if k
            ]
            taken.append(torch.stack([moved(bands) for bands in beside]).amax(0))
        return 1 - torch.stack(taken, dim=1)


class ShaftLines(nn.Module):
    """dB by which one steady rotor's lines between the blade-pass harmonics stand out, on average.

    A comb at that rotor's own speed shows a far weaker imbalance than their power does.
    """

    _ORDERS = 8  # the teeth of the comb
    _AROUND, _WIDTH = 0.048, 0.008  # in natural log: the surroundings of a line, and its width
    _LOWEST, _LOWEST_SCALE = 3, 3  # the lowest teeth suffice, if they are this many times as high
    _GROWTH_DB = 2  # by which a healthy line may exceed its enrolled level
    _LEAST_DB, _MOST_DB = -3.0, 4.0  # so that no tone or dip decides alone

    def __init__(self, orders: OrderSpectra) -> None:
        super().__init__()
        self.orders, self.blades = orders, orders.config.blades
        self.between = _orders_between(self.blades, self._ORDERS)
        self.adjacent = [
            self.blades * max(1, order // self.blades + up)
            for order in self.between
            for up in (0, 1)
        ]
        # Each order's level in dB, against the loudest rotor's adjacent blade-pass harmonics.
        self.healthy: Tensor = nn.Buffer(torch.zeros(self._ORDERS))

    def learn(self, fine: Spectrum, rotors: Rotors) -> None:
        level, _, free = self._teeth(fine, rotors)
        self.healthy = (level - 100 * (1 - free)).amax((1, 3)).median(0).values

    def forward(self, fine: Spectrum, rotors: Rotors) -> Tensor:
        level, around, free = self._teeth(fine, rotors)
        # A far rotor's shaft lines come through the frame, so they fall less with distance.
        healthy = self.healthy[:, None] + rotors.levels[..., None, None] / 3
        new = level - torch.maximum(around, healthy + self._GROWTH_DB)
        combs = []
        for teeth, scale in ((self._ORDERS, 1), (self._LOWEST, self._LOWEST_SCALE)):
            heights, used = (new / scale)[:, :, :teeth], free[:, :, :teeth]
            total = (heights.clamp(self._LEAST_DB, self._MOST_DB) * used).sum(2)
            combs.append(total / used.sum(2).clamp(min=max(teeth / 2, self._LOWEST)))
        return torch.maximum(*combs).amax((1, 2)).clamp(min=0.0)

    def _teeth(self, fine: Spectrum, rotors: Rotors) -> tuple[Tensor, Tensor, Tensor]:
        """(n, rotors, orders, 3 speeds): each tooth's level, the mean around it, and 1 unless its
        rotor is unheard or another's blade-pass harmonic falls on it."""
        axis, reach = self.orders, self.orders.span(self._AROUND)
        shafts = (rotors.loudest[:, None] + rotors.places).unbind(1)
        level = torch.stack([axis.around(fine.level, s, self.between, reach) for s in shafts], 1)
        # Adjacent harmonics cancel the microphone's response.
        adjacent = axis.around(fine.level, rotors.loudest, self.adjacent, 1).amax(2)
        level = level - torch.unflatten(adjacent, 1, (-1, 2)).mean(2)[:, None, :, None]
        apart = (rotors.places[:, :, None] - rotors.places[:, None]) * axis.config.order_step
        harmonic = apart.exp()[..., None] * level.new_tensor(self.between) / self.blades
        clear = (harmonic / harmonic.round().clamp(min=1.0)).log().abs() > self._WIDTH
        heard = (rotors.evidence > 0).float()[..., None]
        free = heard * (1 - ~clear * heard[:, None]).amin(2)
        return level[..., reach - 1 : reach + 2], level.mean(3, True), free[..., None]


class Hump(nn.Module):
    """dB by which the noise, over some `width`, rises further than when healthy.

    Wind, rain, traffic and quantisation fall with frequency or are flat, so only a rise above the
    quietest lower band counts. That also leaves out the gain.
    """

    _LOWEST_HZ, _BAND = 500, 0.128

    def __init__(self, orders: OrderSpectra, width: float) -> None:
        super().__init__()
        self.first = orders.band_of(self._LOWEST_HZ) // POOL
        self.band = orders.span(self._BAND) // POOL
        self.width = max(1, orders.span(width - self._BAND) // POOL)
        self.healthy: Tensor = nn.Buffer(torch.zeros(1))

    def learn(self, steady: Spectrum) -> None:
        self.healthy = self._rise(steady).quantile(0.9, dim=0)

    def forward(self, steady: Spectrum) -> Tensor:
        return (self._rise(steady) - self.healthy).amax(1)

    def _rise(self, steady: Spectrum) -> Tensor:
        bands = F.avg_pool1d(pooled(steady.level)[:, None, self.first :], self.band, 1)
        count = bands.shape[2]
        earlier = torch.cat([bands[:, :, :1].expand(-1, -1, count - 1), bands], dim=2)
        rise = bands + F.max_pool1d(-earlier, count, 1)
        return -F.max_pool1d(-rise, self.width, 1)[:, 0]


def faulty_probe(shaft_hz: float, rate: int, samples: int) -> Tensor:
    """Four windows of rotors that show every symptom, from faint to gross.

    A model stores what it measures in them, to notice edited code. So they must never change.
    """
    random, time = np.random.RandomState(0), np.arange(samples) / rate
    severity = np.array([0.02, 0.05, 0.2, 0.6])[:, None]
    sound = severity * np.diff(random.randn(4, samples + 1)) * (1 + (time * 11 % 1 < 0.2))
    for speed, gain in ((0.93, 0.4), (0.985, 0.3), (1.02, 0.5), (1.075, 1)):
        orders = np.arange(1, min(24, int(0.4 * rate / shaft_hz)))[:, None]
        tones = gain / orders * np.sin((2 * np.pi * speed * shaft_hz * orders * time).astype("f4"))
        sound += tones[1::2].sum(0) + severity * tones[::2].sum(0)
    return torch.from_numpy(sound.astype(np.float32))
