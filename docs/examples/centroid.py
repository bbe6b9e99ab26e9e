from collections.abc import Sequence

import torch
from torch import Tensor

from rotorear.clips import Clips, Condition
from rotorear.detectors.base import Detector, DetectorConfig
from rotorear.lines import FINE, LineSpectra
from rotorear.training import Checkpoints


class CentroidDetector(Detector):
    """Scores a clip by the distance of its line spectrum from the mean of the training clips."""

    centre: Tensor

    def __init__(self, settings: DetectorConfig, device: torch.device) -> None:
        super().__init__(settings, device)
        self.lines = LineSpectra(settings.sr)

    def front_end(self, audio: Tensor) -> Tensor:
        return self.lines.prominence(self.lines.at_speed(self.lines(audio)))[:, FINE]

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        # Buffers and parameters are saved with the model.
        self.register_buffer("centre", self.rows_of(clips).mean(0).to(self.device))

    def score_windows(self, features: Tensor, conditions: Sequence[Condition]) -> Tensor:
        return (features - self.centre).square().mean(1)
