"""The single rotors in a window, however unequal their levels, and their mean speed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.features.filterbank import DB_PER_LOG
from rotorear.lines.orders import OrderSpectra, Spectrum, to_db, to_power

ROTORS = 4
LOW_HARMONICS = (1, 2, 3, 4)  # of the blade-pass frequency
_LOUDEST, _REACH = 0.16, 0.26  # from the cluster to the loudest rotor, and from that to the others
_FLUTTER = 0.005  # the standard deviation of a rotor's line
_SKIRT, _RANGE = 10**-2.8, 10**-3.6  # gusts leave this much power beside a line, and far from it
_NOISE_DB = 2  # by which a band of noise scatters
_FAINT = 2  # a line with a lower log-likelihood ratio is not heard
_SIDEBAND_DB = 6  # under the drone's faint rotors, a line is taken for a sideband
# How near the mean of the speeds lies to the middle of their range.
HEALTHY_BALANCE, FAULTY_BALANCE = 0.005, 0.012
_MASKING = 0.3  # log-likelihood for each dB: the louder a line, the likelier that it hides another

# The ways to assign rotors to peaks. Unassigned peaks are spurious, and rotors may share a peak.
_ASSIGNMENTS = [
    [0, 0, 0, 0],
    *([0, 1, third, fourth] for third in range(3) for fourth in (*range(third + 1), 3)),
]


class Rotors(NamedTuple):
    """A *place* is a speed, in bands from the loudest rotor's. Levels are in dB against that."""

    loudest: Tensor  # (n,) its shaft's band
    places: Tensor  # (n, ROTORS)
    levels: Tensor
    evidence: Tensor  # the log-likelihood ratio of each line being a rotor's
    sound: Tensor  # (n, all places): the spectrum, averaged over the harmonics
    noise: Tensor  # its noise floor


class RotorFinder(nn.Module):
    """A greedy search: it takes the likeliest rotor, adds its lines to the model, and repeats."""

    def __init__(self, orders: OrderSpectra) -> None:
        super().__init__()
        self.orders, self.reach = orders, orders.span(_REACH)
        self.harmonics = [orders.config.blades * h for h in LOW_HARMONICS]  # as shaft orders
        self.faintest: Tensor = nn.Buffer(torch.zeros(()))  # dB: a fainter line is no rotor's
        self.places = nn.Buffer(torch.arange(-self.reach, self.reach + 1), persistent=False)
        self._assignments = nn.Buffer(torch.tensor(_ASSIGNMENTS), persistent=False)

    def learn(self, sharp: Spectrum, cluster: Tensor) -> None:
        """Only lines that stand well apart from the louder ones are surely rotors."""
        self.faintest = torch.full_like(self.faintest, -torch.inf)
        rotors = self(sharp, cluster)
        close = (rotors.places[:, :, None] - rotors.places[:, None]).abs() <= self.orders.span(0.03)
        sure = ~close.tril(-1).any(2) & (rotors.evidence > 3 * _FAINT)
        sure[:, 0] = True
        self.faintest = rotors.levels[sure].quantile(0.15) - _SIDEBAND_DB

    def forward(self, sharp: Spectrum, cluster: Tensor) -> Rotors:
        axis, loudest, reach = self.orders, self._loudest(sharp, cluster), self.reach
        power, floor = (to_power(axis.around(x, loudest, self.harmonics, reach)) for x in sharp)
        power = _smooth(power)
        timbre = torch.maximum(power - floor, floor / 10)[:, :, reach : reach + 1]
        # From here on, every harmonic is in units of the loudest rotor's.
        power, floor = power / timbre + _RANGE, floor / timbre + _RANGE
        hertz = axis.hertz_at(loudest)[:, None] * power.new_tensor(self.harmonics)
        resolution = axis.resolution(hertz)[..., None]
        variance = (0.6 * resolution).square() + (_FLUTTER / axis.config.order_step) ** 2
        weight = resolution.clamp(min=1.0).rsqrt()
        # The quietest harmonic counts most, so that a tone in just one of them is no rotor.
        shares = F.normalize(weight / power.square(), p=1, dim=1)
        sound, expected, peaks = (power * shares).sum(1), floor, []
        for number in range(ROTORS):
            level = (sound - (expected * shares).sum(1)).clamp(min=1e-6)
            excess, line = (power / expected).log(), (1 + level[:, None] / expected).log()
            gain = (weight * line * (2 * excess - line)).sum(1) * (DB_PER_LOG / _NOISE_DB) ** 2 / 2
            pick = gain.argmax(1, True) if number else torch.zeros_like(loudest)[:, None] + reach
            peaks.append((pick - reach, height := level.gather(1, pick), gain.gather(1, pick)))
            distance = (self.places + reach - pick)[:, None]
            fall = (distance.square() / (-2 * variance)).clamp(min=-30.0)
            expected = expected + height[..., None] * (fall.exp() + _SKIRT * (fall / 3).exp())
        places, heights, evidence = (torch.cat(x, dim=1) for x in zip(*peaks, strict=True))
        evidence = torch.minimum(evidence - _FAINT, 2 * (to_db(heights) - self.faintest))
        noise = (floor * F.normalize(weight / floor.square(), p=1, dim=1)).sum(1)
        return Rotors(loudest, places, to_db(heights), evidence, to_db(sound), to_db(noise))

    def means(self, rotors: Rotors, balance: float) -> tuple[Tensor, Tensor]:
        """(n, ways): the mean place for each way to assign the rotors to peaks, and its chance.

        Rotors speed up and slow down in opposite pairs, which tells where a hidden one is.
        """
        step = self.orders.config.order_step
        speeds = (step * rotors.places).exp()[:, self._assignments]
        means, middles = speeds.mean(2), (speeds.amax(2) + speeds.amin(2)) / 2
        counts = F.one_hot(self._assignments, ROTORS).sum(1).float().T
        used = counts.clamp(max=1.0)
        support = rotors.evidence @ used + _MASKING * rotors.levels @ (counts - used)
        off_balance = (means - middles) / balance
        return means.log() / step, (support - off_balance.square() / 2).softmax(1)

    def likeliest_mean(self, rotors: Rotors, balance: float) -> Tensor:
        """(n,): the band of the rotors' mean speed."""
        means, chances = self.means(rotors, balance)
        return rotors.loudest + means.gather(1, chances.argmax(1, True))[:, 0]

    def smear(self, rotors: Rotors) -> Tensor:
        """(n,): the width of the lines, against that of steady rotors."""
        away = (self.places[:, None] - rotors.places[:, None]).abs() * self.orders.config.order_step
        away = (away + (rotors.evidence <= 0)[:, None]).amin(2).clamp(max=10 * _FLUTTER)
        lines = (to_power(rotors.sound) - 4 * to_power(rotors.noise)).clamp(min=1e-9)
        return ((lines * away.square()).sum(1) / lines.sum(1)).sqrt() / _FLUTTER

    def _loudest(self, sharp: Spectrum, cluster: Tensor) -> Tensor:
        """(n,): its band, by the harmonics that stand clear of the floor."""
        reach = self.orders.span(_LOUDEST)
        level, floor = (self.orders.around(x, cluster, self.harmonics, reach) for x in sharp)
        level = to_db(_smooth(to_power(level)))
        weights = ((level - floor).amax(2, True) - 6).clamp(min=0.01).square()
        return cluster + (level * weights).sum(1).argmax(1) - reach


def _smooth(power: Tensor) -> Tensor:
    return F.avg_pool1d(F.avg_pool1d(power, 2, 1, 1, count_include_pad=False), 2, 1)
