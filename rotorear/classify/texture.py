"""Features of a spectrogram's fine structure: its lines, how long they last, and their pitch.

A spectral envelope alone cannot tell an engine from running water of the same colour.
"""

import torch
from torch import Tensor, nn

from rotorear.classify.spectra import CNN_BANDS, RATE, limit_range, mean_and_std, mel_filters
from rotorear.lines import smoother

_REGIONS = 5  # of the frequency axis
_FRAME_LAGS = (1, 2, 4, 8)
_BAND_LAGS = (1, 2, 3)
_PITCH_HZ = (60, 900)
_PITCH_RANGES, _PITCHES_A_RANGE = 12, 8
_JUMP = 4  # in pitch steps a frame: more is no glide


class Texture(nn.Module):
    """(n, frames, CNN_BANDS) in dB -> (n, 74), whatever the gain."""

    sharpen: Tensor
    regions: Tensor
    combs: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("sharpen", torch.eye(CNN_BANDS) - smoother(CNN_BANDS, 3))
        width = CNN_BANDS // _REGIONS
        self.register_buffer("regions", torch.eye(_REGIONS).repeat_interleave(width, 0) / width)
        low, high = _PITCH_HZ
        pitches = low * (high / low) ** torch.linspace(0, 1, _PITCH_RANGES * _PITCHES_A_RANGE)
        filters = mel_filters(CNN_BANDS)
        ripples = (
            2 * torch.pi * torch.linspace(0, RATE / 2, len(filters)) / pitches[:, None]
        ).cos()
        combs = ripples @ (filters / filters.sum(0)) @ self.sharpen
        self.register_buffer("combs", (combs / combs.norm(dim=1, keepdim=True)).T.contiguous())

    def forward(self, mel: Tensor) -> Tensor:
        detail = self.detail(mel)
        return torch.cat([*self._lines(detail), *self._pitch(detail)], dim=1)

    def detail(self, mel: Tensor) -> Tensor:
        """The spectrogram less its envelope."""
        return limit_range(mel) @ self.sharpen

    def _lines(self, detail: Tensor) -> list[Tensor]:
        """By region: the power of the steady detail and of the rest, and the rest's
        autocorrelation along time and along frequency."""
        steady = detail.mean(1, keepdim=True)
        moving = detail - steady
        power = moving.square().mean(1) @ self.regions + 0.01
        products = [(moving[:, n:] * moving[:, :-n]).mean(1) @ self.regions for n in _FRAME_LAGS]
        for n in _BAND_LAGS:
            products.append((moving[..., n:] * moving[..., :-n]).mean(1) @ self.regions[n:])
        return [steady[:, 0].square() @ self.regions, power, *(part / power for part in products)]

    def _pitch(self, detail: Tensor) -> list[Tensor]:
        """How well harmonic combs fit the frames, and where the best one lies and how it moves."""
        salience = detail @ self.combs / (detail.norm(dim=2, keepdim=True) + 1)
        by_range = salience.unflatten(2, (_PITCH_RANGES, -1)).amax(3)
        best, step = salience.max(2)
        pitch, weights = step.float(), best / best.sum(1, keepdim=True).clamp(min=1e-6)
        centre = (pitch * weights).sum(1, keepdim=True)
        return [
            *mean_and_std(torch.cat([by_range, best[..., None]], dim=2)),
            centre,
            ((pitch - centre).abs() * weights).sum(1, keepdim=True),
            pitch.diff().abs().clamp(max=_JUMP).mean(1, keepdim=True),
        ]
