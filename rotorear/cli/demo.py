"""The demo: the baseline and the ensemble, side by side on simulated data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rotorear.config import load_settings

_SCALE = 0.15
_EPOCHS = {"wavenet": 4, "ensemble": 20}


def demo(parser: ArgumentParser) -> None:
    """Run the whole job on a small simulated data set, and write a report."""
    parser.add_argument("out", metavar="OUT", type=Path, nargs="?", default="demo", help="[demo]")
    parser.set_defaults(action=_run)


def _run(arguments: Namespace) -> None:
    from rotorear.challenge import pipeline
    from rotorear.challenge.official import ORIGIN_NOTES
    from rotorear.challenge.report.page import write_report
    from rotorear.challenge.results import read_result
    from rotorear.challenge.simulated import simulate
    from rotorear.cli.printing import print_table
    from rotorear.metrics import percent

    out, data = arguments.out, arguments.out / "data"
    if not (data / "test").exists():
        print(f"Simulating a small data set in {data}.", flush=True)
        simulate(data, scale=_SCALE)
    results, rows = [], [["detector", "epochs", "eval AUC", "test AUC", "S"]]
    for detector, epochs in _EPOCHS.items():
        settings = load_settings(
            **{f"{split}_dir": data / split for split in ("train", "eval", "test")},
            model_dir=out / "model" / "{name}",
            result_dir=out / "results" / "{name}",
            detector=detector,
            epochs=epochs,
        )
        result = pipeline.run(settings, train=True, splits=["eval", "test"])
        figures = [result.aucs()["eval"].mean, result.aucs()["test"].mean, result.score()[0]]
        rows.append([detector, str(epochs), *map(percent, figures)])
        results.append(read_result(result.folder, settings))
    write_report(results, out / "report.html")
    print()
    print_table(rows)
    print(ORIGIN_NOTES[results[0].origin], "Training was cut short for the demo.")
    print(f"Open {out / 'report.html'} to see and hear what each detector gets wrong.")
