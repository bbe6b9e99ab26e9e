"""Spectra on a logarithmic axis, where a change of speed is a shift and an order is an offset.

A shaft order is a multiple of the shaft's frequency. The blade-pass line is at order `blades`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.features.filterbank import DB_PER_LOG, power_of
from rotorear.lines.spectra import BandedSTFT, triangles

POOL = 4  # bands that are merged where only the broad shape matters
_TINY = 1e-12
_BASS_RATE = 2000


@dataclass(frozen=True, kw_only=True)
class OrderConfig:
    blades: int = 2
    order_step: float = 0.004  # between neighbouring bands, as a share of their frequency
    lowest_hz: float = 22.0
    highest_hz: float = 7430.0  # at 16 kHz and above; at lower rates, in proportion
    fine_seconds: float = 1.024
    steady_seconds: float = 0.256
    bass_hz: float = 110.0  # below it, only a frame as long as the window tells the rotors apart
    floor_width: float = 0.4  # in natural log of frequency: anything narrower is a line


class Spectrum(NamedTuple):
    """(n, bands) in dB, whatever the gain: all the sound, and the noise under its lines."""

    level: Tensor
    floor: Tensor

    @property
    def prominence(self) -> Tensor:
        return self.level - self.floor


class Spectra(NamedTuple):
    fine: Spectrum  # of long frames, which tell the rotors apart
    sharp: Spectrum  # the same, but with the bass from one frame
    steady: Spectrum  # the mean log power of short frames: it favours lines over passing noise
    crest: Tensor  # (n,) dB: the treble's mean power over its geometric mean, in 10 ms blocks
    loudness: Tensor  # (n,) dB of full scale


def to_db(power: Tensor) -> Tensor:
    return DB_PER_LOG * (power + _TINY).log()


def to_power(decibels: Tensor) -> Tensor:
    return (decibels / DB_PER_LOG).exp()


def pooled(spectra: Tensor) -> Tensor:
    return torch.unflatten(spectra, 1, (-1, POOL)).mean(2)


def dilate(values: Tensor, reach: int) -> Tensor:
    """The maximum within `reach` places to either side, along the last of three dimensions."""
    return F.max_pool1d(values, 2 * reach + 1, 1, reach)


class OrderSpectra(nn.Module):
    """(n, samples) -> (n, values) rows, which `unpack` turns into `Spectra`."""

    def __init__(self, rate: int, samples: int, config: OrderConfig) -> None:
        super().__init__()
        self.config, self._block = config, rate // 100
        highest = config.highest_hz * min(1, rate / 16000)
        count = POOL * round(self.offset(highest / config.lowest_hz) / POOL)
        hertz = config.lowest_hz * (config.order_step * torch.arange(count)).exp()
        self.hertz = nn.Buffer(hertz, persistent=False)
        widths = config.order_step * hertz  # but no band is narrower than a frequency bin
        self._fine, self._steady = (
            BandedSTFT(rate, s, hertz, widths.clamp(min=rate / (2 * round(s * rate / 2))))
            for s in (config.fine_seconds, config.steady_seconds)
        )
        # The bass is taken from the whole window as one frame, decimated and padded with zeros.
        self._decimation, self._seconds = max(1, rate // _BASS_RATE), samples / rate
        size, self._bass = samples // self._decimation, self.band_of(config.bass_hz)
        self._padded, bass_rate = 1 << size.bit_length(), rate / self._decimation
        bins = torch.fft.rfftfreq(self._padded, 1 / bass_rate)
        widths = widths[: self._bass].clamp(min=bass_rate / self._padded)
        self._bass_bands = triangles(bins, hertz[: self._bass], widths)
        self._bass_window = nn.Buffer(torch.hann_window(size) / math.sqrt(size), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        audio = audio - audio.mean(1, keepdim=True)
        power = audio.square().mean(1, keepdim=True) + _TINY**2
        audio = audio * power.rsqrt()
        fine = self._power(audio, self._fine, 3).sqrt().mean(1)
        steady = self._power(audio, self._steady, 2).log().mean(1).exp()
        bass = F.avg_pool1d(audio[:, None], self._decimation)[:, 0] * self._bass_window
        bass = F.pad(bass, (0, self._padded - bass.shape[1]))
        bass = self._bass_bands(power_of(torch.fft.rfft(bass))) * self._decimation
        treble = audio[:, 1:] - audio[:, :-1]
        treble = treble[:, : treble.shape[1] // self._block * self._block]
        blocks = treble.square().unflatten(1, (-1, self._block)).mean(2)
        crest = to_db(blocks.mean(1, keepdim=True)) - to_db(blocks).mean(1, keepdim=True)
        views = to_db(self._fine.bands(fine).square()), to_db(self._steady.bands(steady))
        return torch.cat([*views, to_db(bass), crest, DB_PER_LOG * power.log()], dim=1)

    def unpack(self, rows: Tensor, reflection: nn.Module | None = None) -> Spectra:
        sizes = [len(self.hertz), len(self.hertz), self._bass, 1, 1]
        *levels, bass, crest, loudness = rows.split(sizes, dim=1)
        if reflection:
            ripple = reflection(levels[1])
            levels, bass = [level - ripple for level in levels], bass - ripple[:, : self._bass]
        fine, steady = (Spectrum(level, self._floor(level)) for level in levels)
        sharp = Spectrum(torch.cat([bass, fine.level[:, self._bass :]], dim=1), fine.floor)
        return Spectra(fine, sharp, steady, crest[:, 0], loudness[:, 0])

    def resolution(self, hertz: Tensor) -> Tensor:
        """The bands that one frequency bin of the sharp spectrum spans."""
        seconds = torch.where(hertz < self.config.bass_hz, self._seconds, self.config.fine_seconds)
        return 1 / (seconds * hertz * self.config.order_step)

    def offset(self, ratio: float) -> int:
        """By how many bands a frequency lies above one that is `ratio` times lower."""
        return round(math.log(ratio) / self.config.order_step)

    def span(self, width: float) -> int:
        """The bands in a width that is given in natural log of frequency."""
        return round(width / self.config.order_step)

    def band_of(self, hertz: float) -> int:
        return self.offset(hertz / self.config.lowest_hz)

    def hertz_at(self, band: Tensor) -> Tensor:
        return self.config.lowest_hz * (self.config.order_step * band).exp()

    def around(self, spectra: Tensor, shaft: Tensor, orders: Sequence[float], reach: int) -> Tensor:
        """(n, orders, 2 * reach + 1): the bands around some orders of each row's `shaft` band."""
        offsets = torch.tensor([self.offset(order) for order in orders], device=shaft.device)
        bands = offsets[:, None] + torch.arange(-reach, reach + 1, device=shaft.device)
        bands = (shaft[:, None] + bands.flatten()).clamp(0, len(self.hertz) - 1)
        return torch.unflatten(spectra.gather(1, bands), 1, (len(orders), -1))

    def _floor(self, level: Tensor) -> Tensor:
        """A morphological opening: unlike a mean, it is not lifted by the lines above it."""
        reach = self.span(self.config.floor_width / 2) // POOL
        coarse = F.avg_pool1d(level[:, None], 2 * POOL, POOL, POOL // 2, count_include_pad=False)
        opened = dilate(-dilate(-coarse, reach), reach)
        smooth = F.avg_pool1d(opened, 9, 1, 4, count_include_pad=False)
        # A minimum lies about 1 dB under the noise's mean.
        return F.interpolate(smooth, scale_factor=float(POOL), mode="linear")[:, 0] + 1

    @staticmethod
    def _power(audio: Tensor, stft: BandedSTFT, overlap: int) -> Tensor:
        size, samples = stft.size, audio.shape[1]
        hop = (samples - size) // -(overlap * (size - samples) // size)  # the ends are covered
        return stft.power(audio, hop) + _TINY
