"""Spectra sharp enough to show a far rotor beside the nearest, stacked by shaft order."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.lines.spectra import BandedSTFT, sample

BANDS_PER_PERCENT = 3  # of frequency, and so of a rotor's speed
SPEEDS = 128  # in a stack: 21% to either side of its centre
BLADE_PASS_ORDERS, IMBALANCE_ORDERS = (2, 4, 6), (1, 3, 5)  # of a two-bladed rotor's shaft
_COMB_ORDERS = (7, 9, 11, 13, 15)  # too faint to count one by one, so they are summed
CHANNELS = len(BLADE_PASS_ORDERS + IMBALANCE_ORDERS) + 1

_STEP = 0.01 / BANDS_PER_PERCENT
_LOWEST_HZ, _HIGHEST_HZ = 40.0, 3000.0
_BLADE_PASS_HZ = (100.0, 1000.0)
_FLOOR_STEP_HZ = 31.25
_MAX_WANDER = 5  # bands by which a frame may lie off its window's mean


class SharpSpectra(nn.Module):
    """(n, samples) -> (n, bands) of power over the noise floor: about 1 where there is no line.

    Each long frame is divided by its floor, and shifted along the logarithmic axis to undo the
    rotors' common wander, before the frames are averaged. With `track`, the audio is first
    resampled to undo the wander within the frames too, and quiet frames count for more.
    """

    def __init__(self, rate: int, seconds: float, *, track: bool = True) -> None:
        super().__init__()
        self._tracker = SharpSpectra(rate, seconds / 2, track=False) if track else None
        highest = min(_HIGHEST_HZ, 0.44 * rate)
        hertz = torch.arange(math.log(_LOWEST_HZ), math.log(highest), _STEP).exp()
        self.hertz = nn.Buffer(hertz, persistent=False)
        self._stft = BandedSTFT(rate, seconds, hertz, (0.003 * hertz).clamp(min=1 / seconds))
        self._block = max(1, round(_FLOOR_STEP_HZ * seconds))  # bins for each value of the floor
        blocks = torch.arange(math.ceil(highest * seconds / self._block) + 1)
        self._bins = len(blocks) * self._block
        distance = (blocks[:, None] - blocks) / (1.5 + blocks / 40)
        blur = (-0.5 * distance**2).exp() * (distance.abs() < 4)
        self._blur = nn.Buffer(blur / blur.sum(0), persistent=False)
        positions = (hertz * seconds + 0.5) / self._block - 0.5
        self._floor_positions = nn.Buffer(positions, persistent=False)
        orders = torch.tensor(BLADE_PASS_ORDERS + IMBALANCE_ORDERS + _COMB_ORDERS)
        offsets = ((orders / 2).log() / _STEP).round().long() - SPEEDS // 2
        self._order_bands = nn.Buffer(offsets[:, None] + torch.arange(SPEEDS), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        audio = F.layer_norm(audio, audio.shape[1:], eps=1e-20)
        frames, floor = self._frames(self._tracker._steadied(audio) if self._tracker else audio)
        bands = torch.arange(frames.shape[2], device=frames.device)
        aligned = sample(frames.flatten(0, 1)[:, None], bands + _wander(frames).reshape(-1, 1))
        weights = 1 / floor if self._tracker else torch.ones_like(floor)
        magnitude = (aligned.reshape(frames.shape).sqrt() * weights).sum(1) / weights.sum(1)
        return 1.15 * magnitude.square()  # a mean of magnitudes, so that a bang counts for little

    def blade_pass(self, spectra: Tensor) -> Tensor:
        """The band at the middle of the blade-pass lines that these spectra of one drone share."""
        low, high = _BLADE_PASS_HZ
        # The median over windows, because a passing engine may be louder than the rotors.
        shared = spectra.median(0).values
        shared = (shared - shared.median()).relu() * ((self.hertz > low) & (self.hertz < high))
        bands = torch.arange(len(shared), device=shared.device)
        weights = (shared.sqrt() + 1e-9) * ((bands - shared.argmax()).abs() < SPEEDS / 3)
        return (weights @ bands.float() / weights.sum()).long()

    def stack(self, spectra: Tensor, blade_pass: Tensor) -> Tensor:
        """(n, CHANNELS, SPEEDS): each order of a rotor that turns at each speed, the comb last."""
        bands = (blade_pass + self._order_bands).clamp(0, len(self.hertz) - 1)
        single, teeth = spectra[:, bands].split([CHANNELS - 1, len(_COMB_ORDERS)], 1)
        comb = 1 + (teeth.clamp(max=4.0) - 1).sum(1, keepdim=True) / math.sqrt(len(_COMB_ORDERS))
        return torch.cat([single, comb.clamp(min=0.05)], 1)

    def _frames(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        """(n, frames, bands) of power over the noise floor, and of the floor itself."""
        size, spare = self._stft.size, audio.shape[1] - self._stft.size
        hop = max(1, spare // (1 + 5 * spare // (2 * size)))  # about 60% overlaps; ends covered
        power = self._stft.power(audio, hop)[..., : self._bins] + 1e-8
        levels = F.avg_pool1d(power.log(), self._block, ceil_mode=True)
        floor = levels @ self._blur
        for _ in range(2):  # so that strong lines do not lift it
            floor = torch.minimum(levels, floor + 0.4) @ self._blur
        positions = self._floor_positions.expand(power.shape[0], -1)
        floor = sample((floor + 0.65).exp(), positions)  # noise's mean log is below its log mean
        return self._stft.bands(power) / floor, floor

    def _steadied(self, audio: Tensor) -> Tensor:
        """The audio played slower while the rotors are fast, and faster while they are slow."""
        wander, samples = _wander(self._frames(audio)[0]), audio.shape[1]
        lead = (wander - wander.mean(1, keepdim=True)).cumsum(1) * _STEP * samples / wander.shape[1]
        lead = F.interpolate(F.pad(lead, (1, 0))[:, None], samples, None, "linear", True)[:, 0]
        positions = torch.arange(samples, device=audio.device) - lead
        return sample(audio[:, None], positions.clamp(max=samples - 2.0))[:, 0]


def _wander(frames: Tensor) -> Tensor:
    """(n, frames): by how many bands each frame's lines lie above those of its window's mean."""
    lines = (frames - 2).relu().sqrt()
    mean = F.pad(lines.mean(1), (_MAX_WANDER, _MAX_WANDER))
    match = lines @ mean.unfold(1, frames.shape[2], 1).mT
    weights = (20 * match / (match.amax(2, keepdim=True) + 1e-6)).softmax(2)
    return weights @ torch.arange(_MAX_WANDER, -_MAX_WANDER - 1.0, -1, device=frames.device)
