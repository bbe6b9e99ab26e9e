"""Triton kernels over contiguous tensors. They compute in fp32, whatever they load and store.

No program reads what another of the same launch writes, so there are no races and results repeat.
Sizes are run-time arguments, so that each kernel compiles once for all layers and batch sizes.
"""

import triton
import triton.language as tl

# Standardising splits each clip into chunks, since one program a clip leaves most of a GPU idle.
# A first launch sums each chunk, and every program of the second adds up its own clip's sums.


@triton.jit
def _chunk(size: tl.tensor, CHUNK: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The offsets and mask of this program's chunk, in a grid of (clips, chunks)."""
    within = tl.program_id(1) * CHUNK + tl.arange(0, CHUNK)
    return tl.program_id(0).to(tl.int64) * size + within, within < size


@triton.jit
def _load(pointers: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(pointers, mask, other=0.0).to(tl.float32)


@triton.jit
def _means(sums: tl.tensor, size: tl.tensor, SLOTS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The means of a and of a * b over this program's clip."""
    chunks, slot = tl.num_programs(1), tl.arange(0, SLOTS)
    pairs = sums + 2 * (tl.program_id(0) * chunks + slot)
    return tl.sum(_load(pairs, slot < chunks)) / size, tl.sum(
        _load(pairs + 1, slot < chunks)
    ) / size


@triton.jit
def sum_chunks(
    a: tl.tensor, b: tl.tensor, sums: tl.tensor, size: tl.tensor, CHUNK: tl.constexpr
) -> None:
    offsets, inside = _chunk(size, CHUNK)
    values = _load(a + offsets, inside)
    products = values * _load(b + offsets, inside)
    pair = sums + 2 * (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1))
    tl.store(pair, tl.sum(values))
    tl.store(pair + 1, tl.sum(products))


@triton.jit
def standardise(
    x: tl.tensor,
    sums: tl.tensor,
    y: tl.tensor,
    gains: tl.tensor,
    epsilon: tl.tensor,
    size: tl.tensor,
    CHUNK: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    offsets, inside = _chunk(size, CHUNK)
    values = _load(x + offsets, inside)
    mean, square = _means(sums, size, SLOTS)
    # One pass is accurate enough for activations, whose mean is no larger than their spread.
    gain = 1 / tl.sqrt(tl.maximum(square - mean * mean, 0.0) + epsilon)
    tl.store(y + offsets, (values - mean) * gain, inside)
    if tl.program_id(1) == 0:
        tl.store(gains + tl.program_id(0), gain)


@triton.jit
def standardise_backward(
    dy: tl.tensor,
    y: tl.tensor,
    sums: tl.tensor,
    gains: tl.tensor,
    dx: tl.tensor,
    size: tl.tensor,
    CHUNK: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    offsets, inside = _chunk(size, CHUNK)
    gradient, values = _load(dy + offsets, inside), _load(y + offsets, inside)
    gain = tl.load(gains + tl.program_id(0))
    mean, along = _means(sums, size, SLOTS)
    tl.store(dx + offsets, (gradient - mean - values * along) * gain, inside)


# Scaling gives a program the same few places of many clips: it reads their transposed weights
# once, and sums the weights' gradients on its own.


@triton.jit
def _places(
    size: tl.tensor, channels: tl.tensor, COLUMNS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """This program's places in a (frames, channels) clip, and in a (channels, frames) weight."""
    place = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    return place, place % channels * (size // channels) + place // channels


@triton.jit
def _tile(
    row: tl.tensor, column: tl.tensor, stride: tl.tensor, rows_in: tl.tensor, columns_in: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The offsets and mask of some rows and columns."""
    offsets = row.to(tl.int64)[:, None] * stride + column[None, :]
    return offsets, rows_in[:, None] & columns_in[None, :]


@triton.jit(do_not_specialize=["clips"])
def scale(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    clips: tl.tensor,
    size: tl.tensor,
    channels: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    place, stored = _places(size, channels, COLUMNS)
    clip = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    offsets, inside = _tile(clip, place, size, clip < clips, place < size)
    factor, shift = _load(weight + stored, place < size), _load(bias + stored, place < size)
    tl.store(y + offsets, _load(x + offsets, inside) * factor[None, :] + shift[None, :], inside)


@triton.jit(do_not_specialize=["clips"])
def scale_backward(
    dy: tl.tensor,
    x: tl.tensor,
    weight: tl.tensor,
    dx: tl.tensor,
    dweight: tl.tensor,
    dbias: tl.tensor,
    clips: tl.tensor,
    size: tl.tensor,
    channels: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    place, stored = _places(size, channels, COLUMNS)
    factor = _load(weight + stored, place < size)
    to_weight = tl.zeros((ROWS, COLUMNS), tl.float32)
    to_bias = tl.zeros((ROWS, COLUMNS), tl.float32)
    first = 0
    while first < clips:
        clip = first + tl.arange(0, ROWS)
        offsets, inside = _tile(clip, place, size, clip < clips, place < size)
        gradient = _load(dy + offsets, inside)
        to_weight += gradient * _load(x + offsets, inside)
        to_bias += gradient
        tl.store(dx + offsets, gradient * factor[None, :], inside)
        first += ROWS
    tl.store(dweight + stored, tl.sum(to_weight, 0), place < size)
    tl.store(dbias + stored, tl.sum(to_bias, 0), place < size)


# For taps, a row is one frame of one clip.


@triton.jit(do_not_specialize=["rows", "frames", "dilation"])
def stack_taps(
    x: tl.tensor,
    y: tl.tensor,
    rows: tl.tensor,
    frames: tl.tensor,
    channels: tl.tensor,
    dilation: tl.tensor,
    TAPS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    channel = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    target, inside = _tile(row, channel, TAPS * channels, row < rows, channel < channels)
    for tap in tl.static_range(TAPS):
        lag = (TAPS - 1 - tap) * dilation
        in_clip = (row < rows) & (row % frames >= lag)
        source, heard = _tile(row - lag, channel, channels, in_clip, channel < channels)
        tl.store(y + target + tap * channels, tl.load(x + source, heard, other=0.0), inside)


@triton.jit(do_not_specialize=["rows", "frames", "dilation"])
def stack_taps_backward(
    dy: tl.tensor,
    dx: tl.tensor,
    rows: tl.tensor,
    frames: tl.tensor,
    channels: tl.tensor,
    dilation: tl.tensor,
    TAPS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    channel = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for tap in tl.static_range(TAPS):
        lag = (TAPS - 1 - tap) * dilation
        in_clip = (row < rows) & (row % frames + lag < frames)
        source, used = _tile(row + lag, channel, TAPS * channels, in_clip, channel < channels)
        total += _load(dy + source + tap * channels, used)
    target, inside = _tile(row, channel, channels, row < rows, channel < channels)
    tl.store(dx + target, total, inside)
