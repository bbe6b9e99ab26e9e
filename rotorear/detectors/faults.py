"""Faults made up from healthy clips, by moving one rotor's lines in their stacks of orders."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rotorear.lines import sample
from rotorear.lines.sharp import BANDS_PER_PERCENT, BLADE_PASS_ORDERS, SPEEDS

_EVEN = len(BLADE_PASS_ORDERS)
_FAULT_PERCENT = (2.3, 5.0)  # of the rotor's speed, up or down
_TRIM_BANDS = 0.7  # standard deviation of a rotor's speed between healthy flights
_HIDDEN_SHARE = 0.3  # of faults at a loud line: they move a far rotor that lay under it


def with_faults(stacks: Tensor, usual: Tensor, faulty: Tensor) -> Tensor:
    """(n, CHANNELS, SPEEDS) stacks in which one rotor has a fault, where `faulty` says so.

    `usual` is (n, SPEEDS): how likely a rotor is to lie at each speed. In the healthy stacks a
    rotor is cut out and put back too, close to its place, so that the seams give nothing away.
    """
    speeds, faulty = torch.arange(SPEEDS, device=stacks.device), faulty[:, None, None]

    def uniform(low: float = 0, high: float = 1, size: int = 1) -> Tensor:
        return stacks.new_empty(len(stacks), size, 1).uniform_(low, high)

    def trim(size: int = 1) -> Tensor:
        return stacks.new_empty(len(stacks), 1, size).normal_(0, _TRIM_BANDS)

    def shifted(rows: Tensor, bands: Tensor) -> Tensor:
        return sample(rows, speeds - bands[:, 0])

    even, odd = stacks[:, :_EVEN], stacks[:, _EVEN:]
    rotor = _choose_rotor(even, usual)
    level = even[:, :1].gather(2, rotor).log().relu()
    half_width = uniform(2.5, 4.5) + 0.4 * level  # a louder line has wider skirts
    old_place = (2.5 * (half_width - (speeds - rotor).abs())).clamp(min=-20).sigmoid()
    fault = BANDS_PER_PERCENT * uniform(*_FAULT_PERCENT) * uniform(-1, 1).sign()
    change = torch.where(faulty, fault, trim()).round()  # interpolating would smooth the noise
    moved, new_place = shifted(torch.cat([even, old_place], 1), change).split(_EVEN, 1)

    # The gap gets noise from beyond the rotors, and a line already at the new place stays there.
    rest = even.lerp(even.roll(SPEEDS // 2, 2).clamp(max=3), old_place)
    displaced = rest.lerp(moved + (rest - 2).relu(), new_place)
    emerged = even + new_place * (moved - 1).relu() * 10 ** uniform(-1.8, -0.9)  # 9-18 dB down
    even = torch.where(faulty & (level > 3) & (uniform() < _HIDDEN_SHARE), emerged, displaced)

    # A faster rotor has a cut propeller, whose odd orders range from plain to lost in the noise.
    heights = uniform(-1.3, 1.6) + 0.7 * torch.randn_like(odd[..., :1])
    distance = (speeds - rotor - change) / uniform(1.2, 2.2)
    imbalance = (heights - distance.square().clamp(max=60) / 2).exp()  # denormal tails are slow
    stacks = torch.cat([even, odd + (faulty & (change > 0)) * imbalance * odd.clamp(min=1)], 1)

    # Other flights have other noise and trim: fade each order's lines, and bend the speed axis.
    fade = (-1.5 * uniform() * uniform(size=stacks.shape[1])).exp()
    bend = F.interpolate(trim(8), SPEEDS, mode="linear", align_corners=True)
    return shifted(stacks - (1 - fade) * (stacks - 2).relu(), trim() + bend)


def _choose_rotor(even: Tensor, usual: Tensor) -> Tensor:
    """(n, 1, 1): the speed of a random peak, or shoulder of a louder peak, in each stack."""
    levels = even[:, :1].log1p() + even[:, 1:2].log1p() / 2
    curvature = 2 * levels - levels.roll(2, 2) - levels.roll(-2, 2)
    is_peak = curvature >= F.max_pool1d(curvature, 5, stride=1, padding=2)
    # Both factors are capped, so that a faint rotor is chosen as often as a loud one.
    odds = is_peak * curvature.clamp(0, 0.5) * (levels - 1.3).clamp(0.001, 1)
    return torch.multinomial(odds[:, 0] * usual + 1e-12, 1)[:, None]
