"""Power spectra, and a bank of narrow filters to apply to them."""

import math

import torch
from torch import Tensor, nn

DB_PER_LOG = 10 / math.log(10)  # turns the natural log of a power into decibels
_BANDS_PER_BLOCK = 32


def power_of(spectrum: Tensor) -> Tensor:
    """The squared magnitude of a complex spectrum, which is overwritten. `abs` is far slower."""
    squares = torch.view_as_real(spectrum).square_()
    return squares[..., 0] + squares[..., 1]


class Filterbank(nn.Module):
    """`spectra @ weights` for (bins, bands) weights, which are mostly zeros that it skips."""

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.spans = []
        for number, block in enumerate(weights.split(_BANDS_PER_BLOCK, dim=1)):
            used = block.any(1).nonzero()
            self.spans.append(span := slice(int(used[0]), int(used[-1]) + 1))
            self.register_buffer(f"block{number}", block[span].contiguous(), persistent=False)

    def forward(self, spectra: Tensor) -> Tensor:
        rows = spectra.reshape(-1, spectra.shape[-1])
        parts = [rows[:, s] @ block for s, block in zip(self.spans, self.buffers(), strict=True)]
        return torch.cat(parts, dim=1).view(*spectra.shape[:-1], -1)
