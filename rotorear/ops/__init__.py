"""The three operations of model.py, on (batch, frames, channels) tensors, in plain PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rotorear.ops import winograd


def standardise(x: Tensor) -> Tensor:
    """Bring each clip to mean 0 and variance 1, over its frames and channels together."""
    return F.layer_norm(x, x.shape[1:])


def scale(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`x * weight.T + bias.T`, for a (channels, frames) weight and bias."""
    # In bf16 it moves half the bytes. The compiler fuses it instead, and so gets fp32 for free.
    halved = _under_autocast(x) and not torch.compiler.is_compiling()
    dtype = torch.get_autocast_dtype(x.device.type) if halved else weight.dtype
    return torch.addcmul(_transposed(bias, dtype), x.to(dtype), _transposed(weight, dtype))


def causal_conv(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    """Convolve each frame and those before it with an (outputs, inputs, taps) weight."""
    if x.is_cuda:
        return _as_matmul(x, weight, bias, dilation)
    exact = not _under_autocast(x)  # Winograd's sums need fp32's digits
    if exact and not torch.compiler.is_compiling() and winograd.is_faster(x, weight):
        return winograd.causal_conv(x, weight, bias, dilation)
    return _as_convolution(x, weight, bias, dilation)


def _as_convolution(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    if history := (weight.shape[2] - 1) * dilation:
        x = F.pad(x, (0, 0, history, 0))
    image = x.unsqueeze(1).permute(0, 3, 1, 2)  # channels-last, so nothing is copied
    y = F.conv2d(image, weight.unsqueeze(2), bias, dilation=(1, dilation))
    return y.permute(0, 2, 3, 1).squeeze(1)


def _as_matmul(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    """With each frame's taps laid side by side, a convolution is one matrix product."""
    if (taps := weight.shape[2]) > 1:
        padded = F.pad(x, (0, 0, (taps - 1) * dilation, 0))
        x = torch.cat([padded.narrow(1, tap * dilation, x.shape[1]) for tap in range(taps)], dim=2)
    return F.linear(x, _transposed(weight, x.dtype).flatten(1), bias)


def _transposed(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """A contiguous copy with the last two axes swapped. One pass both reorders and casts it."""
    # Through a flat view, the gradient returns in the weight's own layout. Otherwise autograd would
    # reorder it after a compiled step: a kernel launch for each weight, outside the CUDA graph.
    weight = weight.flatten().view(weight.shape)
    return weight.mT.to(dtype, memory_format=torch.contiguous_format).contiguous()


def _under_autocast(x: Tensor) -> bool:
    return torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu")
