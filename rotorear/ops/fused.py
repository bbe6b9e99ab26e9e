"""The Triton kernels as differentiable operations. Each keeps its input's dtype."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from triton import cdiv, next_power_of_2

from rotorear.ops import kernels

# About 500 programs for the baseline's tensors, which is one wave on a large GPU.
_CHUNK = 4096
_ROWS, _COLUMNS = 32, 128
_WARPS = 8


class Standardise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, epsilon: float) -> Tensor:
        x = x.contiguous()
        y, gains = torch.empty_like(x), x.new_empty(len(x), dtype=torch.float32)
        _by_chunks(kernels.standardise, x, _sum_chunks(x, x), y, gains, epsilon)
        ctx.save_for_backward(y, gains)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None]:
        dy, (y, gains) = dy.contiguous(), ctx.saved_tensors
        dx = torch.empty_like(dy)
        _by_chunks(kernels.standardise_backward, dy, y, _sum_chunks(dy, y), gains, dx)
        return dx, None


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        x, weight, bias = x.contiguous(), weight.contiguous(), bias.contiguous()
        y = torch.empty_like(x)
        _by_places(kernels.scale, cdiv(len(x), _ROWS), x, weight, bias, y)
        ctx.save_for_backward(x, weight)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, ...]:
        x, weight = ctx.saved_tensors
        gradients = tuple(map(torch.empty_like, (x, weight, weight)))
        _by_places(kernels.scale_backward, 1, dy.contiguous(), x, weight, *gradients)
        return gradients


class StackTaps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: int, dilation: int) -> Tensor:
        ctx.layout = x.shape, taps, dilation
        y = x.new_empty(*x.shape[:2], taps * x.shape[2])
        _by_frames(kernels.stack_taps, x.contiguous(), y, *ctx.layout)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None, None]:
        dx = dy.new_empty(ctx.layout[0])
        _by_frames(kernels.stack_taps_backward, dy.contiguous(), dx, *ctx.layout)
        return dx, None, None


def _chunks(x: Tensor) -> tuple[tuple[int, int], int]:
    """The grid of (clips, chunks), and a clip's size."""
    size = x.shape[1:].numel()
    return (len(x), cdiv(size, _CHUNK)), size


def _sum_chunks(a: Tensor, b: Tensor) -> Tensor:
    grid, size = _chunks(a)
    sums = a.new_empty(*grid, 2, dtype=torch.float32)
    kernels.sum_chunks[grid](a, b, sums, size, _CHUNK, num_warps=_WARPS)
    return sums


def _by_chunks(kernel: Any, x: Tensor, *others: object) -> None:
    grid, size = _chunks(x)
    slots = max(32, next_power_of_2(grid[1]))  # the same for most sizes, so one compilation serves
    kernel[grid](x, *others, size, _CHUNK, slots, num_warps=_WARPS)


def _by_places(kernel: Any, clip_groups: int, x: Tensor, *others: Tensor) -> None:
    clips, frames, channels = x.shape
    grid = cdiv(frames * channels, _COLUMNS), clip_groups
    kernel[grid](x, *others, clips, frames * channels, channels, _ROWS, _COLUMNS, num_warps=_WARPS)


def _by_frames(
    kernel: Any, source: Tensor, target: Tensor, shape: torch.Size, taps: int, dilation: int
) -> None:
    clips, frames, channels = shape
    grid = cdiv(clips * frames, _ROWS), cdiv(channels, _COLUMNS)
    sizes = clips * frames, frames, channels, dilation
    kernel[grid](source, target, *sizes, taps, _ROWS, _COLUMNS, num_warps=_WARPS)
