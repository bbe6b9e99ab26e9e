"""Mixing channels to one, so that they never cancel."""

import functools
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
    if channels == 1:
        yield from (block[:, 0] for block in blocks)
        return
    live = used = np.ones(channels, bool)
    phases, cancels = _PhaseMeter(), False
    for number, piece in enumerate(rebatch(blocks, rate // 2)):
        tracks, before = np.ascontiguousarray(piece.T), used
        if number == 0 or len(piece) == rate // 2:  # the last scrap says too little
            power = tracks.var(1)
            live = power >= power.max() * np.where(live, _DEAD, _ALIVE) if power.any() else live
            cancels = cancels or phases.cancel(tracks * live[:, None])
            if not cancels:
                used = live
            elif used.sum() > 1 or not live[used].all():
                # The first of the loud ones, so that every flight is heard by the same microphone.
                used = np.arange(channels) == np.argmax(power >= power.max() / 4)
        mono = _mean(tracks[used])
        if number and (used != before).any():  # a step would be a click
            fade = np.linspace(1, 0, min(len(mono), rate // 100), dtype=np.float32)
            mono[: len(fade)] += fade * (_mean(tracks[before, : len(fade)]) - mono[: len(fade)])
        yield mono


def _mean(tracks: Samples) -> Samples:
    return np.asarray(tracks.sum(0) / np.float32(len(tracks)))


class _PhaseMeter:
    """The phase-locking value of every pair of channels, by frequency."""

    def __init__(self) -> None:
        self._total: NDArray[np.complex128] = np.zeros((), complex)
        self._count = 0

    def cancel(self, tracks: Samples) -> bool:
        """Whether a pair is locked out of phase, in this piece or in all so far."""
        size = tracks.shape[1] // _SEGMENTS
        if size < 8 or (tracks == tracks[0]).all():
            return False
        segments = tracks[:, : size * _SEGMENTS].reshape(len(tracks), _SEGMENTS, size)
        # The lowest bins hold the converters' offsets, and the highest has no phase.
        spectra = np.fft.rfft(segments * _hann(size))[..., 2:-1][..., :_BINS]
        magnitude = abs(spectra)
        unit = spectra * (1 / (magnitude + 1e-6 * magnitude.max() + 1e-30))
        locking = np.concatenate([(unit[:n] * unit[n].conj()).sum(1) for n in range(1, len(unit))])
        self._total, self._count = self._total + locking, self._count + _SEGMENTS
        return _out_of_phase(locking, _SEGMENTS) or _out_of_phase(self._total, self._count)


def _out_of_phase(locking: NDArray[np.complex128], count: int) -> bool:
    strength = abs(locking)
    bins = (strength**2 > _CHANCE * count) & (strength - locking.real > _LOSS * count)
    return bool(bins.sum(1).max() >= 2)  # a line covers two bins or more; chance, one


@functools.cache
def _hann(size: int) -> Samples:
    return np.hanning(size + 1)[:-1].astype(np.float32)
