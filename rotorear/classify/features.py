"""From a window of audio to its log-mel spectrograms, and to the features of the trees.

Stored models depend on every constant here.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rotorear.features.filterbank import DB_PER_LOG, Filterbank, power_of
from rotorear.features.mel import dct_matrix, delta_matrix, mel_filterbank
from rotorear.lines import smoother

RATE, SECONDS = 12000, 3
SAMPLES = RATE * SECONDS
N_FFT, HOP = 1024, 512
FINE_BANDS, COARSE_BANDS = 100, 55
FLOOR = 1e-6  # of mel power; about 16-bit dither, so that digital silence is no outlier
SCREEN_FRAMES = slice(1, None, 4)  # every fourth frame, of those that need no padding
_RANGE_DB = 70
_SCREEN_MFCCS = 20
_REGIONS = 5  # the frequency axis is cut into so many for the texture
_FRAME_LAGS, _BAND_LAGS = (1, 2, 4, 8), (1, 2, 3)
_PITCH_HZ = (60, 900)
_PITCH_RANGES, _PITCHES_PER_RANGE = 12, 8
_MAX_GLIDE = 4  # in pitch steps per frame


class Mels(NamedTuple):
    """Log-mel spectrograms in dB, (n, frames, bands)."""

    fine: Tensor
    coarse: Tensor


def limit_range(mel: Tensor) -> Tensor:
    return torch.maximum(mel, mel.amax((1, 2), keepdim=True) - _RANGE_DB)


class Features(nn.Module):
    """Called on (n, SAMPLES) audio, it gives both spectrograms from one STFT."""

    window: Tensor
    dct: Tensor
    deltas: Tensor

    def __init__(self, texture: bool = True) -> None:
        super().__init__()
        fine, coarse = (mel_filterbank(RATE, N_FFT, bands) for bands in (FINE_BANDS, COARSE_BANDS))
        self.banks = nn.ModuleList([Filterbank(fine), Filterbank(coarse)])
        self.texture, self.trees_use_texture = Texture(fine), texture
        self.register_buffer("window", torch.hann_window(N_FFT))
        self.register_buffer("dct", dct_matrix(FINE_BANDS, COARSE_BANDS))
        self.register_buffer("deltas", delta_matrix(1 + SAMPLES // HOP))

    def forward(self, audio: Tensor) -> Mels:
        half = N_FFT // 2  # reflected as `torch.stft` does it, in a fifth of the time
        before, after = audio[:, 1 : half + 1].flip(1), audio[:, -half - 1 : -1].flip(1)
        power = self._power(torch.cat([before, audio, after], dim=1), HOP)
        return Mels(*(_decibels(bank(power)) for bank in self.banks))

    def screen_frames(self, audio: Tensor) -> Tensor:
        """`self(audio).fine[:, SCREEN_FRAMES]`, without computing the other frames."""
        return _decibels(self.banks[0](self._power(audio, SCREEN_FRAMES.step * HOP)))

    def for_screen(self, frames: Tensor) -> Tensor:
        mfccs = frames @ self.dct[:, :_SCREEN_MFCCS]
        return torch.cat([*_mean_and_std(mfccs), self.texture(frames)], dim=1)

    def for_trees(self, mels: Mels) -> Tensor:
        """The mean and standard deviation over time of the MFCCs and of the mel bands, the
        standard deviation of the bands' deltas (275 features so far), and the texture."""
        series = [mels.fine @ self.dct, mels.coarse, self.deltas @ mels.coarse]
        means, deviations = _mean_and_std(torch.cat(series, dim=2))
        texture = [self.texture(mels.fine)] if self.trees_use_texture else []
        return torch.cat([means[:, : 2 * COARSE_BANDS], deviations, *texture], dim=1)

    def _power(self, audio: Tensor, hop: int) -> Tensor:
        return power_of(torch.fft.rfft(audio.float().unfold(1, N_FFT, hop) * self.window))


class Texture(nn.Module):
    """74 features of the fine spectrogram's tones: their strength, their duration and their pitch.

    The spectral envelope alone cannot tell an engine from running water that has the same one.
    """

    sharpen: Tensor
    regions: Tensor
    combs: Tensor

    def __init__(self, filters: Tensor) -> None:
        """`filters` are the mel bands' (bins, bands) weights."""
        super().__init__()
        self.register_buffer("sharpen", torch.eye(FINE_BANDS) - smoother(FINE_BANDS, 3))
        width = FINE_BANDS // _REGIONS
        self.register_buffer("regions", torch.eye(_REGIONS).repeat_interleave(width, 0) / width)
        (low, high), hertz = _PITCH_HZ, torch.linspace(0, RATE / 2, len(filters))
        pitches = low * (high / low) ** torch.linspace(0, 1, _PITCH_RANGES * _PITCHES_PER_RANGE)
        ripples = (2 * torch.pi * hertz / pitches[:, None]).cos()  # they peak at each harmonic
        combs = ripples @ (filters / filters.sum(0)) @ self.sharpen
        self.register_buffer("combs", (combs / combs.norm(dim=1, keepdim=True)).T.contiguous())

    def forward(self, mel: Tensor) -> Tensor:
        detail = self.detail(mel)
        return torch.cat([*self._tones(detail), *self._pitch(detail)], dim=1)

    def detail(self, mel: Tensor) -> Tensor:
        """The spectrogram minus its envelope. A change of gain leaves it as it is."""
        return limit_range(mel) @ self.sharpen

    def _tones(self, detail: Tensor) -> list[Tensor]:
        """For each region: the power of the steady and of the moving detail, and the moving
        detail's autocorrelation along time and along frequency."""
        steady = detail.mean(1, keepdim=True)
        moving = detail - steady
        power = moving.square().mean(1) @ self.regions + 0.01
        products = [(moving[:, n:] * moving[:, :-n]).mean(1) @ self.regions for n in _FRAME_LAGS]
        for n in _BAND_LAGS:
            products.append((moving[..., n:] * moving[..., :-n]).mean(1) @ self.regions[n:])
        return [steady[:, 0].square() @ self.regions, power, *(part / power for part in products)]

    def _pitch(self, detail: Tensor) -> list[Tensor]:
        """How well harmonic combs fit the frames, and where the best one lies and how it moves."""
        salience = detail @ self.combs / (detail.norm(dim=2, keepdim=True) + 1)
        by_range = salience.unflatten(2, (_PITCH_RANGES, -1)).amax(3)
        best, step = salience.max(2)
        pitch, weights = step.float(), best / best.sum(1, keepdim=True).clamp(min=1e-6)
        centre = (pitch * weights).sum(1, keepdim=True)
        spread = ((pitch - centre).abs() * weights).sum(1, keepdim=True)
        glide = pitch.diff().abs().clamp(max=_MAX_GLIDE).mean(1, keepdim=True)
        return [*_mean_and_std(torch.cat([by_range, best[..., None]], 2)), centre, spread, glide]


def _decibels(power: Tensor) -> Tensor:
    return power.add_(FLOOR).log_().mul_(DB_PER_LOG)


def _mean_and_std(series: Tensor) -> tuple[Tensor, Tensor]:
    """Over the frames of (n, frames, m), several times as fast as `torch.std_mean` on a CPU."""
    mean = series.mean(1, keepdim=True)
    return mean[:, 0], ((series - mean).square_().sum(1) / (series.shape[1] - 1)).sqrt()
