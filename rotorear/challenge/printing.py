"""Figures as text for a terminal."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from rotorear.challenge.official import BASELINE, ORIGIN_NOTES
from rotorear.challenge.results import Result
from rotorear.metrics import percent

_TITLES = {"test_seen": "  seen faults (1-3)", "test_unseen": "  unseen faults (4)"}


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first column is flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print(first.ljust(widths[0]), *cells, sep="   ")


def print_result(result: Result, *, final: bool) -> None:
    """Print the AUCs, and S if `final`."""
    comparable = result.origin in ("official", "unverified")
    figures = {
        name: aucs for name, aucs in sorted(result.aucs().items()) if final or name == "eval"
    }
    paucs = {f"{name} pAUC": aucs for name, aucs in result.paucs().items() if name in figures}
    drones = sorted({drone for aucs in figures.values() for drone in aucs.drones})
    prefix = "drone " if result.layout == "icsv31" else ""
    rows = [["ROC-AUC (%)", *(f"{prefix}{drone}" for drone in drones), "mean"]]
    for name, aucs in (figures | paucs).items():
        cells = [percent(aucs.drones[d]) if d in aucs.drones else "-" for d in drones]
        rows.append([_TITLES.get(name, name), *cells, percent(aucs.mean)])
        if comparable and name in BASELINE.aucs:
            published = [*BASELINE.aucs[name], fmean(BASELINE.aucs[name])]
            rows.append(["  published baseline", *map(percent, published)])
    dcase = result.splits["test"].challenge_figures.get("dcase") if "test" in figures else None
    if dcase:
        _print_dcase(dcase)
    elif figures:
        print_table(rows)
    score, reason = result.score()
    if not final:
        for why in figures["eval"].undefined if figures else [result.splits["eval"].unlabelled]:
            print(f"Undefined, because {why}.")
    elif result.layout == "dcase":
        print("rotorear's own detectors are built for rotors, and are untried on DCASE's machines.")
    elif score is None:
        print(f"S is undefined: {reason}.")
    else:
        beside = f" (published baseline: {BASELINE.score:.2f})" if comparable else ""
        print(f"S = 0.3 eval + 0.7 test = {score:.2f}{beside}")
    for note in [*result.notes, ORIGIN_NOTES[result.origin]]:
        print(note)


def _print_dcase(figures: Mapping[str, Any]) -> None:
    sections = figures["sections"]
    columns = list(dict.fromkeys(column for row in sections.values() for column in row))
    rows = (
        [name, *(percent(row.get(column)) for column in columns)] for name, row in sections.items()
    )
    print_table([["%", *columns], *rows])
    print(f"DCASE score, the {figures['mean']} mean of all these: {percent(figures['score'])}")
