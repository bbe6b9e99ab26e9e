"""The official baseline: a clip is as anomalous as its log-mel frames are hard to predict."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rotorear.clips import Clips, Condition
from rotorear.config import FEATURE_KEYS, Settings
from rotorear.detectors.base import Detector
from rotorear.errors import RotorearError
from rotorear.features import LogMel
from rotorear.model import WaveNet
from rotorear.training import Checkpoints, train


class WaveNetDetector(Detector):
    """Predicts a clip's log-mel frames from the frames before them, with a WaveNet.

    The network is trained on healthy clips to minimise the mean squared error of its prediction.
    That same error, in dB², is a clip's score.
    """

    network: WaveNet

    def __init__(self, settings: Settings, device: torch.device) -> None:
        super().__init__(settings, device)
        if not settings.win_length <= settings.n_fft <= settings.window:
            raise RotorearError(
                f"n_fft ({settings.n_fft}) must lie between win_length ({settings.win_length}) "
                f"and a clip's {settings.window} samples."
            )
        self.log_mel = LogMel(**{key: getattr(settings, key) for key in FEATURE_KEYS}).to(device)

    def front_end(self, audio: Tensor) -> Tensor:
        log_mel: Tensor = self.log_mel(audio)
        return log_mel

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        self.network = self._build().to(self.device)
        features = self.rows_of(clips)
        self.history = train(
            self.network,
            lambda log_mel: self._errors(log_mel).mean(),
            [features],
            self.settings,
            checkpoints=checkpoints,
        )

    def score_windows(self, log_mel: Tensor, conditions: Sequence[Condition]) -> Tensor:
        return self._errors(log_mel)

    def state(self) -> dict[str, Any]:
        return {key: tensor.cpu() for key, tensor in self.network.state_dict().items()}

    def restore(self, state: dict[str, Any]) -> None:
        self.network = self._build()
        self.network.load_state_dict(state)
        self.network.to(self.device).eval()

    def _build(self) -> WaveNet:
        settings = self.settings
        frames = 1 + (settings.window - settings.n_fft % 2) // settings.hop_length
        network = WaveNet(settings.n_mels, frames)
        if frames <= network.receptive_field:
            raise RotorearError(
                f"hop_length {settings.hop_length} leaves {frames} frames in a clip, and the "
                f"network needs more than {network.receptive_field}. Choose a shorter hop."
            )
        return network

    def _errors(self, log_mel: Tensor) -> Tensor:
        """Each clip's mean squared prediction error, in dB²."""
        prediction: Tensor = self.network(log_mel)
        return (prediction - log_mel[:, self.network.receptive_field :]).square().mean((1, 2))
