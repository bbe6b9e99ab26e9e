"""Faults made up from healthy clips, by moving one rotor's lines in their stacks of orders."""

import torch
from torch import Tensor

from rotorear.lines import sample
from rotorear.lines.sharp import BANDS_PER_PERCENT, BLADE_PASS_ORDERS, SPEEDS

_EVEN = len(BLADE_PASS_ORDERS)
_FAULT_PERCENT = (2.3, 5.0)  # of the rotor's speed, up or down
_TRIM_BANDS = 0.7  # no two flights are trimmed alike
_HIDDEN_SHARE = 0.3  # of faults at a loud line: they move a far rotor that lay under it
_CUT_SHARE = 0.8  # of faster rotors: they have a cut propeller


def with_faults(stacks: Tensor, near: Tensor, faulty: Tensor) -> Tensor:
    """Stacks in which the rotor `near` an (n,) speed has a fault, where `faulty` says so.

    In the others the same rotor is cut out and put back too, within a flight's trim of its place,
    so that the seams give nothing away.
    """
    speeds, faulty = torch.arange(SPEEDS, device=stacks.device), faulty[:, None, None]

    def uniform(low: float = 0, high: float = 1) -> Tensor:
        return stacks.new_empty(len(stacks), 1, 1).uniform_(low, high)

    def trim() -> Tensor:
        return _TRIM_BANDS * stacks.new_empty(len(stacks), 1, 1).normal_()

    def faster(rows: Tensor, bands: Tensor) -> Tensor:
        return sample(rows, speeds - bands[:, 0])

    even, odd = stacks[:, :_EVEN], stacks[:, _EVEN:]
    first, second = even[:, :2].log().split(1, 1)
    rotor = (first + second / 2 + _log_bell(speeds - near[:, None, None], 1.5)).argmax(2, True)
    level = first.gather(2, rotor).relu()
    reach = uniform(2.5, 4.5) + 0.4 * level  # a louder line has wider skirts
    line = (2.5 * (reach - (speeds - rotor).abs())).clamp(min=-20).sigmoid()
    fault = BANDS_PER_PERCENT * uniform(*_FAULT_PERCENT) * uniform(-1, 1).sign()
    change = torch.where(faulty, fault, trim()).round()  # interpolating would smooth the noise
    moved, place = faster(torch.cat([even, line], 1), change).split(_EVEN, 1)

    # The gap gets noise from beyond the rotors, and a line at the new place stays there.
    rest = even.lerp(even.roll(SPEEDS // 2, 2).clamp(max=3), line)
    displaced = rest.lerp(moved + (rest - 2).relu(), place)
    emerged = even + place * (moved - 1).relu() * 10 ** uniform(-2, -1)  # 10-20 dB down
    even = torch.where(faulty & (level > 3) & (uniform() < _HIDDEN_SHARE), emerged, displaced)

    cut = faulty & (change > 0) & (uniform() < _CUT_SHARE)
    heights = uniform(-1.5, 2) + 0.7 * torch.randn_like(odd[..., :1])
    imbalance = (heights + _log_bell(speeds - rotor - change, uniform(1.2, 2.2))).exp()
    return faster(torch.cat([even, odd + cut * imbalance * odd.clamp(min=1)], 1), trim())


def _log_bell(offsets: Tensor, width: Tensor | float) -> Tensor:
    return (-0.5 * (offsets / width).square()).clamp(min=-30)  # denormal tails are slow
