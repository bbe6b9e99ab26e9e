"""The single rotors in a window, however unequal their levels, and their mean speed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.features.filterbank import DB_PER_LOG
from rotorear.lines.orders import OrderSpectra, Spectrum, to_db, to_power

ROTORS = 4
_HARMONICS = 4
_LOUDEST, _REACH = 0.16, 0.26  # from the cluster to the loudest rotor, and from that to the others
_FLUTTER = 0.005  # the standard deviation of a rotor's line
_SKIRT, _RANGE = 10**-2.8, 10**-3.6  # gusts leave this much beside a line, and far from it
_NOISE_DB = 2  # by which a band of noise scatters
_FAINT = 2  # nats: a line with less evidence is not heard
# How near the mean of the speeds lies to the middle of their range.
HEALTHY_BALANCE, FAULTY_BALANCE = 0.005, 0.012
_MASKING = 0.3  # nats for each dB: the louder a line, the likelier that it hides another

# Which line each rotor is in. A line that is left out is a ghost, and one with two hides a rotor.
_SHARINGS = [
    [0, 0, 0, 0],
    *([0, 1, third, fourth] for third in range(3) for fourth in (*range(third + 1), 3)),
]


class Rotors(NamedTuple):
    """Places are in bands from the loudest rotor, and levels in dB against it."""

    loudest: Tensor  # (n,) its shaft's band
    places: Tensor  # (n, ROTORS)
    levels: Tensor
    evidence: Tensor  # nats by which each line passes for a rotor's; negative if it does not
    sound: Tensor  # (n, places): the level of a rotor that would account for all that is there
    noise: Tensor  # the same, for the floor

    def at(self, curves: Tensor) -> Tensor:
        """(n, ROTORS): the values of (n, places) at the rotors."""
        return curves.gather(1, self.places + curves.shape[1] // 2)


class RotorFinder(nn.Module):
    """Takes the likeliest rotor, adds its lines to the expected spectrum, and so on."""

    faintest: Tensor  # dB: anything fainter is a sideband, and none of this drone's rotors
    _sharings: Tensor

    def __init__(self, orders: OrderSpectra) -> None:
        super().__init__()
        self.orders, self.reach = orders, orders.span(_REACH)
        self.harmonics = [orders.config.blades * h for h in range(1, _HARMONICS + 1)]
        self.register_buffer("faintest", torch.zeros(()))
        self.register_buffer("_sharings", torch.tensor(_SHARINGS), persistent=False)

    def learn(self, sharp: Spectrum, cluster: Tensor) -> None:
        """Only lines that stand well apart from the louder ones are surely rotors."""
        self.faintest = torch.full_like(self.faintest, -torch.inf)
        rotors = self(sharp, cluster)
        close = (rotors.places[:, :, None] - rotors.places[:, None]).abs() <= self.orders.span(0.03)
        sure = ~close.tril(-1).any(2) & (rotors.evidence > 3 * _FAINT)
        sure[:, 0] = True
        self.faintest = rotors.levels[sure].quantile(0.15) - 6

    def forward(self, sharp: Spectrum, cluster: Tensor) -> Rotors:
        axis, loudest = self.orders, self._loudest(sharp, cluster)
        power, floor = (
            to_power(axis.around(x, loudest, self.harmonics, self.reach)) for x in sharp
        )
        power, middle = _smooth(power), slice(self.reach, self.reach + 1)
        timbre = torch.maximum(power - floor, floor / 10)[:, :, middle]
        # From here on, every harmonic is in units of the loudest rotor's.
        power, floor = power / timbre + _RANGE, floor / timbre + _RANGE
        resolution = axis.resolution(
            axis.hertz_at(loudest)[:, None] * power.new_tensor(self.harmonics)
        )
        variance = (0.6 * resolution[..., None]).square() + (_FLUTTER / axis.config.order_step) ** 2
        weight = resolution[..., None].clamp(min=1.0).rsqrt()
        # The quietest harmonic counts most: a tone or a skirt in one of them is no rotor.
        shares = F.normalize(weight / power.square(), p=1, dim=1)
        sound, expected, found = (power * shares).sum(1), floor, []
        places = torch.arange(-self.reach, self.reach + 1, device=power.device)
        for number in range(ROTORS):
            level = (sound - (expected * shares).sum(1)).clamp(min=1e-6)
            excess, line = (power / expected).log(), (1 + level[:, None] / expected).log()
            nats = (weight * line * (2 * excess - line)).sum(1) * (DB_PER_LOG / _NOISE_DB) ** 2 / 2
            pick = (
                nats.argmax(1, True) if number else torch.zeros_like(loudest)[:, None] + self.reach
            )
            found.append((pick - self.reach, level.gather(1, pick), nats.gather(1, pick)))
            if number < ROTORS - 1:
                fall = ((places - found[-1][0])[:, None].square() / (-2 * variance)).clamp(
                    min=-30.0
                )
                expected = expected + found[-1][1][..., None] * (
                    fall.exp() + _SKIRT * (fall / 3).exp()
                )
        picks, levels, evidence = (torch.cat(column, dim=1) for column in zip(*found, strict=True))
        levels = to_db(levels)
        evidence = torch.minimum(evidence - _FAINT, 2 * (levels - self.faintest))
        noise = (floor * F.normalize(weight / floor.square(), p=1, dim=1)).sum(1)
        return Rotors(loudest, picks, levels, evidence, to_db(sound), to_db(noise))

    def means(self, rotors: Rotors, balance: float) -> tuple[Tensor, Tensor]:
        """(n, ways): the mean place for each way to put the rotors in the lines, and its chance.

        Rotors speed up and slow down in opposite pairs, which tells where a hidden one is.
        """
        step = self.orders.config.order_step
        places = (step * rotors.places).exp()[:, self._sharings]
        means, middles = places.mean(2), (places.amax(2) + places.amin(2)) / 2
        counts = F.one_hot(self._sharings, ROTORS).sum(1).float().T
        lines = counts.clamp(max=1.0)
        nats = rotors.evidence @ lines + _MASKING * rotors.levels @ (counts - lines)
        off_balance = (means - middles) / balance
        return means.log() / step, (nats - off_balance.square() / 2).softmax(1)

    def smear(self, rotors: Rotors) -> Tensor:
        """(n,): the width of the lines, against that of steady rotors."""
        places = torch.arange(-self.reach, self.reach + 1, device=rotors.places.device)
        away = (places[:, None] - rotors.places[:, None]).abs() * self.orders.config.order_step
        away = (away + (rotors.evidence <= 0)[:, None]).amin(2).clamp(max=10 * _FLUTTER)
        lines = (to_power(rotors.sound) - 4 * to_power(rotors.noise)).clamp(min=1e-9)
        return ((lines * away.square()).sum(1) / lines.sum(1)).sqrt() / _FLUTTER

    def _loudest(self, sharp: Spectrum, cluster: Tensor) -> Tensor:
        reach = self.orders.span(_LOUDEST)
        level, floor = (self.orders.around(x, cluster, self.harmonics, reach) for x in sharp)
        level = to_db(_smooth(to_power(level)))
        weights = ((level - floor).amax(2, True) - 6).clamp(min=0.01).square()
        return cluster + (level * weights).sum(1).argmax(1) - reach


def _smooth(power: Tensor) -> Tensor:
    return F.avg_pool1d(F.avg_pool1d(power, 2, 1, 1, count_include_pad=False), 2, 1)
