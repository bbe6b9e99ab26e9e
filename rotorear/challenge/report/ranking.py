"""Which run is best, by how much, and whether that is real."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from rotorear.challenge.metric import WEIGHTS
from rotorear.challenge.report.bootstrap import Difference, same_clips
from rotorear.challenge.report.runs import ReportedRun

_ALL_PAIRS_UP_TO = 8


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
            if not same_clips(first.result, second.result, split):
                return f"they were not scored on the same {split} clips"
        return Difference.of(first.draws[figure], second.draws[figure])

    @property
    def first_beaten(self) -> tuple[ReportedRun, Difference] | None:
        """The highest run over which the best one's lead is real."""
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
