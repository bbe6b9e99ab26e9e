"""Our best detector."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rotorear.detectors.calibrated import CalibratedDetector
from rotorear.detectors.embedding import EmbeddingConfig, EmbeddingDetector
from rotorear.detectors.rotor import RotorConfig, RotorDetector
from rotorear.detectors.spectral import SpectralConfig, SpectralDetector
from rotorear.lines import VIEWS
from rotorear.runtime.randomness import seeded
from rotorear.training import Checkpoints

# A rotor 15 dB below the nearest is lost at the first clearance, and plain at the second.
_CLEARANCES_DB = (14, 24)
_LEAST_TRUST = 0.05


@dataclass(frozen=True, kw_only=True)
class EnsembleConfig(EmbeddingConfig, SpectralConfig, RotorConfig):
    networks: int = 3  # embedding networks
    width: int = 16  # several small ones do better than one large one, in the same time
    steps: int = 10
    rotor_networks: int = 3
    rotor_weight: float = 3.0  # of each, where the lines are clear; other statistics have 1
    rotor_limit: float = 5.0  # standard deviations: a manoeuvre must not outweigh all the others

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1, 100, "networks")
        self.require(0, 100, "rotor_networks", "rotor_weight", "rotor_limit")


class EnsembleDetector(CalibratedDetector):
    """A weighted mean of three embedding networks, the spectral detector and three rotor networks.

    Networks of a kind differ in their random seeds. Each statistic counts in standard deviations
    of the training clips of the drone and direction. The rotor networks need clear lines, so their
    weight grows with how far the nearest rotor stands above the noise in those clips. No weight is
    fitted to anything else.
    """

    settings: EnsembleConfig
    members: Any  # a ModuleList of detectors

    @classmethod
    def method(cls) -> str:
        return (
            f"{super().method()}\n\n**Each embedding network.** {EmbeddingDetector.method()}"
            f"\n\n**The spectral detector.** {SpectralDetector.method()}"
            f"\n\n**Each rotor network.** {RotorDetector.method()}"
        )

    def __init__(self, settings: EnsembleConfig, device: torch.device) -> None:
        super().__init__(settings, device)
        kinds: list[type[CalibratedDetector]] = [EmbeddingDetector] * settings.networks
        kinds += [SpectralDetector] + [RotorDetector] * settings.rotor_networks
        self.members = nn.ModuleList(kind(settings, device) for kind in kinds)

    def front_end(self, audio: Tensor) -> Tensor:
        """The flattened line spectra, and then the sharp spectra if any member listens to them."""
        rows = [self.lines(audio).flatten(1)]
        if self.settings.rotor_networks:
            rows.append(self.members[-1].front_end(audio))
        return torch.cat(rows, 1)

    def build_networks(self) -> None:
        self.seeds = torch.randint(2**62, (len(self.members),)).tolist()
        for member in self.members:
            member.build_networks()

    def fit_statistics(
        self, spectra: Tensor, groups: Tensor, checkpoints: Checkpoints | None
    ) -> None:
        for number, (seed, member) in enumerate(zip(self.seeds, self.members, strict=True), 1):
            with seeded(seed, self.device):
                member.build_networks()  # from its own seed, even if others were resumed
                own = checkpoints and checkpoints.part(f"network{number}")
                member.to(self.device).fit_statistics(self._part(spectra, member), groups, own)
        histories = [member.history for member in self.members if member.history]
        self.history = torch.tensor(histories).mean(0).tolist()

    def statistics(self, spectra: Tensor, group: int) -> Tensor:
        return torch.cat([m.statistics(self._part(spectra, m), group) for m in self.members], 1)

    def combine(self, deviations: Tensor, group: int) -> Tensor:
        if not (count := self.settings.rotor_networks):
            return super().combine(deviations, group)
        low, high = _CLEARANCES_DB
        trust = (self.members[-1].clearances_db[group] - low) / (high - low)
        weight = self.settings.rotor_weight * trust.clamp(_LEAST_TRUST, 1.0)
        others, rotors = deviations[:, :-count], deviations[:, -count:]
        total = others.sum(1) + weight * rotors.clamp(max=self.settings.rotor_limit).sum(1)
        scores: Tensor = total / (others.shape[1] + weight * count)
        return scores

    def embed_windows(self, windows: Tensor) -> Tensor:
        embeddings = self.members[: self.settings.networks]
        return torch.cat([m.embed_windows(self._part(windows, m)) for m in embeddings], 1)

    def networks(self) -> list[nn.Module]:
        return [network for member in self.members for network in member.networks()]

    def _part(self, rows: Tensor, member: CalibratedDetector) -> Tensor:
        """What the member's own front end gives."""
        size = VIEWS * self.lines.stored_bands
        if isinstance(member, RotorDetector):
            return rows[:, size:]
        return torch.unflatten(rows[:, :size], 1, (VIEWS, -1))
