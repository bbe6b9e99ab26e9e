"""What spectral, embedding and ensemble share: statistics that are calibrated by condition."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rotorear.clips import Clips, Condition
from rotorear.config import Settings
from rotorear.detectors.base import Detector
from rotorear.errors import RotorearError
from rotorear.lines import LineSpectra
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
    inverse: Tensor = torch.linalg.inv(torch.linalg.cholesky(covariances))
    return inverse.mT.contiguous()


class CalibratedDetector(Detector):
    """Scores a window by the mean of several statistics of its line spectra.

    Each statistic is counted in standard deviations from its mean over the training clips of the
    window's drone and direction. Those two numbers are all the calibration and weighting there is.
    """

    def __init__(self, settings: Settings, device: torch.device) -> None:
        super().__init__(settings, device)
        self.lines = LineSpectra(settings.sr).to(device)
        self.conditions: list[Condition] = []  # a condition's place in this list is its group
        self.tensors: dict[str, Tensor] = {}  # all that is fitted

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

    def learn(self, clips: Clips, checkpoints: Checkpoints | None) -> None:
        self.learn_spectra(self.rows_of(clips), clips.conditions, checkpoints)

    def learn_spectra(
        self, spectra: Tensor, conditions: Sequence[Condition], checkpoints: Checkpoints | None
    ) -> None:
        """`learn`, for a caller that already has the windows' line spectra."""
        if len(conditions) < MIN_WINDOWS:
            raise RotorearError(
                f"{self.settings.detector} needs at least {MIN_WINDOWS} clips to train."
            )
        self.conditions = sorted(set(conditions))
        group_of = {condition: group for group, condition in enumerate(self.conditions)}
        groups = torch.tensor(
            [group_of[condition] for condition in conditions], device=spectra.device
        )
        self.fit_statistics(spectra, groups, checkpoints)
        centres, spreads = means_and_spreads(self.map_groups(self.statistics, spectra, groups))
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
                deviations = self.statistics(spectra[rows], group) - self.tensors["centres"][group]
                score = (deviations / self.tensors["spreads"][group]).mean(1)
                scores[rows] = torch.minimum(scores[rows], score)
        return scores

    def state(self) -> dict[str, Any]:
        return {
            "conditions": [list(condition) for condition in self.conditions],
            "tensors": {key: tensor.cpu() for key, tensor in self.tensors.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.conditions = [Condition(*condition) for condition in state["conditions"]]
        self.adopt({key: tensor.to(self.device) for key, tensor in state["tensors"].items()})

    def adopt(self, tensors: dict[str, Tensor]) -> None:
        """Take over what an earlier `fit_statistics` found."""
        self.tensors = tensors

    def _groups_for(self, condition: Condition) -> list[int]:
        """A known condition's group. An unseen direction is held to its drone's nearest one."""
        if condition in self.conditions:
            return [self.conditions.index(condition)]
        if groups := [
            g for g, known in enumerate(self.conditions) if known.drone == condition.drone
        ]:
            return groups
        drones = ", ".join(sorted({repr(known.drone) for known in self.conditions}))
        raise RotorearError(
            f"The model has never heard drone {condition.drone!r}, only {drones}. Train it with "
            "healthy clips of that drone."
        )
