"""What audio can come from, and the limits on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from rotorear.errors import UnusableAudioError

Samples = NDArray[np.float32]
Block = tuple[Samples, int]  # (frames, channels), and their rate

MAX_HOURS = 24
MAX_CHANNELS = 64
RATES = range(1000, 768001)
# FFmpeg's names, each with the bytes of a sample.
RAW_ENCODINGS = {"u8": 1, "s16le": 2, "s24le": 3, "s32le": 4, "f32le": 4, "f64le": 8}


class _Named:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Recording(_Named):
    """Audio in memory, as floats or PCM integers: (frames,), (frames, channels) or the reverse."""

    samples: NDArray[np.generic]
    rate: int
    name: str = "array"

    def blocks(self, seconds: int) -> Iterator[Block]:
        samples = np.asarray(self.samples)
        if samples.ndim not in (1, 2) or samples.dtype.kind not in "fi":
            shapes = "(frames,) or (frames, channels)"
            raise UnusableAudioError(self, f"must be floats or signed integers, {shapes}")
        samples = samples[:, None] if samples.ndim == 1 else samples
        if 0 < len(samples) <= MAX_CHANNELS < samples.shape[1]:  # as torchaudio and librosa have it
            samples = samples.T
        check_limits(self, self.rate, samples.shape[1], len(samples))
        for start in range(0, len(samples), size := seconds * int(self.rate)):
            yield to_float(samples[start : start + size]), int(self.rate)


@dataclass(frozen=True, eq=False)
class Encoded(_Named):
    """The bytes of an audio file, such as a cell of a Parquet table."""

    content: bytes | memoryview
    name: str


@dataclass(frozen=True, eq=False)
class Stream(_Named):
    """A binary file that is read once, as its bytes arrive, for as long as it lasts.

    With a `rate` it is raw PCM, which `channels` and `encoding` describe.
    """

    file: BinaryIO
    name: str = "stdin"
    rate: int | None = None
    channels: int = 1
    encoding: str = "s16le"


Source = Path | Recording | Encoded | Stream


def check_limits(source: Source, rate: int, channels: int, frames: float = 0) -> None:
    if not (RATES[0] <= rate <= RATES[-1] and rate == int(rate)):
        limits = f"{RATES[0]} to {RATES[-1]} Hz"
        raise UnusableAudioError(source, f"has a rate of {rate} Hz; the limits are {limits}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise UnusableAudioError(source, f"has {channels} channels; the limit is {MAX_CHANNELS}")
    check_length(source, frames / rate)


def check_length(source: Source, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600 and not isinstance(source, Stream):
        hours = f"{seconds / 3600:.3g} h" if seconds > MAX_HOURS * 3660 else "too long"
        raise UnusableAudioError(source, f"lasts {hours}; the limit is {MAX_HOURS} h")


def to_float(samples: NDArray[np.generic]) -> Samples:
    """A copy in which an integer type's full scale is 1."""
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):  # the caller refuses what is not finite
            return samples.astype(np.float32)
    floats = samples.astype(np.float32)
    floats *= 2.0 ** (1 - 8 * samples.itemsize)
    return floats - 1 if samples.dtype.kind == "u" else floats
