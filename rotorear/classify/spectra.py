"""One spectrogram, from which both members take their features."""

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


class Mels(NamedTuple):
    """Log-mel spectrograms in dB, (n, frames, bands)."""

    fine: Tensor  # CNN_BANDS
    coarse: Tensor  # TREE_BANDS


class Spectra(nn.Module):
    window: Tensor
    cosines: Tensor
    slopes: Tensor

    def __init__(self) -> None:
        super().__init__()
        audio_functional = import_torchaudio().functional
        self.banks = nn.ModuleList(
            Filterbank(audio_functional.melscale_fbanks(N_FFT // 2 + 1, 0, RATE / 2, bands, RATE))
            for bands in (CNN_BANDS, TREE_BANDS)
        )
        self.register_buffer("window", torch.hann_window(N_FFT))
        self.register_buffer("cosines", audio_functional.create_dct(TREE_BANDS, CNN_BANDS, "ortho"))
        # Deltas are linear in time, so they are one small matrix.
        self.register_buffer("slopes", audio_functional.compute_deltas(torch.eye(FRAMES)).T)

    def forward(self, audio: Tensor) -> Mels:
        spectrum = torch.stft(audio.float(), N_FFT, HOP, window=self.window, return_complex=True).mT
        power = power_of(spectrum)
        return Mels(*(bank(power).add_(FLOOR).log_().mul_(DB_PER_LOG) for bank in self.banks))

    def summary(self, mels: Mels) -> Tensor:
        """The trees' (n, 275) features: the mean and spread over time of the MFCCs and of the mel
        bands, and the spread of the bands' deltas."""
        series = torch.cat(
            [mels.fine @ self.cosines, mels.coarse, self.slopes @ mels.coarse], dim=2
        )
        means = series.mean(1, keepdim=True)
        spreads = ((series - means).square_().sum(1) / (FRAMES - 1)).sqrt()  # quicker than std
        return torch.cat([means[:, 0, : 2 * TREE_BANDS], spreads], dim=1)
