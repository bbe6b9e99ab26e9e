"""Faults planted in a real recording, in the rotor whose shaft turns at `shaft_hz`."""

from collections.abc import Sequence

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from rotorear.simulator.signals import Signal, unit

_LINE_WIDTH = 0.02  # a rotor's line lies within this share of its frequency
_ORDERS, _HARMONICS = 16, 12  # of the shaft that are added, and of the blade-pass that are moved
_BLOCK = 50  # frequency bins between two estimates of the noise


def with_imbalance(
    sound: Signal, rate: int, shaft_hz: float, blades: int, levels_db: Sequence[float]
) -> list[Signal]:
    """With lines between the blade-pass harmonics, at each level against the whole sound.

    Their phase is that of the blade-pass line, so they wander with the rotor as real ones do.
    """
    harmonic = np.fft.fftfreq(len(sound), 1 / rate) / (blades * shaft_hz)
    blade_pass = np.fft.ifft(np.fft.fft(sound) * (abs(harmonic - 1) < 2 * _LINE_WIDTH))
    angle = (np.unwrap(np.angle(blade_pass)) / blades).astype(np.float32)
    lines = unit(np.sum([np.sin(k * angle) / k for k in range(1, _ORDERS) if k % blades], axis=0))
    return [sound + sound.std() * 10 ** (level / 20) * lines for level in levels_db]


def with_slowed_rotor(
    sound: Signal, rate: int, shaft_hz: float, blades: int, percents: Sequence[float]
) -> list[Signal]:
    """With what stands above the noise at that rotor's harmonics played slower, by each percent."""
    spectrum = np.fft.rfft(sound)
    magnitude = abs(spectrum) + 1e-20
    around = sliding_window_view(np.pad(magnitude, 4 * _BLOCK, "reflect"), 8 * _BLOCK + 1)
    noise = np.median(around[::_BLOCK], axis=1).repeat(_BLOCK)[: len(spectrum)]
    harmonic = np.fft.rfftfreq(len(sound), 1 / rate) / (blades * shaft_hz)
    on_line = abs(harmonic / harmonic.round().clip(1, _HARMONICS) - 1) < _LINE_WIDTH
    rotor = np.fft.irfft(spectrum * (1 - noise / magnitude).clip(min=0) * on_line, len(sound))
    return [sound - rotor + soxr.resample(rotor, 100 - p, 100)[: len(sound)] for p in percents]
