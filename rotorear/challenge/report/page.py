"""The page on one or several result folders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rotorear.challenge.official import DRONES, LEADERBOARD, ORIGIN_NOTES
from rotorear.challenge.report import charts
from rotorear.challenge.report.bootstrap import RESAMPLES
from rotorear.challenge.report.breakdown import (
    FAULT_FAMILIES,
    NOVELTY,
    WORDS,
    Words,
    dcase_figures,
    family_of,
    weak_spots,
)
from rotorear.challenge.report.grouping import varied_in
from rotorear.challenge.report.mistakes import worst_mistakes
from rotorear.challenge.report.ranking import Ranking, rank
from rotorear.challenge.report.runs import Run, layout_of, make_runs
from rotorear.challenge.results import Result
from rotorear.errors import RotorearError
from rotorear.pages.charts import Axis
from rotorear.pages.html import COLOURS, render
from rotorear.storage.files import write_file
from rotorear.storage.outputs import PAGE, prepare_outputs


def write_report(results: Sequence[Result], path: Path, *, failed: Sequence[str] = ()) -> None:
    """`failed` describes the runs of a sweep that have no result."""
    for result in results:
        if not result.aucs():
            raise RotorearError(f"{result.folder} has nothing to report: {result.score()[1]}.")
    prepare_outputs((path, PAGE))
    runs = make_runs(results)
    seeded = [len(run.results) > 1 for run in runs]
    swept = any(varied_in(result) is not None for result in results)
    tuning = len(runs) > 1 and (swept or any(seeded))
    ranking, words = rank(runs, tuning=tuning), WORDS[results[0].layout]
    colours = {run: f"run{n}" for n, run in enumerate(ranking.runs[: len(COLOURS)])}
    official = all(result.origin == "official" for result in results)
    page = render(
        "rotorear.challenge.report",
        "challenge.html",
        ranking=ranking,
        tuning=tuning,
        words=words,
        failed=failed,
        scale=_scale(ranking),
        colours=colours,
        seeded=sum(seeded),
        details=[_details(run, colours, words) for run in colours],
        roc=[charts.roc_curves(colours, *panel) for panel in _panels(list(colours), words)],
        dcase={run: own for run in ranking.runs if (own := dcase_figures(run.results))},
        layout=layout_of(runs),
        official=official,
        origins=list(dict.fromkeys(ORIGIN_NOTES[result.origin] for result in results)),
        leaderboard=LEADERBOARD if official else (),
        official_drones=DRONES,
        resamples=RESAMPLES,
        families=FAULT_FAMILIES,
        family_of=family_of,
    )
    write_file(path, page)


def _panels(runs: Sequence[Run], words: Words) -> list[tuple[str, str, str]]:
    """Each split and drone, and its title."""
    return [
        (s, d, f"{s}, {words.group} {d}" if d else s)
        for s, drones in layout_of(runs).items()
        for d in drones
    ]


def _scale(ranking: Ranking) -> Axis:
    """One that holds every run's interval."""
    estimates = [e for run in ranking.runs if (e := run.estimate(ranking.figure or ""))]
    low, high = (
        min((e.low for e in estimates), default=0),
        max((e.high for e in estimates), default=0),
    )
    margin = max(0.06 * (high - low), 0.1)
    return Axis.over(max(low - margin, 0), min(high + margin, 100))


def _details(run: Run, colours: dict[Run, str], words: Words) -> dict[str, Any]:
    # A mistake's two players weigh 170 kB, and the page should still go by e-mail.
    mistakes = 4 if colours[run] == "run0" else 2 if len(colours) <= 3 else 1
    grids, (split, drones) = run.grids(), layout_of([run]).popitem()  # test, if it has labels
    own = [grid for grid in grids if grid.split == split]
    aucs = {drone: e.value for drone in drones if (e := run.estimate(f"{split} {drone}"))}
    return {
        "run": run,
        "grids": grids,
        "has_families": any(family_of(column) for grid in grids for column in grid.columns),
        "split": split,
        "weak_spots": weak_spots(aucs, own, words),
        "novelty": next((grid.means for grid in own if grid.by == NOVELTY), {}),
        "distributions": [charts.distributions(run, *panel) for panel in _panels([run], words)],
        "training": charts.training_curves(run, colours[run]),
        "mistakes": worst_mistakes(run, mistakes),
    }
