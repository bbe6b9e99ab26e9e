"""docs/examples/centroid.py as the releases had it."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from rotorear.clips import Clips, Condition
from rotorear.detectors.base import Detector
from rotorear.lines import FINE, LineSpectra
from rotorear.training import Checkpoints


class CentroidDetector(Detector):
    """Scores a clip by the distance of its line spectrum from the mean of the training clips."""

    def front_end(self, audio: Tensor) -> Tensor:
        lines = LineSpectra(self.settings.sr).to(self.device)
        return lines.prominence(lines.at_speed(lines(audio)))[:, FINE]

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        self.centre = self.rows_of(clips).mean(0).to(self.device)

    def score_windows(self, features: Tensor, conditions: Sequence[Condition]) -> Tensor:
        return (features - self.centre).square().mean(1)

    def state(self) -> dict[str, Any]:
        return {"centre": self.centre.cpu()}

    def restore(self, state: dict[str, Any]) -> None:
        self.centre = state["centre"].to(self.device)
