"""Confidence intervals, and paired comparisons, over clips and training seeds."""

import functools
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

Draws = NDArray[np.float64]  # a figure on the actual clips, and then on each resample


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% percentile interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Draws, floor: float = 0) -> Estimate:
        low, high = np.percentile(draws[1:], [2.5, 97.5]).clip(floor, 100)
        return cls(float(draws[0]), float(low), float(high))


@dataclass(frozen=True)
class Difference:
    estimate: Estimate
    p_value: float

    @classmethod
    def of(cls, first: Draws, second: Draws) -> Difference:
        """`first` minus `second`, which were drawn on the same clips."""
        gaps = first - second
        rarer_side = int(min(np.sum(gaps[1:] <= 0), np.sum(gaps[1:] >= 0)))
        return cls(Estimate.of(gaps, -100), min(1.0, 2 * (1 + rarer_side) / (1 + RESAMPLES)))

    @property
    def real(self) -> bool:
        return not self.estimate.low <= 0 <= self.estimate.high


def resample(result: Result) -> dict[str, Draws]:
    """Draws of each defined figure, under keys such as "eval A", "eval", "S A" and "S".

    Clips are drawn within each drone and class. The draws depend only on the clips' names and
    labels, so two results on the same clips get the same ones, which pairs them.
    """
    draws, figures = {}, result.aucs()
    for number, split in enumerate(WEIGHTS):
        if (aucs := figures.get(split)) is None:
            continue
        clips = sorted(result.splits[split].clips, key=lambda clip: name_key(clip.name))
        for index, (drone, auc) in enumerate(aucs.drones.items()):
            if auc is not None:
                members = [clip for clip in clips if clip.drone == drone]
                draws[f"{split} {drone}"] = _drone_draws(members, (number, index))
        if aucs.mean is not None:
            draws[split] = np.mean([draws[f"{split} {drone}"] for drone in aucs.drones], axis=0)
    if result.score()[0] is not None:
        draws["S"] = final_score(draws["eval"], draws["test"])
        for drone in sorted(figures["eval"].drones.keys() & figures["test"].drones.keys()):
            draws[f"S {drone}"] = final_score(draws[f"eval {drone}"], draws[f"test {drone}"])
    return draws


def over_seeds(seeds: Sequence[dict[str, Draws]], rng: np.random.Generator) -> dict[str, Draws]:
    """Draws of the mean over seeds, with that mean's standard error drawn from Student's t.
    Resampling three seeds would understate the error by more than half."""
    if len(seeds) == 1:
        return seeds[0]
    t = np.r_[0, rng.standard_t(len(seeds) - 1, RESAMPLES)]
    stacks = {key: np.stack([seed[key] for seed in seeds]) for key in seeds[0]}
    errors = {key: stack[:, 0].std(ddof=1) / np.sqrt(len(seeds)) for key, stack in stacks.items()}
    return {key: stack.mean(0) + t * errors[key] for key, stack in stacks.items()}


def same_clips(first: Result, second: Result, split: str) -> bool:
    both = first, second
    truths = [{(name_key(c.name), c.faulty, c.drone) for c in r.splits[split].clips} for r in both]
    sounds = {r.sources[split]["clips_sha256"] for r in both if split in r.sources}
    return truths[0] == truths[1] and len(sounds) <= 1


def _drone_draws(clips: Sequence[Scored], seed: tuple[int, int]) -> Draws:
    faulty, scores = tuple(c.faulty for c in clips), np.array([c.score for c in clips])
    return 100 * np.concatenate([weighted_aucs(faulty, scores, w) for w in _counts(faulty, seed)])


@functools.lru_cache(32)
def _counts(faulty: tuple[bool, ...], seed: tuple[int, int]) -> list[NDArray[np.uint8]]:
    """How often each resample draws each clip, in blocks. The runs of a sweep share these."""
    rng, blocks = np.random.default_rng(seed), [np.ones((1, len(faulty)), np.uint8)]
    rows = max(1, _CELLS_AT_ONCE // len(faulty))
    for done in range(0, RESAMPLES, rows):
        blocks.append(counts := np.empty((min(rows, RESAMPLES - done), len(faulty)), np.uint8))
        for members in (np.array(faulty), ~np.array(faulty)):
            size = int(members.sum())
            counts[:, members] = rng.multinomial(size, np.full(size, 1 / size), len(counts))
    return blocks
