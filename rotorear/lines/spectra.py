"""Spectra averaged over a window, on an axis fine enough to tell the rotors' lines apart."""

import math
from dataclasses import dataclass, fields

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rotorear.features.bands import Profile
from rotorear.features.filterbank import DB_PER_LOG, Filterbank, power_of

FINE, COARSE, LOUD = range(3)  # the views of a window that `LineSpectra` gives
VIEWS = 3

_MARGIN = 1.12  # the stored axis reaches this far past both ends, to allow for changes of speed


@dataclass(frozen=True, kw_only=True)
class LineConfig:
    """The spectra's resolution. By default bands lie 4.2 Hz apart up to the knee, then 1.2%."""

    knee_hz: float = 350.0
    band_step: float = 0.012
    lowest_hz: float = 55.0
    highest_hz: float = 7000.0  # at 16 kHz and above; at lower rates, in proportion
    fine_seconds: float = 0.256
    coarse_seconds: float = 0.064


def smoother(bands: int, width: float) -> Tensor:
    """The matrix that blurs a spectrum over about `width` bands to either side."""
    distance = (torch.arange(bands)[:, None] - torch.arange(bands)) / width
    weights = (-0.5 * distance**2).exp() * (distance.abs() < 5)  # denormal tails are slow
    return weights / weights.sum(0)


def triangles(bins: Tensor, centres: Tensor, widths: Tensor) -> Filterbank:
    """Bands that each take a weighted mean of the bins within `widths` of their centre, in Hz."""
    bands = (bins[:, None] - centres).abs_().div_(-widths).add_(1).clamp_(min=0)
    return Filterbank(bands.div_(bands.sum(0)))


class BandedSTFT(nn.Module):
    """The power spectra of Hann-windowed frames, and triangular bands over their bins."""

    def __init__(self, rate: int, seconds: float, centres: Tensor, widths: Tensor) -> None:
        super().__init__()
        self.size = size = 2 * round(seconds * rate / 2)
        self.window = nn.Buffer(torch.hann_window(size) / math.sqrt(size), persistent=False)
        self.bands = triangles(torch.fft.rfftfreq(size, 1 / rate), centres, widths)

    def power(self, audio: Tensor, hop: int) -> Tensor:
        """(n, samples) -> (n, frames, bins), for `bands` to pool before or after averaging."""
        return power_of(torch.fft.rfft(audio.unfold(1, self.size, hop) * self.window))


def sample(spectra: Tensor, positions: Tensor) -> Tensor:
    """Interpolate (n, views, bands) spectra at (n, m) fractional band numbers."""
    positions = positions.clamp(0.0, spectra.shape[-1] - 1.001)[:, None]
    below = positions.long().expand(spectra.shape[0], spectra.shape[1], -1)
    return torch.lerp(spectra.gather(2, below), spectra.gather(2, below + 1), positions.frac())


class LineSpectra(nn.Module):
    """(n, samples) -> (n, VIEWS, stored bands) of log power, whatever the gain.

    FINE and COARSE average the log power of long and of short frames, which favours steady lines
    over passing noise. LOUD averages the long frames' magnitudes, which keeps lines that wander.
    Spectra are stored at twice the resolution that `at_speed` reads them at.
    """

    def __init__(self, rate: int, config: LineConfig | None = None) -> None:
        super().__init__()
        self.config = config = config or LineConfig()
        self.key = (rate, *(getattr(config, field.name) for field in fields(LineConfig)))
        highest = config.highest_hz * min(1, rate / 16000)
        stored = self._axis(config.lowest_hz / _MARGIN, highest * _MARGIN, 0.5)
        self.stored_bands = len(stored)
        self._origin = round(float(self._position(stored[0])))
        self.hertz = nn.Buffer(self._axis(config.lowest_hz, highest, 1), persistent=False)
        self._blur = nn.Buffer(smoother(len(self.hertz), 8), persistent=False)
        widths = config.band_step * stored.clamp(min=config.knee_hz)
        self._fine, self._coarse = (
            BandedSTFT(rate, seconds, stored, widths.clamp(min=1.2 / seconds))
            for seconds in (config.fine_seconds, config.coarse_seconds)
        )

    def forward(self, audio: Tensor) -> Tensor:
        audio = F.layer_norm(audio, audio.shape[1:], eps=1e-20)
        samples = audio.shape[1]
        fine, coarse = (  # the frames overlap by just over half, and reach both ends
            stft.power(audio, (samples - stft.size) // (2 * samples // stft.size)).add_(1e-8)
            for stft in (self._fine, self._coarse)
        )
        views = (
            self._fine.bands(fine.log().mean(1).exp()),
            self._coarse.bands(coarse.log_().mean(1).exp()),
            self._fine.bands(fine.sqrt_().mean(1).square()),
        )
        return torch.stack(views, dim=1).log()

    def at_speed(self, spectra: Tensor, speed: Tensor | float = 1.0) -> Tensor:
        """The spectra at `hertz`, as if each clip were played `speed` (n, 1) times as fast."""
        positions = 2 * (self._position(self.hertz / speed) - self._origin)
        return sample(spectra, positions.expand(spectra.shape[0], -1))

    def band_of(self, hertz: Tensor) -> Tensor:
        """The fractional band numbers of frequencies, in what `at_speed` returns."""
        return self._position(hertz) - self._position(self.hertz[0])

    def prominence(self, spectra: Tensor) -> Tensor:
        """How far each band of `at_speed` spectra stands above or below its surroundings."""
        return spectra - spectra @ self._blur

    def above_floor(self, spectra: Tensor) -> Tensor:
        """(n, bands): how far the lines of `at_speed` spectra stand above the noise floor.

        Unlike in `prominence`, strong lines do not lift the floor that they are measured from.
        """
        spectra = spectra[:, [FINE, COARSE]].mean(1)
        floor = spectra @ self._blur
        for _ in range(3):
            floor = torch.minimum(spectra, floor + 0.2) @ self._blur
        return spectra - floor

    def profiles(self, spectra: Tensor) -> Profile:
        """(n, bands): each window's lines in dB above its own noise floor, whatever its gain."""
        return (DB_PER_LOG * self.above_floor(self.at_speed(spectra))).cpu().numpy()

    def _position(self, hertz: Tensor) -> Tensor:
        """Where a frequency lies on the axis, in bands."""
        ratio = hertz / self.config.knee_hz
        return torch.where(ratio < 1, ratio, 1 + ratio.clamp(min=1.0).log()) / self.config.band_step

    def _axis(self, low: float, high: float, step: float) -> Tensor:
        start, stop = self._position(torch.tensor([low, high])).tolist()
        ratio = torch.arange(math.floor(start), stop, step) * self.config.band_step
        return self.config.knee_hz * torch.where(ratio < 1, ratio, (ratio - 1).exp())
