"""The page on one or several result folders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rotorear.challenge.layouts import LAYOUTS
from rotorear.challenge.official import LEADERBOARD, ORIGIN_NOTES
from rotorear.challenge.report import breakdown, charts
from rotorear.challenge.report.bootstrap import RESAMPLES
from rotorear.challenge.report.grouping import differences, folder_names, varied_in
from rotorear.challenge.report.mistakes import worst_mistakes
from rotorear.challenge.report.runs import Ranking, ReportedRun, drones_by_split, make_runs, rank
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
    ranking, layout = rank(runs, tuning=tuning), LAYOUTS[results[0].layout]
    colours = {run: f"run{n}" for n, run in enumerate(ranking.runs[: len(COLOURS)])}
    official = all(result.origin == "official" for result in results)
    page = render(
        "rotorear.challenge.report",
        "challenge.html",
        ranking=ranking,
        tuning=tuning,
        group_name=layout.group_name,
        condition_name=layout.condition_name,
        failed=failed,
        scale=_scale(ranking),
        colours=colours,
        seeded=sum(seeded),
        details=[_details(run, colours) for run in colours],
        roc=charts.roc_curves(colours),
        dcase={run: x for run in ranking.runs if (x := breakdown.dcase_figures(run.results))},
        splits=drones_by_split(runs),
        official=official,
        origins=list(dict.fromkeys(ORIGIN_NOTES[result.origin] for result in results)),
        leaderboard=LEADERBOARD if official else (),
        resamples=RESAMPLES,
        breakdown=breakdown,
        differences={run: differences(run.result, [r.result for r in runs]) for run in runs},
        folders=dict(zip((r.folder for r in results), folder_names(results), strict=True)),
    )
    write_file(path, page)


def _scale(ranking: Ranking) -> Axis:
    """An axis that holds every run's interval."""
    estimates = [e for run in ranking.runs if (e := run.estimate(ranking.figure))]
    ends = [end for estimate in estimates for end in (estimate.low, estimate.high)] or [0]
    margin = max(0.06 * (max(ends) - min(ends)), 0.1)
    return Axis.over(max(min(ends) - margin, 0), min(max(ends) + margin, 100))


def _details(run: ReportedRun, colours: dict[ReportedRun, str]) -> dict[str, Any]:
    # Each mistake embeds 170 kB of audio, so more runs get fewer: the page should fit an e-mail.
    mistakes = 4 if colours[run] == "run0" else 2 if len(colours) <= 3 else 1
    grids = breakdown.grids_of(run.results)
    return {
        "run": run,
        "grids": grids,
        "has_families": any(breakdown.family_of(name) for grid in grids for name in grid.columns),
        "overall": "S" if "S" in run.draws else [*drones_by_split([run])][-1],
        "weak_spots": breakdown.weak_spots(grids),
        "distributions": charts.distributions(run),
        "training": charts.training_curves(run, colours[run]),
        "mistakes": worst_mistakes(run, mistakes),
    }
