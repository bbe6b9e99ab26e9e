"""Scores on a common scale: standard deviations of the training clips of a drone and direction.

A *group* is a condition (a drone and direction) by its number in `trained_conditions`.
"""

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
_PRIOR_WINDOWS = 30  # with this few windows, a group takes half its covariance from all groups


def group_numbers(conditions: Sequence[Condition], trained: Sequence[Condition]) -> Tensor:
    """(n,): the group of each training window."""
    numbers = {condition: group for group, condition in enumerate(trained)}
    return torch.tensor([numbers[condition] for condition in conditions])


def rows_of_groups(groups: Tensor) -> list[Tensor]:
    """For each group, the indices of its rows."""
    return [(groups == group).nonzero()[:, 0] for group in range(int(groups.max()) + 1)]


def candidate_groups(condition: Condition, trained: Sequence[Condition]) -> list[int]:
    """A trained condition's group or, for an unseen direction, all the groups of its drone."""
    if condition in trained:
        return [trained.index(condition)]
    if groups := [group for group, known in enumerate(trained) if known.drone == condition.drone]:
        return groups
    drones = ", ".join(sorted({repr(known.drone) for known in trained}))
    raise RotorearError(
        f"The model has never heard drone {condition.drone!r}, only {drones}. Train it with "
        "healthy clips of that drone."
    )


def score_by_condition(
    score_group: Callable[[Tensor, int], Tensor],
    rows: Tensor,
    conditions: Sequence[Condition],
    trained: Sequence[Condition],
) -> Tensor:
    """(n,): each row's `score_group(rows, group)`, the lowest of its `candidate_groups`."""
    scores = torch.full((len(rows),), torch.inf, device=rows.device)
    for condition in dict.fromkeys(conditions):
        indices = [index for index, other in enumerate(conditions) if other == condition]
        for group in candidate_groups(condition, trained):
            scores[indices] = torch.minimum(scores[indices], score_group(rows[indices], group))
    return scores


def means_and_covariances(parts: Sequence[Tensor], ridge: float) -> tuple[Tensor, Tensor]:
    """Each group's mean and covariance, with `ridge` times the mean variance on the diagonal.

    `parts` holds each group's (n, values). A small group leans on the covariance of all groups.
    """
    means = torch.stack([part.mean(0) for part in parts])
    scatters = [(part - mean).T @ (part - mean) for part, mean in zip(parts, means, strict=True)]
    pooled = torch.stack(scatters).sum(0) / max(1, sum(len(part) - 1 for part in parts))
    covariances = []
    for part, scatter in zip(parts, scatters, strict=True):
        freedom = len(part) - 1
        covariance = pooled.lerp(scatter / max(1, freedom), freedom / (freedom + _PRIOR_WINDOWS))
        covariance.diagonal().add_(ridge * covariance.diagonal().mean() + 1e-6)
        covariances.append(covariance)
    return means, torch.stack(covariances)


def means_and_spreads(parts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Each group's (n, values) -> the (group, value) means and standard deviations."""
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
class _LineAndMelConfig(CalibratedConfig, MelConfig):
    """For a subclass that declares no config, and so may use either front end."""


class CalibratedDetector(Detector):
    """Scores a window by the mean of several statistics of its line spectra.

    Each statistic is counted in standard deviations from its mean over the training clips of the
    window's drone and direction. Those two numbers are all the calibration there is.
    """

    settings: CalibratedConfig
    centres: Tensor  # (group, statistic): the means
    spreads: Tensor  # and the standard deviations

    def __init__(self, settings: CalibratedConfig, device: torch.device) -> None:
        super().__init__(settings, device)
        self.lines = LineSpectra(settings.sr, settings).to(device)

    @classmethod
    def config_class(cls) -> type[DetectorConfig]:
        declared = super().config_class()
        return _LineAndMelConfig if declared is CalibratedConfig else declared

    @property
    def tensors(self) -> dict[str, Any]:
        """The detector's buffers: all that it has fitted, apart from networks."""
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
        overridden = type(self).front_end is not CalibratedDetector.front_end
        return super().front_end_key if overridden else self.lines.key

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        if len(conditions := clips.conditions) < MIN_WINDOWS:
            name = self.settings.detector
            raise RotorearError(f"{name} needs at least {MIN_WINDOWS} clips to train.")
        spectra = self.rows_of(clips)
        groups = group_numbers(conditions, self.trained_conditions).to(spectra.device)
        self.fit_statistics(spectra, groups, checkpoints)
        statistics = self.eval().map_groups(self.statistics, spectra, groups)
        centres, spreads = means_and_spreads(statistics)
        self.tensors |= {"centres": centres, "spreads": spreads}

    @torch.no_grad()
    def map_groups(
        self, function: Callable[[Tensor, int], Tensor], spectra: Tensor, groups: Tensor
    ) -> list[Tensor]:
        """For each group, what `function(batch, group)` gives for its spectra, on the device."""
        return [
            torch.cat([function(spectra[part].to(self.device), group) for part in rows.split(256)])
            for group, rows in enumerate(rows_of_groups(groups))
        ]

    def score_windows(self, spectra: Tensor, conditions: Sequence[Condition]) -> Tensor:
        return score_by_condition(self.score_group, spectra, conditions, self.trained_conditions)

    def score_group(self, spectra: Tensor, group: int) -> Tensor:
        offsets = self.statistics(spectra, group) - self.centres[group]
        return self.combine(offsets / self.spreads[group], group)

    def combine(self, deviations: Tensor, group: int) -> Tensor:
        """(n, statistics), in standard deviations -> (n,) scores."""
        return deviations.mean(1)

    def forward(self, audio: Tensor, group: Any = 0) -> Tensor:
        # An export passes a tensor, and torch 2.11 cannot trace indexing by one.
        number: Any = group.item() if isinstance(group, Tensor) else group
        return self.score_group(self.front_end(audio), number)
