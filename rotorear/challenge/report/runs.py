"""The report's runs, each over its seeds, and their ranking."""

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rotorear.challenge.metric import WEIGHTS, Scored
from rotorear.challenge.report import bootstrap
from rotorear.challenge.report.bootstrap import Difference, Draws, Estimate
from rotorear.challenge.report.breakdown import mean_of
from rotorear.challenge.report.grouping import group_seeds
from rotorear.challenge.results import Result

_ALL_PAIRS_UP_TO = 8


@dataclass(frozen=True, eq=False)
class ReportedRun:
    """One result, or several that differ only in their seed."""

    name: str
    results: list[Result]  # one for each seed
    seeds: list[dict[str, Draws]]  # each seed's bootstrap draws, by figure
    draws: dict[str, Draws]  # of the mean over the seeds

    @cached_property
    def result(self) -> Result:
        """The median seed, for what cannot be averaged: curves, scores and mistakes."""
        figure = next((key for key in WEIGHTS if key in self.draws), None)
        order = np.argsort(self.by_seed(figure), kind="stable") if figure else [0]
        return self.results[order[(len(order) - 1) // 2]]

    @cached_property
    def paucs(self) -> dict[str, float | None]:
        """Means over the seeds, under the keys of `draws`."""
        seeds = defaultdict(list)
        for split, aucs in (item for result in self.results for item in result.paucs().items()):
            seeds[split].append(aucs.mean)
            for drone, auc in aucs.drones.items():
                seeds[f"{split} {drone}"].append(auc)
        return {key: mean_of(values) for key, values in seeds.items()}

    def estimate(self, key: str) -> Estimate | None:
        return Estimate.of(self.draws[key]) if key in self.draws else None

    def by_seed(self, key: str) -> list[float]:
        return [float(draws[key][0]) for draws in self.seeds]

    def by_drone(self, figure: str) -> dict[str, float]:
        """Each drone's AUC on "eval" or "test", or its "S"."""
        keys = [key for key in self.draws if key.startswith(f"{figure} ")]
        return {key.removeprefix(f"{figure} "): float(self.draws[key][0]) for key in keys}

    def clips(self, split: str, drone: str | None = None) -> list[Scored]:
        """The labelled clips of a split, or of one drone in it."""
        clips = self.result.splits[split].clips if split in self.result.splits else []
        return [clip for clip in clips if drone in (None, clip.drone)]


def make_runs(results: Sequence[Result]) -> list[ReportedRun]:
    runs = []
    for name, group in group_seeds(results).items():
        seeds = list(map(bootstrap.resample, group))
        # Seeded by the name: independent between runs, and the same in any order of folders.
        rng = np.random.default_rng([*os.fsencode(name)])
        runs.append(ReportedRun(name, group, seeds, bootstrap.over_seeds(seeds, rng)))
    return runs


def drones_by_split(runs: Sequence[ReportedRun]) -> dict[str, list[str]]:
    """The drones of each split that has labels."""
    drones = {s: sorted({clip.drone for run in runs for clip in run.clips(s)}) for s in WEIGHTS}
    return {split: names for split, names in drones.items() if names}


@dataclass(frozen=True)
class Ranking:
    runs: list[ReportedRun]  # the best first, unless they are `unranked`
    figure: str  # "S", "eval" or "test"; empty if the runs have none in common
    unranked: str  # why they cannot be ranked; empty if they can

    def gap(self, first: ReportedRun, second: ReportedRun, figure: str = "") -> Difference | str:
        """`first` minus `second`, or the reason why they cannot be compared."""
        figure = figure or self.figure
        if figure not in first.draws.keys() & second.draws.keys():
            return "they have no figure in common"
        for split in WEIGHTS if figure == "S" else [figure]:
            if not bootstrap.same_clips(first.result, second.result, split):
                return f"they were not scored on the same {split} clips"
        return Difference.of(first.draws[figure], second.draws[figure])

    @property
    def first_beaten(self) -> tuple[ReportedRun, Difference] | None:
        """The highest run that the best one beats by more than noise, and by how much."""
        gaps = ((run, self.gap(self.runs[0], run)) for run in self.runs[1:])
        return next(((r, gap) for r, gap in gaps if isinstance(gap, Difference) and gap.real), None)

    @property
    def pairs(self) -> list[tuple[ReportedRun, ReportedRun]]:
        """Every pair of a few runs. Of many, the best with each of the others."""
        pairs = list(itertools.combinations(self.runs, 2))
        return pairs if len(self.runs) <= _ALL_PAIRS_UP_TO else pairs[: len(self.runs) - 1]


def rank(runs: Sequence[ReportedRun], *, tuning: bool) -> Ranking:
    """By S. When `tuning`, by eval: choosing among many by test would flatter the winner."""
    preferred = ("eval", "test") if tuning else ("S", "eval", "test")
    figure = next((key for key in preferred if all(key in run.draws for run in runs)), "")
    given = Ranking(list(runs), figure, "")
    for run in runs[1:]:
        if isinstance(reason := given.gap(runs[0], run), str):
            return Ranking(list(runs), figure, reason)
    ordered = sorted(runs, key=lambda run: -run.draws[figure][0]) if figure else list(runs)
    return Ranking(ordered, figure, "")
