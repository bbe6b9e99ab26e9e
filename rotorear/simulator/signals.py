"""Random signals that the drone and its surroundings are both made of."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

RATE = 16000

Signal = NDArray[np.floating[Any]]  # one value a sample: float32, for speed, unless it is a phase
Curve = NDArray[np.float64]  # a few values, such as levels by frequency


def from_db(decibels: float | Curve) -> Curve:
    return np.asarray(10 ** (decibels / 20))


def unit(signal: Signal) -> Signal:
    return signal / (float(signal.std()) + 1e-12)


def coloured(rng: np.random.Generator, samples: int, gain: Callable[[Curve], Curve]) -> Signal:
    """Gaussian noise of unit power whose amplitude spectrum is `gain(hertz)`."""
    size = 1 << (samples - 1).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / RATE).astype(np.float64)
    spectrum = rng.standard_normal(2 * len(hertz), np.float32).view(np.complex64)
    spectrum *= gain(np.maximum(hertz, 1)).astype(np.float32)
    return unit(np.fft.irfft(spectrum)[:samples].astype(np.float32))


def wander(rng: np.random.Generator, samples: int, seconds: float) -> Signal:
    """A smooth random curve of about unit variance, which forgets itself in about `seconds`."""
    step = max(1, round(seconds * RATE / 8))
    kernel = np.hanning(19)
    knots = np.convolve(rng.standard_normal(samples // step + 20), kernel, "valid")
    knots = (knots / np.linalg.norm(kernel)).astype(np.float32)
    ramp = np.arange(step, dtype=np.float32) / step
    curve: Signal = (knots[:-1, None] + np.diff(knots)[:, None] * ramp).ravel()[:samples]
    return curve


def turns(hertz: Signal) -> Signal:
    """The phase, in turns, of something that rotates at these speeds."""
    return np.cumsum(hertz, dtype=np.float64) / RATE


def harmonics(rng: np.random.Generator, phase: Signal, amplitudes: Curve) -> Signal:
    """A periodic sound with the given amplitudes at 1, 2, 3... times the phase's speed."""
    size = 8192  # one turn is tabulated, so that the number of harmonics costs nothing
    spectrum = np.zeros(size // 2 + 1, complex)
    spectrum[1 : len(amplitudes) + 1] = amplitudes * np.exp(
        2j * np.pi * rng.random(len(amplitudes))
    )
    table = (np.fft.irfft(spectrum) * size / 2).astype(np.float32)
    return np.asarray(table[(phase * size).astype(np.int64) & (size - 1)])
