"""Finding, decoding and windowing audio, in constant memory."""

import contextlib
import io
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from rotorear.errors import RotorearError, UnusableAudioError

Samples = NDArray[np.float32]

# libsndfile cannot decode the last three; they are listed so as to be reported, not passed over.
EXTENSIONS = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".w64"}
    | {".m4a", ".aac", ".wma"}
)
MAX_HOURS = 24
MAX_CHANNELS = 64
RATES = range(1000, 768001)
_BLOCK_SECONDS = 10
_SILENCE = 1e-6  # peak to peak: a few steps of 24-bit audio
_MAX_AMPLITUDE = 2.0**32  # past any integer scale, and short of overflowing a power spectrum


@dataclass(frozen=True, eq=False)
class Recording:
    """Audio in memory: (frames,) or (frames, channels), as floats or PCM integers."""

    samples: NDArray[np.generic]
    rate: int
    name: str = "array"

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Encoded:
    """The bytes of an audio file, such as a cell of a Parquet table."""

    content: bytes | memoryview
    name: str

    def __str__(self) -> str:
        return self.name


Source = Path | Recording | Encoded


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


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that operating systems leave lying about."""
    return name.startswith(".") or name == "__MACOSX"


def find_audio(folder: Path) -> list[Path]:
    """The audio files in a folder and its sub-folders, sorted."""

    def refuse(error: OSError) -> None:
        if isinstance(error, PermissionError):  # or its clips would be missed without a word
            raise error

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not is_clutter(name)]
        found += [
            os.path.join(parent, name)
            for name in names
            if not is_clutter(name) and os.path.splitext(name)[1].lower() in EXTENSIONS
        ]
    return [Path(path) for path in sorted(found)]


def expand(paths: Iterable[Path]) -> list[Path]:
    """Files as they are and folders as the audio files in them, each file once."""
    found: dict[str, Path] = {}
    for path in paths:
        inside = find_audio(path) if path.is_dir() else [path]
        if not inside:
            raise RotorearError(f"{path} has no audio files.")
        for file in inside:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def lowest_rate(sources: Iterable[Source]) -> int:
    """The lowest sample rate among the sources that can be read."""
    rates = [RATES[-1]]
    for source in sources:
        with contextlib.suppress(UnusableAudioError):
            rates += [rate for _, rate in itertools.islice(read_blocks(source), 1)]
    return min(rates)


def read_blocks(source: Source) -> Iterator[tuple[Samples, int]]:
    """Consecutive (frames, channels) blocks of finite samples as stored, each with its rate."""
    blocks = _slice(source) if isinstance(source, Recording) else _decode(source)
    for block, rate in blocks:
        if not -_MAX_AMPLITUDE < block.min() <= block.max() < _MAX_AMPLITUDE:
            raise UnusableAudioError(source, "has NaN, infinite or absurdly large samples")
        yield block, rate


def to_mono(blocks: Iterable[tuple[Samples, int]], rate: int) -> Iterator[Samples]:
    """Average the channels of consecutive blocks and bring them to one rate."""
    resampler = None
    for block, source_rate in blocks:
        mono = block[:, 0]
        if (channels := block.shape[1]) > 1:  # far quicker than a mean along the short axis
            mono = sum(block.T[1:], mono) / np.float32(channels)
        if source_rate != rate:
            import soxr  # only for audio at another rate

            resampler = resampler or soxr.ResampleStream(source_rate, rate, 1)
            mono = resampler.resample_chunk(mono)
        yield mono
    if resampler:
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def read_windows(
    source: Source,
    rate: int,
    window: int,
    blocks: Iterable[tuple[Samples, int]] | None = None,
    *,
    lenient: bool = False,
) -> Iterator[Samples]:
    """Arrays of (n, window) samples that cover a recording, or its `blocks` if they are given.

    Windows follow one another, and the last one ends where the recording does. A recording of
    half a window or more is padded with its mirror image; a shorter or a silent one is refused,
    unless `lenient`.
    """
    pending = latest = np.empty(0, np.float32)
    swing = 0.0
    for block in to_mono(blocks or read_blocks(source), rate):
        pending = np.concatenate([pending, block]) if len(pending) else block
        swing = max(swing, float(np.ptp(pending))) if len(pending) else swing
        if whole := len(pending) // window * window:
            latest = pending[whole - window : whole]
            yield pending[:whole].reshape(-1, window)
            pending = pending[whole:]
    if not len(latest) and len(pending) < (1 if lenient else window / 2):
        seconds = f"lasts {len(pending) / rate:.3g} s; at least {window / rate / 2:g} s are needed"
        raise UnusableAudioError(source, seconds if len(pending) else "is empty")
    if swing < _SILENCE and not lenient:
        raise UnusableAudioError(source, "is silent")
    if len(pending):
        last = np.concatenate([latest, pending])[-window:]
        yield np.pad(last, (0, window - len(last)), "symmetric")[None]


def _decode(source: Path | Encoded) -> Iterator[tuple[Samples, int]]:
    stored = source if isinstance(source, Path) else io.BytesIO(source.content)
    try:
        with soundfile.SoundFile(stored) as file:
            _check_limits(source, file.frames, file.channels, file.samplerate)
            size = _BLOCK_SECONDS * file.samplerate
            while len(block := file.read(size, "float32", always_2d=True)):
                yield block, file.samplerate
                if len(block) < size:
                    break
    except soundfile.LibsndfileError as error:
        if isinstance(source, Path) and not source.is_file():
            raise UnusableAudioError(source, "does not exist") from error
        length = source.stat().st_size if isinstance(source, Path) else len(source.content)
        undecodable = f"cannot be decoded ({error.error_string.rstrip('.')})"
        raise UnusableAudioError(source, undecodable if length else "is empty") from error


def _slice(recording: Recording) -> Iterator[tuple[Samples, int]]:
    samples = np.asarray(recording.samples)
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fi":
        raise UnusableAudioError(
            recording, "must be floats or signed integers, (frames,) or (frames, channels)"
        )
    samples = samples[:, None] if samples.ndim == 1 else samples
    _check_limits(recording, len(samples), samples.shape[1], recording.rate)
    full_scale = 2.0 ** (8 * samples.itemsize - 1) if samples.dtype.kind == "i" else 1.0
    rate = int(recording.rate)
    for start in range(0, len(samples), size := _BLOCK_SECONDS * rate):
        yield samples[start : start + size].astype(np.float32) / np.float32(full_scale), rate


def _check_limits(source: Source, frames: int, channels: int, rate: int) -> None:
    if rate not in RATES:
        limits = f"{RATES[0]} to {RATES[-1]} Hz"
        raise UnusableAudioError(source, f"has a rate of {rate} Hz; the limits are {limits}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise UnusableAudioError(source, f"has {channels} channels; the limit is {MAX_CHANNELS}")
    if frames > MAX_HOURS * 3600 * rate:
        hours = frames / rate / 3600
        raise UnusableAudioError(
            source, f"claims to last {hours:.3g} h; the limit is {MAX_HOURS} h"
        )
