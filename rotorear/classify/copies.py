"""Recognising one sound in two files, whatever their names, containers, codecs and gains.

A window's spectrum, in bands under 3 Hz wide, is as ragged as the random noise in it, so even two
takes of one steady machine differ there. A signature has a bit for each of 512 pairs of adjacent
bands, from 100 to 2,830 Hz, that says which is louder. Unrelated windows agree in about half of
the bits, and a copy through a lossy codec, or with a slightly later start, in 80% or more.
"""

import hashlib

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rotorear.classify.data import is_silent
from rotorear.classify.features import SAMPLES

_BITS, _FIRST_BIN, _BINS_PER_BAND = 512, 300, 8
_MIN_AGREEMENT = 0.75
_MAX_PERIODICITY = 0.2  # the strength of the strongest period in the bits; 0.11 in random ones
_BLOCK = 2048  # signatures compared at once


def signatures(windows: Tensor) -> NDArray[np.uint8]:
    """(n, SAMPLES) audio -> (n, 64) bytes, which are all zero for silence."""
    taper, parts = torch.hann_window(SAMPLES, dtype=torch.float32), []
    for part in windows.split(32):
        bins = torch.fft.rfft(part * taper)[:, _FIRST_BIN:][:, : _BITS * 2 * _BINS_PER_BAND]
        power = torch.view_as_real(bins).square().reshape(len(part), _BITS, 2, -1).sum(3)
        parts.append(np.packbits((power[..., 0] > power[..., 1]).numpy(), axis=1))
    packed = np.concatenate(parts)
    # A lone click, or a very short clip that was repeated to fill its window, gives regular bits
    # that unrelated sounds share. Such a window gets a hash, which matches only an exact copy.
    for row in np.flatnonzero(abs(np.fft.rfft(_signs(packed))).max(1) > _MAX_PERIODICITY * _BITS):
        packed[row] = list(hashlib.sha512(windows[row].numpy().tobytes()).digest())
    packed[is_silent(windows).numpy()] = 0
    return packed


def find_copies(queries: NDArray[np.uint8], known: NDArray[np.uint8]) -> dict[int, int]:
    """The rows of `queries` whose sound is among the `known`, each with its row there."""
    copies, signs = {}, _signs(queries)
    for start in range(0, len(known), _BLOCK):
        block = _signs(known[start : start + _BLOCK]).T
        for first in range(0, len(signs), _BLOCK):
            margin = signs[first : first + _BLOCK] @ block  # equal bits minus unequal ones
            for row in np.flatnonzero(margin.max(1) >= (2 * _MIN_AGREEMENT - 1) * _BITS):
                copies[first + int(row)] = start + int(margin[row].argmax())
    return {row: other for row, other in copies.items() if queries[row].any()}


def _signs(packed: NDArray[np.uint8]) -> NDArray[np.float32]:
    return np.asarray(2 * np.unpackbits(packed, axis=1).astype(np.float32) - 1)
