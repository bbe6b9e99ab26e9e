"""Print S of `ensemble` and its parts on each data set: the mean over deals, and the worst.

One fit gives the ensemble, each kind of member in it, and the ensemble without `rotor`. The last
row is the ensemble's lead over the best of all the others, deal by deal.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest import mock

from sets import builders
from torch import Tensor

import rotorear
from rotorear.challenge import pipeline
from rotorear.challenge.metric import drone_aucs, final_score
from rotorear.challenge.results import Result
from rotorear.challenge.workspace import Workspace
from rotorear.config import Settings, load_settings
from rotorear.detectors import REGISTRY
from rotorear.detectors.ensemble import EnsembleDetector

FIRST_SEED = 2025
SPLITS = ("eval", "test")

Figures = dict[str, float]  # by the row of the table


def parts_of(ensemble: EnsembleDetector) -> dict[str, Callable[[Tensor, int], Tensor]]:
    """Other ways to `combine` the ensemble's statistics."""
    combine, by_member = ensemble.combine, ensemble.by_member

    def without_rotor(deviations: Tensor, group: int) -> Tensor:
        with mock.patch.object(ensemble, "settings", replace(ensemble.settings, rotor_weight=0)):
            return combine(deviations, group)

    parts: dict[str, Callable[[Tensor, int], Tensor]] = {
        "without rotor": without_rotor,
        "its embedding networks": lambda deviations, _: by_member(deviations)[0].mean(1),
        "its spectral": lambda deviations, _: by_member(deviations)[1].mean(1),
    }
    if ensemble.rotor_trust.any():  # or they were not trained
        parts["its rotor networks"] = lambda deviations, _: by_member(deviations)[2].mean(1)
    return parts


def score_of(result: Result) -> float:
    score, reason = result.score()
    assert score is not None, reason
    return score


def score_again(
    ensemble: EnsembleDetector, settings: Settings, workspace: Workspace, result: Result
) -> float:
    """S of the ensemble as it now scores, on the rows and labels of its run."""
    aucs = []
    for split in SPLITS:
        clips = workspace.clips(settings, split, ensemble)
        scores = dict(zip((clip.name for clip in clips), ensemble.score(clips), strict=True))
        labelled = [replace(clip, score=scores[clip.name]) for clip in result.splits[split].clips]
        auc = drone_aucs(labelled).mean
        assert auc is not None
        aucs.append(auc)
    return final_score(*aucs)


def measure(data: Path, detectors: Sequence[str], seed: int) -> Figures:
    folders = {f"{split}_dir": data / split for split in ("train", *SPLITS)}
    workspace, figures = Workspace(), {}
    for name in ["ensemble", *detectors]:
        out = data.parent / f"{name}-{seed}"
        settings = load_settings(**folders, model_dir=out, result_dir=out, detector=name, seed=seed)
        result = pipeline.run(settings, train=True, splits=SPLITS, workspace=workspace)
        figures[name] = score_of(result)
        if isinstance(detector := rotorear.load(settings.model_file), EnsembleDetector):
            for part, combine in parts_of(detector).items():
                with mock.patch.object(detector, "combine", combine):
                    figures[part] = score_again(detector, settings, workspace, result)
    best_other = max(score for name, score in figures.items() if name != "ensemble")
    return figures | {"lead": figures["ensemble"] - best_other}


def print_table(runs: dict[str, list[Figures]]) -> None:
    names = dict.fromkeys(name for figures in runs.values() for run in figures for name in run)
    print(f"| | {' | '.join(runs)} |\n|---|{'---|' * len(runs)}")
    for name in sorted(names, key=lambda name: name == "lead"):
        columns = [[run[name] for run in figures if name in run] for figures in runs.values()]
        cells = [f"{fmean(scores):.2f} ({min(scores):.2f})" if scores else "" for scores in columns]
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=Path, help="the flights; without, only simulated data")
    parser.add_argument("--sets", nargs="+", help="only these columns of the table")
    parser.add_argument("--deals", type=int, default=8, help="of the flights")
    parser.add_argument("--seeds", type=int, default=1, help="fits for each deal")
    others = [name for name in REGISTRY if name != "ensemble"]
    parser.add_argument("--detectors", nargs="+", choices=others, default=[], help="to fit as well")
    arguments = parser.parse_args()
    sets = builders(arguments.recordings, arguments.deals)
    if unknown := set(arguments.sets or ()) - sets.keys():
        parser.error(f"there is no set {min(unknown)}: choose from {', '.join(sets)}")
    runs: dict[str, list[Figures]] = {name: [] for name in arguments.sets or sets}
    for name in runs:
        for deal, build in enumerate(sets[name]):
            with tempfile.TemporaryDirectory() as folder:
                build(data := Path(folder, "data"))
                for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds):
                    runs[name].append(figures := measure(data, arguments.detectors, seed))
                    line = ", ".join(f"{key} {score:.2f}" for key, score in figures.items())
                    print(f"{name}, deal {deal}, seed {seed}: {line}", file=sys.stderr)
    print_table(runs)


if __name__ == "__main__":
    main()
