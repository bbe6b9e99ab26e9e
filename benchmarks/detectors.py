"""Print S for each detector on each data set: the mean over seeds, and their range."""

import tempfile
from pathlib import Path
from statistics import fmean

from sets import build_sets, make_parser, settings_for

from rotorear.challenge import pipeline
from rotorear.challenge.metric import drone_aucs
from rotorear.challenge.results import Result
from rotorear.detectors import REGISTRY


def fault_auc(result: Result, kind: str) -> float | None:
    """The test AUC for one kind of fault; only the test labels give kinds."""
    clips = result.splits["test"].clips
    return drone_aucs([c for c in clips if not c.faulty or c.fault.startswith(kind)]).mean


def summary(figures: list[float | None]) -> str:
    known = [figure for figure in figures if figure is not None]
    return f"{fmean(known):.2f} ({min(known):.2f}-{max(known):.2f})" if known else "-"


def main() -> None:
    parser = make_parser(__doc__)
    fast = [name for name in REGISTRY if name != "wavenet"]  # that takes hours without a GPU
    parser.add_argument("--detectors", nargs="+", choices=REGISTRY, default=fast)
    arguments = parser.parse_args()
    print(
        "| set | detector | S | test, motor faults | test, cut propellers |\n|---|---|---|---|---|"
    )
    for name, data in build_sets(arguments).items():
        for detector in arguments.detectors:
            results = []
            for repeat in range(arguments.seeds):
                with tempfile.TemporaryDirectory() as out:
                    settings = settings_for(data, Path(out), detector, repeat)
                    results.append(pipeline.run(settings, train=True, splits=["eval", "test"]))
            cells = [summary([result.score()[0] for result in results])]
            cells += [summary([fault_auc(r, kind) for r in results]) for kind in ("MF", "PC")]
            print(f"| {name} | {detector} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
