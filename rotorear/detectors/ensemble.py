"""Our best detector."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rotorear.detectors.calibrated import CalibratedDetector
from rotorear.detectors.embedding import EmbeddingConfig, EmbeddingDetector
from rotorear.detectors.spectral import SpectralConfig, SpectralDetector
from rotorear.runtime.randomness import seeded
from rotorear.training import Checkpoints


@dataclass(frozen=True, kw_only=True)
class EnsembleConfig(EmbeddingConfig, SpectralConfig):
    networks: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1, 100, "networks")


class EnsembleDetector(CalibratedDetector):
    """Averages four embedding networks and the two statistics of the spectral detector.

    The networks differ in their random seeds. All six statistics come from the same spectra, and
    each counts in standard deviations of the training clips of the drone and direction, so no
    weight is fitted to anything but those clips.
    """

    settings: EnsembleConfig
    members: Any  # a ModuleList of detectors

    @classmethod
    def method(cls) -> str:
        return (
            f"{super().method()}\n\n**Each embedding network.** {EmbeddingDetector.method()}"
            f"\n\n**The spectral detector.** {SpectralDetector.method()}"
        )

    def build_networks(self) -> None:
        kinds = [EmbeddingDetector] * self.settings.networks + [SpectralDetector]
        self.members = nn.ModuleList(kind(self.settings, self.device) for kind in kinds)
        self.seeds = torch.randint(2**62, (len(kinds),)).tolist()
        for member in self.members:
            member.build_networks()

    def fit_statistics(
        self, spectra: Tensor, groups: Tensor, checkpoints: Checkpoints | None
    ) -> None:
        for number, (seed, member) in enumerate(zip(self.seeds, self.members, strict=True), 1):
            with seeded(seed, self.device):
                member.build_networks()  # from its own seed, even if others were resumed
                own = checkpoints and checkpoints.part(f"embedding{number}")
                member.to(self.device).fit_statistics(spectra, groups, own)
        histories = [member.history for member in self.members if member.history]
        self.history = torch.tensor(histories).mean(0).tolist()

    def statistics(self, spectra: Tensor, group: int) -> Tensor:
        return torch.cat([member.statistics(spectra, group) for member in self.members], 1)

    def embed_windows(self, windows: Tensor) -> Tensor:
        return torch.cat([member.embed_windows(windows) for member in self.members[:-1]], 1)

    def networks(self) -> list[nn.Module]:
        return [network for member in self.members for network in member.networks()]
