"""Mel filters, MFCCs and deltas as matrices, by torchaudio's definitions.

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


def dct_matrix(n_mels: int, n_mfcc: int) -> Tensor:
    """(n_mels, n_mfcc): the orthonormal DCT-II."""
    basis = torch.cos(
        math.pi / n_mels * (torch.arange(n_mels) + 0.5) * torch.arange(n_mfcc)[:, None]
    )
    basis[0] *= 1 / math.sqrt(2)
    return (basis * math.sqrt(2 / n_mels)).T


def delta_matrix(frames: int) -> Tensor:
    """(frames, frames): the slope over five frames, with the first and last frames repeated."""
    rows, steps = torch.eye(frames), torch.arange(frames)
    return (
        torch.stack([n * rows[(steps + n).clamp(0, frames - 1)] for n in range(-2, 3)]).sum(0) / 10
    )
