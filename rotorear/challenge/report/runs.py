"""A result, with everything that a report says about it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from rotorear.challenge.metric import Scored, auc_of
from rotorear.challenge.official import DIRECTIONS
from rotorear.challenge.report.bootstrap import Draws, Estimate, resample
from rotorear.challenge.results import Result
from rotorear.pages.style import COLOURS

_SPELLING = {direction.lower(): direction for direction in DIRECTIONS}


@dataclass(frozen=True)
class Grid:
    """AUCs by drone (rows) and by something else (columns)."""

    title: str
    columns: list[str]
    rows: dict[str, list[float | None]]


@dataclass(frozen=True)
class Run:
    name: str
    colour: str
    result: Result
    draws: dict[str, Draws]

    def estimate(self, key: str) -> Estimate | None:
        return Estimate.of(self.draws[key]) if key in self.draws else None

    def clips(self, split: str, drone: str | None = None) -> list[Scored]:
        """The labelled clips of a split, or of one drone in it."""
        clips = self.result.splits[split].clips if split in self.result.splits else []
        return [clip for clip in clips if drone in (None, clip.drone)]

    def grids(self) -> list[Grid]:
        grids = []
        for split in self.result.splits:
            by_drone = {drone: self.clips(split, drone) for drone in drones_of([self], split)}
            if ways := sorted({clip.direction for clip in self.clips(split)}):
                rows = {
                    drone: [auc_of([c for c in own if c.direction == way]) for way in ways]
                    for drone, own in by_drone.items()
                }
                grids.append(
                    Grid(f"{split}, by direction", [_SPELLING.get(w, w) for w in ways], rows)
                )
            if faults := sorted({clip.fault for clip in self.clips(split)} - {""}):
                rows = {
                    drone: [
                        auc_of([c for c in own if not c.faulty or c.fault == f]) for f in faults
                    ]
                    for drone, own in by_drone.items()
                }
                grids.append(Grid(f"{split}, by fault type", faults, rows))
        return grids


def make_runs(results: Sequence[Result]) -> list[Run]:
    """Runs are named by their folders, with as much of the path as tells them apart."""
    paths = [result.folder.resolve().parts for result in results]
    depth = 1
    while len({path[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return [
        Run(os.path.join(*path[-depth:]), COLOURS[n % len(COLOURS)], result, resample(result))
        for n, (path, result) in enumerate(zip(paths, results, strict=True))
    ]


def drones_of(runs: Sequence[Run], split: str) -> list[str]:
    return sorted({clip.drone for run in runs for clip in run.clips(split)})


def layout_of(runs: Sequence[Run]) -> dict[str, list[str]]:
    """The drones of each split that has labels."""
    return {split: drones for split in ("eval", "test") if (drones := drones_of(runs, split))}
