"""A three-tap convolution in half the multiplications, for CPUs, which are bound by arithmetic.

Winograd's F(4, 3) gets four frames from six products instead of twelve. Frames and taps are mixed
into six terms each, matching terms are multiplied, and the products are mixed back into frames.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

Mix = list[list[float]]  # a row for each term: its share of each place in a tile

_TAPS, _TILE = 3, 4
_POINTS = (0, 5 / 8, -5 / 8, 3 / 2, -3 / 2)  # these round less than the usual 0, ±1, ±2
_LEAST_CHANNELS, _LEAST_FRAMES = 256, 1000  # below these, mixing costs more than it saves


def _evaluation(coefficients: int) -> NDArray[np.float64]:
    """The matrix that evaluates a polynomial at the points, and at infinity."""
    return np.vstack([np.vander(_POINTS, coefficients, increasing=True), np.eye(coefficients)[-1]])


_INPUT: Mix = np.linalg.inv(_evaluation(_TILE + _TAPS - 1)).T.round(12).tolist()
_WEIGHT: Mix = _evaluation(_TAPS).tolist()
_OUTPUT: Mix = _evaluation(_TILE).tolist()


def is_faster(x: Tensor, weight: Tensor) -> bool:
    outputs, inputs, taps = weight.shape
    frames = x.shape[0] * x.shape[1]
    return taps == _TAPS and min(outputs, inputs) >= _LEAST_CHANNELS and frames >= _LEAST_FRAMES


def causal_conv(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    batch, frames, inputs = x.shape
    # With `dilation` frames to a row, the taps are consecutive rows.
    rows = -(-frames // (_TILE * dilation)) * _TILE
    padded = F.pad(x, (0, 0, (_TAPS - 1) * dilation, rows * dilation - frames))
    terms = _ToTerms.apply(_INPUT, padded.reshape(batch, rows + _TAPS - 1, -1))
    factors = _ToTerms.apply(_WEIGHT, weight.permute(2, 0, 1).contiguous().view(1, _TAPS, -1))
    products = [
        _multiply(term.view(-1, inputs), factor.view(-1, inputs)).view(batch, rows // _TILE, -1)
        for term, factor in zip(terms, factors, strict=True)
    ]
    y: Tensor = _FromTerms.apply(_OUTPUT, rows, *products)
    if bias is not None:
        y += bias.repeat(dilation)
    return y.view(batch, rows * dilation, -1)[:, :frames]


def _multiply(term: Tensor, factor: Tensor) -> Tensor:
    """`term @ factor.T`. As a convolution it goes to oneDNN, which on AMD is twice MKL's speed."""
    image = term[None, None].permute(0, 3, 1, 2)
    return F.conv2d(image, factor[..., None, None]).permute(0, 2, 3, 1).reshape(len(term), -1)


def _places(mix: Mix, rows: Tensor) -> Sequence[Tensor]:
    """Views of the rows that lie at each place of a tile."""
    return rows.unfold(1, len(mix[0]), _TILE).unbind(-1)


# Each of these is the other's transpose. Autograd alone would fill a whole tensor for every view.
class _ToTerms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mix: Mix, rows: Tensor) -> tuple[Tensor, ...]:
        ctx.mix, ctx.count = mix, rows.shape[1]
        terms, places = [], _places(mix, rows.contiguous())
        for shares in mix:
            (share, place), *others = [pair for pair in zip(shares, places, strict=True) if pair[0]]
            terms.append(place * share)
            for share, place in others:
                terms[-1].add_(place, alpha=share)
        return tuple(terms)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, _FromTerms.apply(ctx.mix, ctx.count, *gradients)


class _FromTerms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mix: Mix, count: int, *terms: Tensor) -> Tensor:
        ctx.mix = mix
        rows = terms[0].new_zeros(len(terms[0]), count, terms[0].shape[2])
        places = _places(mix, rows)
        for shares, term in zip(mix, terms, strict=True):
            for share, place in zip(shares, places, strict=True):
                if share:
                    place.add_(term, alpha=share)
        return rows

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *_ToTerms.apply(ctx.mix, gradient)
