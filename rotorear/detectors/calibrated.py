"""What the line detectors share: statistics that are calibrated by condition."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from rotorear.clips import Clips, Condition
from rotorear.detectors.base import Detector
from rotorear.detectors.config import DetectorConfig, MelConfig
from rotorear.errors import RotorearError
from rotorear.lines import LineConfig, LineSpectra
from rotorear.training import Checkpoints

MIN_WINDOWS = 4
_PRIOR_WINDOWS = 30  # a condition with this few windows leans halfway on all conditions together


def own_weight(count: int) -> float:
    """How far to trust an estimate from one condition's windows over the pooled one."""
    return (count - 1) / (count - 1 + _PRIOR_WINDOWS)


def rows_of_groups(groups: Tensor) -> list[Tensor]:
    return [(groups == group).nonzero()[:, 0] for group in range(int(groups.max()) + 1)]


def means_and_covariances(parts: Sequence[Tensor], ridge: float) -> tuple[Tensor, Tensor]:
    """Each group's mean and covariance, with `ridge` times the mean variance on the diagonal."""
    means = torch.stack([part.mean(0) for part in parts])
    scatters = [(part - mean).T @ (part - mean) for part, mean in zip(parts, means, strict=True)]
    pooled = torch.stack(scatters).sum(0) / max(1, sum(len(part) - 1 for part in parts))
    covariances = []
    for part, scatter in zip(parts, scatters, strict=True):
        covariance = pooled.lerp(scatter / max(1, len(part) - 1), own_weight(len(part)))
        covariance.diagonal().add_(ridge * covariance.diagonal().mean() + 1e-6)
        covariances.append(covariance)
    return means, torch.stack(covariances)


def means_and_spreads(parts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Each group's mean and standard deviations."""
    means, covariances = means_and_covariances(parts, ridge=0)
    return means, covariances.diagonal(0, 1, 2).sqrt()


def whiteners(covariances: Tensor) -> Tensor:
    """Matrices W for which rows of these covariances, times W, have unit covariance."""
    factors = torch.linalg.cholesky(covariances)
    identity = torch.eye(factors.shape[-1], device=factors.device)
    # Not `inv`: its batched form fails in a program that has called torch.set_num_threads.
    inverse: Tensor = torch.linalg.solve_triangular(factors, identity, upper=False)
    return inverse.mT.contiguous()


@dataclass(frozen=True, kw_only=True)
class CalibratedConfig(DetectorConfig, LineConfig):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0.001, 0.1, "band_step")
        self.require(10, self.highest_hz * min(1, self.sr / 16000) / 2, "lowest_hz")
        self.require(10, 10**5, "knee_hz")
        self.require(100, 0.44 * max(self.sr, 16000), "highest_hz")
        self.require(0.004, 0.9 * self.window_seconds, "fine_seconds", "coarse_seconds")


@dataclass(frozen=True, kw_only=True)
class _AnyFrontEnd(CalibratedConfig, MelConfig):
    """For a subclass that has no config of its own."""


class CalibratedDetector(Detector):
    """Scores a window by the mean of several statistics of its line spectra.

    Each statistic is counted in standard deviations from its mean over the training clips of the
    window's drone and direction. Those two numbers are all the calibration there is.
    """

    settings: CalibratedConfig
    centres: Tensor  # (group, statistic); a condition's place in `trained_conditions` is its group
    spreads: Tensor

    def __init__(self, settings: CalibratedConfig, device: torch.device) -> None:
        super().__init__(settings, device)
        self.lines = LineSpectra(settings.sr, settings).to(device)

    @classmethod
    def config_class(cls) -> type[DetectorConfig]:
        return _AnyFrontEnd if (own := super().config_class()) is CalibratedConfig else own

    @property
    def tensors(self) -> dict[str, Any]:
        """The detector's own buffers: all that it has fitted, apart from networks."""
        return self._buffers

    @tensors.setter
    def tensors(self, fitted: dict[str, Any]) -> None:
        self._buffers = dict(fitted)

    @abstractmethod
    def fit_statistics(
        self, spectra: Tensor, groups: Tensor, checkpoints: Checkpoints | None
    ) -> None:
        """Fill `tensors` from the training windows' spectra and their (n,) groups.

        Those two are on the host if they would crowd the GPU: `map_groups` streams them.
        """

    @abstractmethod
    def statistics(self, spectra: Tensor, group: int) -> Tensor:
        """(n, statistics) for windows of one group. Each grows with how anomalous they are."""

    def front_end(self, audio: Tensor) -> Tensor:
        spectra: Tensor = self.lines(audio)
        return spectra

    @cached_property
    def front_end_key(self) -> Hashable:
        own = type(self).front_end is not CalibratedDetector.front_end
        return super().front_end_key if own else self.lines.key

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        if len(conditions := clips.conditions) < MIN_WINDOWS:
            raise RotorearError(
                f"{self.settings.detector} needs at least {MIN_WINDOWS} clips to train."
            )
        spectra, group_of = (
            self.rows_of(clips),
            {c: n for n, c in enumerate(self.trained_conditions)},
        )
        groups = torch.tensor([group_of[c] for c in conditions], device=spectra.device)
        self.fit_statistics(spectra, groups, checkpoints)
        centres, spreads = means_and_spreads(
            self.eval().map_groups(self.statistics, spectra, groups)
        )
        self.tensors |= {"centres": centres, "spreads": spreads}

    @torch.no_grad()
    def map_groups(
        self, function: Callable[[Tensor, int], Tensor], spectra: Tensor, groups: Tensor
    ) -> list[Tensor]:
        """For each group, what `function(batch, group)` gives for its spectra, on the device."""
        return [
            torch.cat([function(spectra[own].to(self.device), group) for own in rows.split(256)])
            for group, rows in enumerate(rows_of_groups(groups))
        ]

    def score_windows(self, spectra: Tensor, conditions: Sequence[Condition]) -> Tensor:
        scores = torch.full((len(spectra),), torch.inf, device=self.device)
        for condition in dict.fromkeys(conditions):
            rows = [row for row, other in enumerate(conditions) if other == condition]
            for group in self._groups_for(condition):
                scores[rows] = torch.minimum(scores[rows], self.score_group(spectra[rows], group))
        return scores

    def score_group(self, spectra: Tensor, group: int) -> Tensor:
        offsets = self.statistics(spectra, group) - self.centres[group]
        return self.combine(offsets / self.spreads[group], group)

    def combine(self, deviations: Tensor, group: int) -> Tensor:
        """(n, statistics), in standard deviations -> (n,) scores."""
        return deviations.mean(1)

    def forward(self, audio: Tensor, group: Any = 0) -> Tensor:
        return self.score_group(self.front_end(audio), group)

    def _groups_for(self, condition: Condition) -> list[int]:
        """A known condition's group. An unseen direction is held to its drone's nearest one."""
        if condition in self.trained_conditions:
            return [self.trained_conditions.index(condition)]
        if groups := [
            g for g, known in enumerate(self.trained_conditions) if known.drone == condition.drone
        ]:
            return groups
        drones = ", ".join(sorted({repr(known.drone) for known in self.trained_conditions}))
        raise RotorearError(
            f"The model has never heard drone {condition.drone!r}, only {drones}. Train it with "
            "healthy clips of that drone."
        )
