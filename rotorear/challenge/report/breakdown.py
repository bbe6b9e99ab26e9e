"""A run's AUCs by direction and by fault, and where it is weakest."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from rotorear.challenge.metric import UNSEEN_FAULTS, Scored, auc_of
from rotorear.challenge.official import DIRECTIONS
from rotorear.challenge.results import Result

FAULT_FAMILIES = {
    "MF": "a motor fault (one dented motor cap)",
    "PC": "a propeller cut (one propeller, by about 10%)",
}
NOVELTY = "seen or unseen fault"
_SPELLING = {direction.lower(): direction for direction in DIRECTIONS}

Member = Callable[[Scored], str]  # the column that a clip counts in; a healthy one may count in all


class Words(NamedTuple):
    """What a layout calls a drone and a direction."""

    group: str
    condition: str


WORDS = {
    "icsv31": Words("drone", "direction"),
    "dcase": Words("machine", "section"),
    "manifest": Words("group", "condition"),
}


@dataclass(frozen=True)
class Grid:
    """AUCs by drone (rows) and by something else (columns), each a mean over seeds."""

    split: str
    by: str
    columns: list[str]
    rows: dict[str, list[float | None]]

    @property
    def title(self) -> str:
        return f"{self.split}, by {self.by}"

    @property
    def means(self) -> dict[str, float]:
        """Each column's mean over the drones for which it is defined."""
        columns = zip(self.columns, zip(*self.rows.values(), strict=True), strict=True)
        return {name: mean for name, aucs in columns if (mean := mean_of(aucs)) is not None}

    @property
    def cells(self) -> list[tuple[float, str, str]]:
        """Each defined AUC with its drone and column, the lowest first."""
        return sorted(
            (auc, drone, column)
            for drone, aucs in self.rows.items()
            for column, auc in zip(self.columns, aucs, strict=True)
            if auc is not None
        )


@dataclass(frozen=True)
class WeakSpot:
    kind: str  # such as "drone", "direction" or "fault type"
    name: str
    auc: float
    worst: tuple[float, str] | None = None  # its lowest AUC on one of several drones, and which


def grids_of(seeds: Sequence[Result]) -> list[Grid]:
    grids = []
    for split in seeds[0].splits:
        clips = [seed.splits[split].clips for seed in seeds]
        grids += [_grid(split, WORDS[seeds[0].layout].condition, clips, _direction)]
        grids += [_grid(split, "fault type", clips, lambda clip: clip.fault * clip.faulty)]
        if "test_unseen" in seeds[0].aucs() and split == "test":
            grids += [_grid(split, NOVELTY, clips, _novelty)]
    return [grid for grid in grids if grid.cells and len(grid.columns) > 1]


def weak_spots(drones: dict[str, float], grids: Sequence[Grid], words: Words) -> list[WeakSpot]:
    """The lowest of a split's AUCs by drone, and of each of its grids, where there is a choice."""
    spots = []
    if len(drones) > 1:
        spots.append(
            WeakSpot(words.group, name := min(drones, key=drones.__getitem__), drones[name])
        )
    for grid in grids:
        if len(means := grid.means) > 1 and grid.by != NOVELTY:
            name = min(means, key=means.__getitem__)
            worst = next(cell[:2] for cell in grid.cells if cell[2] == name)
            spots.append(WeakSpot(grid.by, name, means[name], worst if len(drones) > 1 else None))
    return spots


def dcase_figures(seeds: Sequence[Result]) -> tuple[float | None, Grid] | None:
    """DCASE's own score, and the figures (rows) of each section (columns) that it is a mean of."""
    own = [seed.splits["test"].own_figures.get("dcase") for seed in seeds if "test" in seed.splits]
    if not (tables := [figures["sections"] for figures in own if figures]):
        return None
    names = dict.fromkeys(name for row in tables[0].values() for name in row)
    rows = {
        name: [mean_of(table[section].get(name) for table in tables) for section in tables[0]]
        for name in names
    }
    score = mean_of(figures["score"] for figures in own if figures)
    return score, Grid("test", "section, as DCASE counts", list(tables[0]), rows)


def family_of(fault: str) -> str:
    """What a fault's code stands for, if it is one of the challenge's."""
    return FAULT_FAMILIES[fault[:2]] if re.fullmatch(r"(MF|PC)\d+", fault) else ""


def mean_of(figures: Iterable[float | None]) -> float | None:
    defined = [figure for figure in figures if figure is not None]
    return fmean(defined) if defined else None


def _direction(clip: Scored) -> str:
    return _SPELLING.get(clip.direction, clip.direction)


def _novelty(clip: Scored) -> str:
    return ("unseen" if clip.fault in UNSEEN_FAULTS else "seen") * clip.faulty


def _grid(split: str, by: str, seeds: Sequence[Sequence[Scored]], member: Member) -> Grid:
    def auc(clips: Sequence[Scored], column: str) -> float | None:
        return auc_of([c for c in clips if member(c) == column or not (member(c) or c.faulty)])

    columns, rows = sorted({member(clip) for clip in seeds[0]} - {""}), {}
    for drone in sorted({clip.drone for clip in seeds[0]}):
        own = [[clip for clip in clips if clip.drone == drone] for clips in seeds]
        rows[drone] = [mean_of(auc(clips, column) for clips in own) for column in columns]
    return Grid(split, by, columns, rows)
