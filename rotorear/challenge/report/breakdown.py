"""A run's AUCs by direction and by fault, and where it is weakest."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from rotorear.challenge.layouts import LAYOUTS
from rotorear.challenge.metric import Scored, auc_of, final_score
from rotorear.challenge.official import DIRECTIONS
from rotorear.challenge.results import Result

FAULT_FAMILIES = {
    "MF": "a motor fault (one dented motor cap)",
    "PC": "a propeller cut (one propeller, by about 10%)",
}
NOVELTY = "seen or unseen fault"
_SPELLING = {direction.lower(): direction for direction in DIRECTIONS}

# The column that a clip counts in. A healthy clip that has none ("") counts in every column.
Column = Callable[[Scored], str]
Cell = tuple[float, str, str]  # an AUC, its drone and its column


@dataclass(frozen=True)
class Grid:
    """AUCs by drone (rows) and by something else (columns), each a mean over seeds."""

    split: str  # or "S", for 0.3 x eval + 0.7 x test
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
    def cells(self) -> list[Cell]:
        """Those that are defined, the lowest first."""
        return sorted(
            (auc, drone, column)
            for drone, aucs in self.rows.items()
            for column, auc in zip(self.columns, aucs, strict=True)
            if auc is not None
        )


def grids_of(seeds: Sequence[Result]) -> list[Grid]:
    """For each breakdown: eval's grid, test's and, if their cells match, the two weighted as S."""
    condition, grids = LAYOUTS[seeds[0].layout].condition_name, []
    breakdowns: dict[str, Column] = {
        condition: lambda clip: _SPELLING.get(clip.direction, clip.direction),
        "fault type": lambda clip: clip.fault if clip.faulty else "",
    }
    if "test_unseen" in seeds[0].aucs():
        breakdowns[NOVELTY] = lambda clip: clip.novelty
    for by, column_of in breakdowns.items():
        parts = [_grid(split, by, seeds, column_of) for split in seeds[0].splits]
        parts = [grid for grid in parts if grid.cells and len(grid.columns) > 1]
        grids += parts
        if len(parts) == 2 and len({(*grid.columns, *grid.rows) for grid in parts}) == 1:
            on_eval, on_test = (grid.rows for grid in parts)
            rows = {
                drone: list(map(_weighted, on_eval[drone], on_test[drone], strict=True))
                for drone in on_eval
            }
            grids.append(Grid("S", by, parts[0].columns, rows))
    return grids


def weak_spots(grids: Sequence[Grid]) -> list[tuple[Grid, str, Cell]]:
    """Each breakdown's last grid, its lowest column and that column's lowest cell, unless all the
    columns are equal. Seen faults that score under unseen ones are not reported."""
    spots = []
    for grid in {grid.by: grid for grid in grids}.values():
        name = min(means := grid.means, key=means.__getitem__, default="")
        all_equal = not name or round(means[name], 1) == round(max(means.values()), 1)
        if not all_equal and (grid.by, name) != (NOVELTY, "seen"):
            spots.append((grid, name, next(x for x in grid.cells if x[2] == name)))
    return spots


def dcase_figures(seeds: Sequence[Result]) -> tuple[float | None, Grid] | None:
    """DCASE's own score, and the figures (rows) of each section (columns) that it is a mean of."""
    tests = [seed.splits["test"].challenge_figures for seed in seeds if "test" in seed.splits]
    if not (tables := [figures["dcase"]["sections"] for figures in tests if figures]):
        return None
    names = dict.fromkeys(name for row in tables[0].values() for name in row)
    rows = {
        name: [mean_of(table[section].get(name) for table in tables) for section in tables[0]]
        for name in names
    }
    score = mean_of(figures["dcase"]["score"] for figures in tests if figures)
    return score, Grid("test", "section, as DCASE counts", list(tables[0]), rows)


def family_of(fault: str) -> str:
    """What a fault's code stands for, if it is one of the challenge's."""
    return FAULT_FAMILIES[fault[:2]] if re.fullmatch(r"(MF|PC)\d+", fault) else ""


def mean_of(figures: Iterable[float | None]) -> float | None:
    defined = [figure for figure in figures if figure is not None]
    return fmean(defined) if defined else None


def _weighted(on_eval: float | None, on_test: float | None) -> float | None:
    return None if on_eval is None or on_test is None else final_score(on_eval, on_test)


def _grid(split: str, by: str, seeds: Sequence[Result], column_of: Column) -> Grid:
    def auc(clips: Sequence[Scored], name: str) -> float | None:
        return auc_of([c for c in clips if column_of(c) == name or not (column_of(c) or c.faulty)])

    first, rows = seeds[0].splits[split].clips, {}
    columns = sorted(set(map(column_of, first)) - {""})
    for drone in sorted({clip.drone for clip in first}):
        by_seed = [[c for c in seed.splits[split].clips if c.drone == drone] for seed in seeds]
        rows[drone] = [mean_of(auc(clips, column) for clips in by_seed) for column in columns]
    return Grid(split, by, columns, rows)
