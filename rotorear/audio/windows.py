"""From blocks as they were stored to mono windows at one rate."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from rotorear.audio.channels import downmix
from rotorear.audio.damage import Damage
from rotorear.audio.reading import read_blocks, runs_by_format
from rotorear.audio.sources import RATES, Block, Samples, Source
from rotorear.errors import UnusableAudioError

_SILENCE = 1e-6  # peak to peak: a few steps of 24-bit audio


def to_mono(blocks: Iterable[Block], rate: int) -> Iterator[Samples]:
    """Mix the channels of consecutive blocks and bring them to one rate."""
    for samples, source_rate, channels in runs_by_format(blocks):
        mono = downmix(samples, source_rate, channels) if channels > 1 else map(np.ravel, samples)
        if source_rate == rate:
            yield from mono
        else:
            import soxr  # only for audio at another rate

            resampler = soxr.ResampleStream(source_rate, rate, 1)
            yield from map(resampler.resample_chunk, mono)
            yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def read_windows(
    source: Source,
    rate: int,
    window: int,
    blocks: Iterable[Block] | None = None,
    *,
    lenient: bool = False,
) -> Iterator[Samples]:
    """Arrays of (n, window) samples that cover a recording, or its `blocks` if they are given.

    Windows follow one another, and the last one ends where the recording does. A recording of
    half a window or more is padded with its mirror image; a shorter or a silent one is refused,
    unless `lenient`.
    """
    pending = latest = np.empty(0, np.float32)
    silent = True
    for block in to_mono(read_blocks(source) if blocks is None else blocks, rate):
        pending = np.concatenate([pending, block]) if len(pending) else block
        silent = silent and not (len(pending) and pending.max() - pending.min() >= _SILENCE)
        if whole := len(pending) // window * window:
            latest = pending[whole - window : whole]
            yield pending[:whole].reshape(-1, window)
            pending = pending[whole:]
    if not len(latest) and len(pending) < (1 if lenient else window / 2):
        seconds = f"lasts {len(pending) / rate:.3g} s; at least {window / rate / 2:g} s are needed"
        raise UnusableAudioError(source, seconds if len(pending) else "is empty")
    if silent and not lenient:
        raise UnusableAudioError(source, "is silent")
    if len(pending):
        last = np.concatenate([latest, pending])[-window:]
        yield np.pad(last, (0, window - len(last)), "symmetric")[None]


def lowest_rate(sources: Iterable[Source]) -> int:
    """The lowest sample rate among the sources that begin with a second or more of sound."""
    rates = [RATES[-1]]
    for source in sources:
        with contextlib.suppress(UnusableAudioError):
            blocks = read_blocks(source, Damage())
            sounding = (block for block in blocks if np.ptp(block[0], axis=0).max() >= _SILENCE)
            rates += [rate for first, rate in itertools.islice(sounding, 1) if len(first) >= rate]
    return min(rates)
