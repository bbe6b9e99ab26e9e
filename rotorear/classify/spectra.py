"""One spectrogram, from which both members take their features, and a quarter of it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rotorear.features.filterbank import DB_PER_LOG, Filterbank, power_of
from rotorear.runtime.installation import import_torchaudio

RATE = 12000
SECONDS = 3
N_FFT = 1024
HOP = 512
CNN_BANDS = 100
TREE_BANDS = 55
FRAMES = 1 + SECONDS * RATE // HOP
FLOOR = 1e-6  # of mel power; about 16-bit dither, so that digital silence is no outlier
SCREEN_FRAMES = slice(1, None, 4)  # these need no padding
_RANGE_DB = 70


class Mels(NamedTuple):
    """Log-mel spectrograms in dB, (n, frames, bands)."""

    fine: Tensor  # CNN_BANDS
    coarse: Tensor  # TREE_BANDS


def mel_filters(bands: int) -> Tensor:
    """(bins, bands) weights."""
    make = import_torchaudio().functional.melscale_fbanks
    return torch.as_tensor(make(N_FFT // 2 + 1, 0, RATE / 2, bands, RATE))


def limit_range(mel: Tensor) -> Tensor:
    return torch.maximum(mel, mel.amax((1, 2), keepdim=True) - _RANGE_DB)


def mean_and_std(series: Tensor) -> tuple[Tensor, Tensor]:
    """Over the frames of (n, frames, m), several times as fast as `torch.std_mean` on a CPU."""
    mean = series.mean(1, keepdim=True)
    return mean[:, 0], ((series - mean).square_().sum(1) / (series.shape[1] - 1)).sqrt()


class Spectra(nn.Module):
    window: Tensor
    cosines: Tensor
    slopes: Tensor

    def __init__(self) -> None:
        super().__init__()
        functional = import_torchaudio().functional
        self.banks = nn.ModuleList(Filterbank(mel_filters(n)) for n in (CNN_BANDS, TREE_BANDS))
        self.register_buffer("window", torch.hann_window(N_FFT))
        self.register_buffer("cosines", functional.create_dct(TREE_BANDS, CNN_BANDS, "ortho"))
        # Deltas are linear in time, so they are one small matrix.
        self.register_buffer("slopes", functional.compute_deltas(torch.eye(FRAMES)).T)

    def forward(self, audio: Tensor) -> Mels:
        half = N_FFT // 2  # reflected as `torch.stft` does it, in a fifth of the time
        ends = audio[:, 1 : half + 1].flip(1), audio[:, -half - 1 : -1].flip(1)
        power = self._power(torch.cat([ends[0], audio, ends[1]], dim=1), HOP)
        return Mels(*(_decibels(bank(power)) for bank in self.banks))

    def for_screen(self, audio: Tensor) -> Tensor:
        """`self(audio).fine[:, SCREEN_FRAMES]`, without the other frames' work."""
        return _decibels(self.banks[0](self._power(audio, SCREEN_FRAMES.step * HOP)))

    def summary(self, mels: Mels) -> Tensor:
        """(n, 275) features: the mean and spread over time of the MFCCs and of the mel bands, and
        the spread of the bands' deltas."""
        series = [mels.fine @ self.cosines, mels.coarse, self.slopes @ mels.coarse]
        means, spreads = mean_and_std(torch.cat(series, dim=2))
        return torch.cat([means[:, : 2 * TREE_BANDS], spreads], dim=1)

    def _power(self, audio: Tensor, hop: int) -> Tensor:
        return power_of(torch.fft.rfft(audio.float().unfold(1, N_FFT, hop) * self.window))


def _decibels(power: Tensor) -> Tensor:
    return power.add_(FLOOR).log_().mul_(DB_PER_LOG)
