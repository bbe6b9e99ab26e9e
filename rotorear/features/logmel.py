"""Spectral features of batches of audio."""

from torch import Tensor, nn

from rotorear.runtime.installation import import_torchaudio


class LogMel(nn.Module):
    """(batch, samples) -> (batch, frames, n_mels) in dB, as the official baseline computes it."""

    def __init__(
        self, *, sr: int, n_fft: int, win_length: int, hop_length: int, n_mels: int, power: float
    ) -> None:
        super().__init__()
        transforms = import_torchaudio().transforms
        self.mel = transforms.MelSpectrogram(
            sr, n_fft, win_length, hop_length, n_mels=n_mels, power=power
        )
        self.to_db = transforms.AmplitudeToDB()

    def forward(self, audio: Tensor) -> Tensor:
        log_mel: Tensor = self.to_db(self.mel(audio))
        return log_mel.transpose(1, 2).contiguous()
