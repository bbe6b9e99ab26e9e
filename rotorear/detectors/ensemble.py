"""The embedding, spectral and rotor detectors together."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rotorear.detectors.calibrated import CalibratedDetector
from rotorear.detectors.embedding import EmbeddingConfig, EmbeddingDetector
from rotorear.detectors.rotor import RotorConfig, RotorDetector, line_sharpness_db
from rotorear.detectors.spectral import SpectralConfig, SpectralDetector
from rotorear.lines import VIEWS
from rotorear.runtime.randomness import seeded
from rotorear.training import Checkpoints

# Below the first sharpness the rotors' lines run together, and from the second they stand apart.
_BLURRED_DB, _SHARP_DB = 4.6, 6.0


@dataclass(frozen=True, kw_only=True)
class EnsembleConfig(EmbeddingConfig, SpectralConfig, RotorConfig):
    networks: int = 3  # embedding networks
    width: int = 16  # several small ones do better than one large one, in the same time
    steps: int = 7
    embedding_limit: float = 12.0  # standard deviations, which an embedding's count approaches
    rotor_networks: int = 2
    rotor_weight: float = 6.0  # of each, where the lines are sharp; other statistics have 1
    rotor_limit: float = 10.0  # standard deviations: a manoeuvre must not outweigh all the others

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1, 100, "networks")
        self.require(1, 10**6, "embedding_limit")
        self.require(0, 100, "rotor_networks", "rotor_weight", "rotor_limit")


class EnsembleDetector(CalibratedDetector):
    """A weighted mean of three embedding networks, the spectral detector and two rotor networks.

    Networks of a kind differ in their random seeds. Each statistic counts in standard deviations
    of the training clips of the drone and direction. The rotor networks must tell the rotors
    apart, so their weight grows with how sharp the blade-pass lines are in those clips, and is
    zero where the lines run together. No weight is fitted to anything else.
    """

    settings: EnsembleConfig
    members: Any  # a ModuleList: the embedding detectors, the spectral one, and the rotor ones
    rotor_trust: Tensor  # (group,): the share of `rotor_weight` that applies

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
        """The flattened line spectra, and then the sharp spectra if there is a rotor network."""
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
            rows = self._rows_for(member, spectra)
            if isinstance(member, RotorDetector):
                self.tensors = {"rotor_trust": self._trust(member.fit_templates(rows, groups))}
                if not self.rotor_trust.any():
                    continue  # its network would have no weight, so it is not worth training
            with seeded(seed, self.device):
                member.build_networks()  # from its seed, even if earlier members were resumed
                part = checkpoints and checkpoints.part(f"network{number}")
                member.to(self.device).fit_statistics(rows, groups, part)
        histories = [member.history for member in self.members if member.history]
        self.history = torch.tensor(histories).mean(0).tolist()

    def statistics(self, spectra: Tensor, group: int) -> Tensor:
        return torch.cat([m.statistics(self._rows_for(m, spectra), group) for m in self.members], 1)

    def combine(self, deviations: Tensor, group: int) -> Tensor:
        settings, limit = self.settings, self.settings.embedding_limit
        embedding, spectral, rotor = self.by_member(deviations)
        # Far from the training clips, an embedding no longer tells a fault from an odd healthy
        # flight. The spectral statistics still do, so there they decide.
        total = limit * (embedding / limit).tanh().sum(1) + spectral.sum(1)
        weights: Tensor | int = embedding.shape[1] + spectral.shape[1]
        if settings.rotor_networks:
            weight = settings.rotor_weight * self.rotor_trust[group]
            total = total + weight * rotor.clamp(max=settings.rotor_limit).sum(1)
            weights = weights + weight * settings.rotor_networks
        return total / weights

    def by_member(self, statistics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The columns of the embedding networks, the spectral detector and the rotor networks."""
        start, end = self.settings.networks, statistics.shape[1] - self.settings.rotor_networks
        return statistics[:, :start], statistics[:, start:end], statistics[:, end:]

    def embed_windows(self, windows: Tensor) -> Tensor:
        embeddings = self.members[: self.settings.networks]
        return torch.cat([m.embed_windows(self._rows_for(m, windows)) for m in embeddings], 1)

    def networks(self) -> list[nn.Module]:
        return [network for member in self.members for network in member.networks()]

    def _trust(self, stacks: list[Tensor]) -> Tensor:
        """By drone, since its directions' scores are ranked together and must be made alike."""
        sharpness = torch.stack([line_sharpness_db(part) for part in stacks])
        drones = [condition.drone for condition in self.trained_conditions]
        means = torch.stack([sharpness[[d == drone for d in drones]].mean() for drone in drones])
        return ((means - _BLURRED_DB) / (_SHARP_DB - _BLURRED_DB)).clamp(0, 1)

    def _rows_for(self, member: CalibratedDetector, rows: Tensor) -> Tensor:
        """The part of the ensemble's rows that the member's front end gives."""
        size = VIEWS * self.lines.stored_bands
        if isinstance(member, RotorDetector):
            return rows[:, size:]
        return torch.unflatten(rows[:, :size], 1, (VIEWS, -1))
