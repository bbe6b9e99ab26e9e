"""A detector that compares rotor lines with their healthy pattern, with no network."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn import functional as F

from rotorear.detectors.calibrated import (
    CalibratedConfig,
    CalibratedDetector,
    means_and_covariances,
    means_and_spreads,
    rows_of_groups,
    whiteners,
)
from rotorear.lines import COARSE, FINE, smoother
from rotorear.training import Checkpoints

_SPEED_CHANGES = (-0.08, -0.06, -0.04, -0.02, 0.02, 0.04, 0.06, 0.08)
_LINE_WIDTH = 4  # bands that move together when one rotor changes speed
_SHAFT_RANGE = 0.15  # around half the strongest line: where a rotor's shaft speed is sought
_ODD_ORDERS = (1, 3, 5, 7, 9, 11, 13)
_BLADE_PASS_BELOW_HZ = 1000


@dataclass(frozen=True, kw_only=True)
class SpectralConfig(CalibratedConfig):
    line_ridge: float = 2.0  # times the mean variance, on the diagonal of the lines' covariance
    max_deviation: float = 4.0  # cap on a band, so that one loud tone cannot pass for a comb

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0.001, 1000, "line_ridge", "max_deviation")


class SpectralDetector(CalibratedDetector):
    """Compares a clip's rotor lines with the healthy pattern of its drone and direction.

    Spectra are pooled over time at two resolutions and their smooth envelope is removed. The first
    statistic is the angle between a clip and the healthy mean, after whitening by the healthy
    covariance and weighting towards what a change of rotor speed would move. The second is the
    strongest comb of odd shaft orders, which an unbalanced propeller adds. The score is their
    mean, each in standard deviations of the training clips.
    """

    settings: SpectralConfig

    def fit_statistics(
        self, spectra: Tensor, groups: Tensor, checkpoints: Checkpoints | None
    ) -> None:
        def by_group(feature: Callable[[Tensor], Tensor]) -> list[Tensor]:
            return self.map_groups(lambda x, _: feature(self.lines.at_speed(x)), spectra, groups)

        prominences = by_group(lambda batch: self.lines.prominence(batch[:, [FINE, COARSE]]))
        templates = torch.stack([spectra[rows].mean(0) for rows in rows_of_groups(groups)])
        templates = templates.to(self.device)
        speeds = torch.tensor(_SPEED_CHANGES).exp().tolist()
        moved = torch.stack([self.lines.at_speed(templates, speed) for speed in speeds], dim=1)
        changes = self.lines.prominence(moved - self.lines.at_speed(templates)[:, None])
        patterns, projections = [], []
        for number, view in enumerate((FINE, COARSE)):
            lines = [part[:, number] for part in prominences]
            means, covariances = means_and_covariances(lines, self.settings.line_ridge)
            patterns.append(means)
            projections.append(_projection(changes[:, :, view], whiteners(covariances)))
        heights, spreads = means_and_spreads(by_group(self.lines.above_floor))
        self.tensors = {
            "patterns": torch.stack(patterns, dim=1),  # (group, view, band)
            "projections": torch.stack(projections, dim=1),  # (group, view, band, band)
            "line_means": heights,
            "line_spreads": spreads,
            "combs": torch.stack([self._combs(mean) for mean in heights]),
        }

    def statistics(self, spectra: Tensor, group: int) -> Tensor:
        fitted = {key: tensor[group] for key, tensor in self.tensors.items()}
        spectra = self.lines.at_speed(spectra)
        lines = torch.cat(
            [fitted["patterns"][None], self.lines.prominence(spectra[:, [FINE, COARSE]])]
        )
        projected = torch.einsum("nvb,vbk->nvk", lines, fitted["projections"])
        directions = F.normalize(projected.flatten(1))
        angle = (directions[1:] - directions[0]).norm(dim=1)
        excess = self.lines.above_floor(spectra) - fitted["line_means"]
        cap = self.settings.max_deviation
        imbalance = ((excess / fitted["line_spreads"]).clamp(-cap, cap) @ fitted["combs"]).amax(1)
        return torch.stack([angle, imbalance], dim=1)

    def embed_windows(self, windows: Tensor) -> Tensor:
        return self.lines.prominence(self.lines.at_speed(windows)[:, [FINE, COARSE]]).flatten(1)

    def _combs(self, healthy: Tensor) -> Tensor:
        """(band, candidate): sums the odd orders of each shaft speed of a two-bladed rotor."""
        hertz = self.lines.hertz
        blade_pass = hertz[(healthy * (hertz < _BLADE_PASS_BELOW_HZ)).argmax()]
        changes = torch.linspace(-_SHAFT_RANGE, _SHAFT_RANGE, 101, device=self.device)
        orders = torch.tensor(_ODD_ORDERS, device=self.device)
        teeth = self.lines.band_of(blade_pass / 2 * changes.exp()[:, None] * orders)
        bands = torch.arange(len(hertz), device=self.device)[:, None, None]
        return (1 - (bands - teeth).abs()).clamp(min=0).sum(2)


def _projection(changes: Tensor, whitening: Tensor) -> Tensor:
    """Whitening that keeps only the directions in which these changes stand out from the noise.

    It is the weighting of a likelihood-ratio test between noise, and noise plus a Gaussian change.
    Without it, hundreds of bands that hold nothing but background drown the few that matter.
    """
    correlation = smoother(changes.shape[-1], _LINE_WIDTH).to(changes.device)
    correlation = correlation / correlation.diagonal()
    covariance = changes.mT @ changes / changes.shape[1] * correlation
    whitened = whitening.mT @ covariance @ whitening
    # eigh's threads wait for each other at every column: a minute, if they share a core.
    with threadpool_limits(1, "openmp"):
        strengths, directions = torch.linalg.eigh(whitened)
    strengths = strengths.clamp(min=0)
    weighted: Tensor = whitening @ directions * (strengths / (1 + strengths)).sqrt()[:, None]
    return weighted
