"""The page on one or several result folders."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from rotorear.challenge.official import DRONES, LEADERBOARD, ORIGIN_NOTES
from rotorear.challenge.report import figures
from rotorear.challenge.report.bootstrap import RESAMPLES, compare
from rotorear.challenge.report.mistakes import worst_mistakes
from rotorear.challenge.report.runs import layout_of, make_runs
from rotorear.challenge.results import Result
from rotorear.errors import RotorearError
from rotorear.pages.html import render
from rotorear.pages.style import COLOURS, inline, styled
from rotorear.storage.files import prepare_file, write_file

_MISTAKES_ON_A_PAGE = 16


def write_report(results: Sequence[Result], path: Path) -> None:
    if len(results) > len(COLOURS):
        raise RotorearError(f"A report compares at most {len(COLOURS)} result folders.")
    for result in results:
        if not result.aucs():
            raise RotorearError(f"{result.folder} has nothing to report: {result.score()[1]}.")
    prepare_file(path)
    runs = make_runs(results)
    count = min(4, max(1, _MISTAKES_ON_A_PAGE // (2 * len(runs))))
    official = all(result.origin == "official" for result in results)
    with styled():
        details = [
            {
                "run": run,
                "distributions": inline(figures.distributions(run)),
                "training": run.result.training_loss and inline(figures.training_curve(run)),
                "mistakes": worst_mistakes(run, count),
            }
            for run in runs
        ]
        roc = inline(figures.roc_curves(runs))
    page = render(
        "rotorear.challenge.report",
        "challenge.html",
        runs=runs,
        details=details,
        roc=roc,
        layout=layout_of(runs),
        official=official,
        origins=list(dict.fromkeys(ORIGIN_NOTES[result.origin] for result in results)),
        leaderboard=LEADERBOARD if official else (),
        official_drones=DRONES,
        comparisons=[
            (first, second, compare(first.result, first.draws, second.result, second.draws))
            for first, second in itertools.combinations(runs, 2)
        ],
        resamples=RESAMPLES,
    )
    write_file(path, page)
