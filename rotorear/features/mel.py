"""The mel filter bank, as torchaudio defines it.

No one release of torchaudio loads beside all the releases of torch, so rotorear does without it.
"""

import math

import torch
from torch import Tensor


def mel_filterbank(rate: int, n_fft: int, n_mels: int) -> Tensor:
    """(bins, n_mels): triangles of height 1, evenly spaced on the HTK mel scale up to rate / 2."""
    bins = torch.linspace(0, rate // 2, n_fft // 2 + 1)[:, None]
    mels = torch.linspace(0, 2595 * math.log10(1 + rate // 2 / 700), n_mels + 2)
    edges = 700 * (10 ** (mels / 2595) - 1)  # in Hz
    rising = (bins - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - bins) / (edges[2:] - edges[1:-1])
    return torch.minimum(rising, falling).clamp(min=0)
