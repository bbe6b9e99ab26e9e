"""Our best detector."""

import torch
from torch import Tensor, nn

from rotorear.config import Settings
from rotorear.detectors.calibrated import CalibratedDetector
from rotorear.detectors.embedding import EmbeddingDetector
from rotorear.detectors.spectral import SpectralDetector
from rotorear.training import Checkpoints

_NETWORKS = 4


class EnsembleDetector(CalibratedDetector):
    """Averages four embedding networks and the two statistics of the spectral detector.

    The networks differ in their random seeds. All six statistics come from the same spectra, and
    each counts in standard deviations of the training clips of the drone and direction, so no
    weight is fitted to anything but those clips.
    """

    @classmethod
    def method(cls) -> str:
        return (
            f"{super().method()}\n\n**Each embedding network.** {EmbeddingDetector.method()}"
            f"\n\n**The spectral detector.** {SpectralDetector.method()}"
        )

    def __init__(self, settings: Settings, device: torch.device) -> None:
        super().__init__(settings, device)
        self.members: dict[str, CalibratedDetector] = {
            f"embedding{n}": EmbeddingDetector(settings, device) for n in range(1, _NETWORKS + 1)
        }
        self.members["spectral"] = SpectralDetector(settings, device)

    def fit_statistics(
        self, spectra: Tensor, groups: Tensor, checkpoints: Checkpoints | None
    ) -> None:
        self.tensors = {}
        seeds = torch.randint(2**62, (len(self.members),)).tolist()
        for seed, (name, member) in zip(seeds, self.members.items(), strict=True):
            torch.manual_seed(seed)
            member.fit_statistics(spectra, groups, checkpoints.part(name) if checkpoints else None)
            self.tensors |= {f"{name}/{key}": tensor for key, tensor in member.tensors.items()}
        histories = [member.history for member in self.members.values() if member.history]
        self.history = torch.tensor(histories).mean(0).tolist()

    def statistics(self, spectra: Tensor, group: int) -> Tensor:
        return torch.cat([member.statistics(spectra, group) for member in self.members.values()], 1)

    def networks(self) -> list[nn.Module]:
        return [network for member in self.members.values() for network in member.networks()]

    def adopt(self, tensors: dict[str, Tensor]) -> None:
        super().adopt(tensors)
        for name, member in self.members.items():
            own = {key: tensor for key, tensor in tensors.items() if key.startswith(f"{name}/")}
            member.adopt({key.partition("/")[2]: tensor for key, tensor in own.items()})
