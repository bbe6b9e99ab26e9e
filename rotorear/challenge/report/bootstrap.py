"""Confidence intervals, and paired comparisons, by resampling clips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rotorear.challenge.metric import WEIGHTS, Scored, final_score
from rotorear.challenge.results import Result
from rotorear.metrics import weighted_aucs
from rotorear.storage.tables import name_key

RESAMPLES = 2000
_CELLS_AT_ONCE = 2**21

Draws = NDArray[np.float64]  # a figure on the clips themselves, and then on each resample


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% percentile interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Draws) -> "Estimate":
        low, high = np.percentile(draws[1:], [2.5, 97.5])
        return cls(float(draws[0]), float(low), float(high))


@dataclass(frozen=True)
class Difference:
    figure: str  # "S", or the one split that both results have
    estimate: Estimate
    p_value: float

    @property
    def real(self) -> bool:
        return not self.estimate.low <= 0 <= self.estimate.high


def resample(result: Result) -> dict[str, Draws]:
    """Draws of each defined figure, under keys such as "eval A", "eval" and "S".

    Clips are drawn within each drone and class. The draws depend only on the clips' names and
    labels, so two results on the same clips get the same ones, which pairs them.
    """
    draws = {}
    for number, split in enumerate(WEIGHTS):
        if (aucs := result.aucs().get(split)) is None:
            continue
        clips = sorted(result.splits[split].clips, key=lambda clip: name_key(clip.name))
        for index, (drone, auc) in enumerate(aucs.drones.items()):
            if auc is not None:
                own = [clip for clip in clips if clip.drone == drone]
                draws[f"{split} {drone}"] = _drone_draws(
                    own, np.random.default_rng([number, index])
                )
        if aucs.mean is not None:
            draws[split] = np.mean([draws[f"{split} {drone}"] for drone in aucs.drones], axis=0)
    if draws.keys() >= WEIGHTS.keys():
        draws["S"] = final_score(draws["eval"], draws["test"])
    return draws


def compare(
    first: Result, first_draws: dict[str, Draws], second: Result, second_draws: dict[str, Draws]
) -> Difference | str:
    """`second` minus `first`, or the reason why they cannot be compared."""
    figure = next(
        (key for key in ("S", *WEIGHTS) if key in first_draws and key in second_draws), None
    )
    if figure is None:
        return "they have no figure in common"
    for split in WEIGHTS if figure == "S" else [figure]:
        truths = [
            {(name_key(c.name), c.faulty) for c in r.splits[split].clips} for r in (first, second)
        ]
        sounds = {r.sources[split]["clips_sha256"] for r in (first, second) if split in r.sources}
        if truths[0] != truths[1] or len(sounds) > 1:
            return f"they were not scored on the same {split} clips"
    gaps = second_draws[figure] - first_draws[figure]
    rarer_side = min(np.sum(gaps[1:] <= 0), np.sum(gaps[1:] >= 0))
    return Difference(
        figure, Estimate.of(gaps), min(1.0, 2 * (1 + int(rarer_side)) / (1 + RESAMPLES))
    )


def _drone_draws(clips: Sequence[Scored], rng: np.random.Generator) -> Draws:
    faulty, scores = np.array([c.faulty for c in clips]), np.array([c.score for c in clips])
    aucs = [weighted_aucs(faulty, scores, np.ones((1, len(clips))))]
    rows = max(1, _CELLS_AT_ONCE // len(clips))
    for done in range(0, RESAMPLES, rows):
        weights = np.empty((min(rows, RESAMPLES - done), len(clips)))
        for members in (faulty, ~faulty):
            size = int(members.sum())
            weights[:, members] = rng.multinomial(size, np.full(size, 1 / size), len(weights))
        aucs.append(weighted_aucs(faulty, scores, weights))
    return 100 * np.concatenate(aucs)
