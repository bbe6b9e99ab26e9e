"""Mixing channels to one, so that they never cancel."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from rotorear.audio.reading import rebatch
from rotorear.audio.sources import Samples

_SEGMENTS = 32  # in a piece of half a second, so that bins are 64 Hz wide
_BINS = 128  # up to 8 kHz
_DEAD, _ALIVE = 1e-4, 1e-3  # in power, against the loudest channel
_CHANCE = 16  # unrelated channels lock phases this well in one bin of e**16
_LOSS = 0.25  # of the power in a bin: what a phase difference of 41 degrees costs the mean


def downmix(blocks: Iterable[Samples], rate: int, channels: int) -> Iterator[Samples]:
    """The mean of the live channels; from where those prove to be out of phase, one of them alone.

    Microphones that are wired in reverse, or stand apart, would notch the rotors' lines in a mean.
    """
    live = used = np.ones(channels, bool)
    total, count, cancels = np.zeros((), complex), 0, False
    for number, piece in enumerate(rebatch(blocks, rate // 2)):
        tracks, before = np.ascontiguousarray(piece.T), used
        if number == 0 or len(piece) == rate // 2:  # a short last piece says too little
            power = tracks.var(1)
            live = power >= power.max() * np.where(live, _DEAD, _ALIVE) if power.any() else live
            if not cancels and (locking := _phase_locking(tracks * live[:, None])) is not None:
                total, count = total + locking, count + _SEGMENTS
                cancels = _out_of_phase(locking, _SEGMENTS) or _out_of_phase(total, count)
            if not cancels:
                used = live
            elif used.sum() > 1 or not live[used].all():
                # The first of the loud ones, so that every flight is heard by the same microphone.
                used = np.arange(channels) == np.argmax(power >= power.max() / 4)
        mono = tracks[used].mean(0)
        if number and (used != before).any():  # a step would be a click
            fade = np.linspace(1, 0, min(len(mono), rate // 100), dtype=np.float32)
            mono[: len(fade)] += fade * (tracks[before, : len(fade)].mean(0) - mono[: len(fade)])
        yield mono


def _phase_locking(tracks: Samples) -> NDArray[np.complex128] | None:
    """(pairs of channels, bins): the unit phasors of their phase difference, summed over time."""
    if (size := tracks.shape[1] // _SEGMENTS) < 8 or (tracks == tracks[0]).all():
        return None
    segments = tracks[:, : size * _SEGMENTS].reshape(len(tracks), _SEGMENTS, size)
    # The lowest bins hold the converters' offsets, and the highest has no phase.
    spectra = np.fft.rfft(segments * np.hanning(size + 1)[:-1].astype("f4"))[..., 2:-1][..., :_BINS]
    magnitude = abs(spectra)
    unit = spectra * (1 / (magnitude + 1e-6 * magnitude.max() + 1e-30))
    return np.concatenate([(unit[:n] * unit[n].conj()).sum(1) for n in range(1, len(unit))])


def _out_of_phase(locking: NDArray[np.complex128], count: int) -> bool:
    strength = abs(locking)
    bins = (strength**2 > _CHANCE * count) & (strength - locking.real > _LOSS * count)
    return bool(bins.sum(1).max() >= 2)  # a rotor's line covers two bins or more, and chance one
