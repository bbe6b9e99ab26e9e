"""The three operations of model.py, on (batch, frames, channels) tensors.

Each is defined here in plain PyTorch, and handed to a faster form of itself where one applies.
"""

import contextlib
import contextvars
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from rotorear.ops import winograd

_EPSILON = 1e-5  # LayerNorm's default
_kernels = contextvars.ContextVar("kernels", default=False)


@contextlib.contextmanager
def triton_kernels(on: bool) -> Iterator[None]:
    """The kernels run only where a training step asks for them, having checked them."""
    token = _kernels.set(on)
    try:
        yield
    finally:
        _kernels.reset(token)


def standardise(x: Tensor) -> Tensor:
    """Bring each clip to mean 0 and variance 1, over its frames and channels together."""
    if _has_kernels(x):
        from rotorear.ops.fused import Standardise

        standardised: Tensor = Standardise.apply(x, _EPSILON)
        return standardised
    return F.layer_norm(x, x.shape[1:], eps=_EPSILON)


def scale(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`x * weight.T + bias.T`, for a (channels, frames) weight and bias."""
    if _has_kernels(x) and weight.T.shape == bias.T.shape == x.shape[1:]:
        from rotorear.ops.fused import Scale

        scaled: Tensor = Scale.apply(x, weight, bias)
        return scaled
    return torch.addcmul(bias.T.contiguous(), x.type_as(weight), weight.T.contiguous())


def causal_conv(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    """Convolve each frame and those before it with an (outputs, inputs, taps) weight."""
    if _on_gpu(x):
        return _as_matmul(x, weight, bias, dilation)
    exact = not torch.is_autocast_enabled("cpu")  # Winograd's sums need fp32's digits
    if exact and not torch.compiler.is_compiling() and winograd.pays(x, weight):
        y = winograd.causal_conv(x, weight, dilation)
        return y if bias is None else y + bias
    return _as_convolution(x, weight, bias, dilation)


def _as_convolution(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    if history := (weight.shape[2] - 1) * dilation:
        x = F.pad(x, (0, 0, history, 0))
    image = x.unsqueeze(1).permute(0, 3, 1, 2)  # channels-last, so nothing is copied
    y = F.conv2d(image, weight.unsqueeze(2), bias, dilation=(1, dilation))
    return y.permute(0, 2, 3, 1).squeeze(1)


def _as_matmul(x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int) -> Tensor:
    if (taps := weight.shape[2]) > 1:
        x = _stack_taps(x, taps, dilation)
    # One pass both reorders the weight and casts it, where autocast would take two.
    matrix = weight.mT.to(x.dtype, memory_format=torch.contiguous_format).flatten(1)
    return F.linear(x, matrix, bias)


def _stack_taps(x: Tensor, taps: int, dilation: int) -> Tensor:
    """Lay each frame's taps side by side, the earliest first."""
    if _has_kernels(x):
        from rotorear.ops.fused import StackTaps

        stacked: Tensor = StackTaps.apply(x, taps, dilation)
        return stacked
    padded = F.pad(x, (0, 0, (taps - 1) * dilation, 0))
    return torch.cat([padded.narrow(1, tap * dilation, x.shape[1]) for tap in range(taps)], dim=2)


def _on_gpu(x: Tensor) -> bool:
    return x.is_cuda


def _has_kernels(x: Tensor) -> bool:
    return (
        not torch.compiler.is_compiling()
        and _kernels.get()
        and _on_gpu(x)
        and x.requires_grad
        and x.dim() == 3
        and x.dtype in (torch.bfloat16, torch.float32)
    )
