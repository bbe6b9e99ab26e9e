"""What audio can come from, and the limits on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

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


@dataclass(frozen=True, eq=False)
class Recording:
    """Audio in memory, as floats or PCM integers: (frames,), (frames, channels) or the reverse."""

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


@dataclass(frozen=True, eq=False)
class Stream:
    """A binary file that is read once, as its bytes arrive, for as long as it lasts.

    With a `rate` it is raw PCM, which `channels` and `encoding` describe.
    """

    file: BinaryIO
    name: str = "stdin"
    rate: int | None = None
    channels: int = 1
    encoding: str = "s16le"

    def __str__(self) -> str:
        return self.name


Source = Path | Recording | Encoded | Stream


class Pcm(NamedTuple):
    encoding: str
    rate: int
    channels: int

    @property
    def frame_bytes(self) -> int:
        return RAW_ENCODINGS[self.encoding] * self.channels


def check_limits(source: Source, rate: int, channels: int, seconds: float = 0) -> None:
    if not (RATES[0] <= rate <= RATES[-1] and rate == int(rate)):
        limits = f"{RATES[0]} to {RATES[-1]} Hz"
        raise UnusableAudioError(source, f"has a rate of {rate} Hz; the limits are {limits}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise UnusableAudioError(source, f"has {channels} channels; the limit is {MAX_CHANNELS}")
    if seconds > MAX_HOURS * 3600 and not isinstance(source, Stream):
        hours = f"{seconds / 3600:.3g} h" if seconds > MAX_HOURS * 3660 else "too long"
        raise UnusableAudioError(source, f"lasts {hours}; the limit is {MAX_HOURS} h")


def to_float(samples: NDArray[np.generic]) -> Samples:
    """A copy in which an integer type's full scale is 1."""
    with np.errstate(over="ignore", invalid="ignore"):  # the caller refuses what is not finite
        floats = samples.astype(np.float32)
    if samples.dtype.kind == "u":
        floats -= np.float32(2.0 ** (8 * samples.itemsize - 1))
    if samples.dtype.kind != "f":
        floats *= np.float32(2.0 ** (1 - 8 * samples.itemsize))
    return floats
