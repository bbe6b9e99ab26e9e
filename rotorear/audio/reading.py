"""Any source as blocks of checked samples."""

import io
import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from rotorear.audio.content import FileContent, PipeContent
from rotorear.audio.damage import Damage
from rotorear.audio.finding import warn_once
from rotorear.audio.sources import (
    MAX_CHANNELS,
    RAW_ENCODINGS,
    Block,
    Encoded,
    Recording,
    Samples,
    Source,
    Stream,
    check_limits,
    to_float,
)
from rotorear.errors import UnusableAudioError

_BLOCK_SECONDS = 10
_MAX_AMPLITUDE = 2.0**32  # past any integer scale, and short of overflowing a power spectrum


def rebatch(blocks: Iterable[Samples], size: int) -> Iterator[Samples]:
    """The rows of consecutive arrays, as arrays of at most `size` rows."""
    parts: list[Samples] = []
    room = size
    for block in blocks:
        while len(block) >= room:
            yield np.concatenate([*parts, block[:room]])
            parts, block, room = [], block[room:], size
        parts.append(block)
        room -= len(block)
    if room < size:
        yield np.concatenate(parts)


def runs(blocks: Iterable[Block]) -> Iterator[tuple[Iterator[Samples], int, int]]:
    """Each stretch of one rate and one number of channels: its samples, then those two."""
    for form, run in itertools.groupby(blocks, lambda block: (block[1], block[0].shape[1])):
        yield (samples for samples, _ in run), *form


def read_blocks(source: Source, damage: Damage | None = None) -> Iterator[Block]:
    """Consecutive (frames, channels) blocks of finite samples as stored, each with its rate.

    A stream's blocks come as they arrive. Others last 10 s, except at the end and where joined
    files change their rate or channels. What was lost is noted in `damage`, or else in the log.
    """
    noted = Damage() if damage is None else damage
    for block, rate in _slice(source) if isinstance(source, Recording) else _decode(source, noted):
        if not -_MAX_AMPLITUDE < block.min() <= block.max() < _MAX_AMPLITUDE:
            raise UnusableAudioError(source, "has NaN, infinite or absurdly large samples")
        yield block, rate
    if noted and damage is None:
        warn_once(f"{source} {noted}.")


def _decode(source: Path | Encoded | Stream, damage: Damage) -> Iterator[Block]:
    from rotorear.audio.decoding import Decoder  # FFmpeg takes 50 ms to load

    try:
        if isinstance(source, Stream):
            if source.encoding not in RAW_ENCODINGS:
                known = ", ".join(RAW_ENCODINGS)
                raise UnusableAudioError(source, f"is {source.encoding}, which is none of {known}")
            yield from Decoder(source, PipeContent(source.file), damage)
            return
        with _open(source) as file:
            for samples, rate, _ in runs(Decoder(source, FileContent(file), damage)):
                yield from ((block, rate) for block in rebatch(samples, _BLOCK_SECONDS * rate))
    except FileNotFoundError as error:
        raise UnusableAudioError(source, "does not exist") from error
    except OSError as error:
        raise UnusableAudioError(source, f"cannot be read ({error.strerror or error})") from error


def _open(source: Path | Encoded) -> BinaryIO:
    if isinstance(source, Encoded):
        return io.BytesIO(source.content)
    if "\0" in str(source):
        raise FileNotFoundError
    mode = os.stat(source).st_mode
    if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):  # opening it could wait for ever
        raise UnusableAudioError(source, "is a pipe or a device, not a file")
    return open(source, "rb")


def _slice(recording: Recording) -> Iterator[Block]:
    samples = np.asarray(recording.samples)
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fi":
        raise UnusableAudioError(
            recording, "must be floats or signed integers, (frames,) or (frames, channels)"
        )
    samples = samples[:, None] if samples.ndim == 1 else samples
    if 0 < len(samples) <= MAX_CHANNELS < samples.shape[1]:  # as torchaudio and librosa have it
        samples = samples.T
    check_limits(recording, recording.rate, samples.shape[1])
    rate = int(recording.rate)
    check_limits(recording, rate, samples.shape[1], len(samples) / rate)
    for start in range(0, len(samples), size := _BLOCK_SECONDS * rate):
        yield to_float(samples[start : start + size]), rate
