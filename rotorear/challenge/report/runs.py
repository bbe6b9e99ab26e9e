"""A run: one result, or several that differ only in their seed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rotorear.challenge.metric import WEIGHTS, Scored
from rotorear.challenge.report.bootstrap import Draws, Estimate, over_seeds, resample
from rotorear.challenge.report.breakdown import Grid, grids_of
from rotorear.challenge.results import Result


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    results: list[Result]  # one for each seed
    seeds: list[dict[str, Draws]]
    draws: dict[str, Draws]

    @cached_property
    def result(self) -> Result:
        """The median seed, for what cannot be averaged: curves, scores and mistakes."""
        figure = next((key for key in WEIGHTS if key in self.draws), None)
        order = np.argsort(self.by_seed(figure), stable=True) if figure else [0]
        return self.results[order[(len(order) - 1) // 2]]

    def estimate(self, key: str) -> Estimate | None:
        return Estimate.of(self.draws[key]) if key in self.draws else None

    def by_seed(self, key: str) -> list[float]:
        return [float(draws[key][0]) for draws in self.seeds]

    def clips(self, split: str, drone: str | None = None) -> list[Scored]:
        """The labelled clips of a split, or of one drone in it."""
        clips = self.result.splits[split].clips if split in self.result.splits else []
        return [clip for clip in clips if drone in (None, clip.drone)]

    def grids(self) -> list[Grid]:
        return grids_of(self.results)


def make_runs(results: Sequence[Result]) -> list[Run]:
    runs = []
    for number, (name, result) in enumerate(zip(_folder_names(results), results, strict=True)):
        seeds = [resample(result)]
        runs.append(Run(name, [result], seeds, over_seeds(seeds, np.random.default_rng(number))))
    return runs


def layout_of(runs: Sequence[Run]) -> dict[str, list[str]]:
    """The drones of each split that has labels."""
    drones = {s: sorted({clip.drone for run in runs for clip in run.clips(s)}) for s in WEIGHTS}
    return {split: own for split, own in drones.items() if own}


def _folder_names(results: Sequence[Result]) -> list[str]:
    """As much of each folder's path as tells them apart."""
    paths = [result.folder.resolve().parts for result in results]
    depth = 1
    while len({path[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return [os.path.join(*path[-depth:]) for path in paths]
