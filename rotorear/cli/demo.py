"""The demos, on simulated data: the baseline beside the ensemble, or one's own drone."""

import shlex
from argparse import Namespace
from datetime import datetime
from pathlib import Path

from rotorear.cli.flags import command, flag, switch
from rotorear.config import load_settings
from rotorear.storage.files import prepare_folder, staging_folder

_SCALE = 0.15
_EPOCHS = {"wavenet": 4, "ensemble": 20}


@command(
    flag("out", "OUT", Path, "[demo]", nargs="?", default="demo"),
    switch("--own-drone", "instead, enrol a simulated drone and scan its weeks in service"),
)
def demo(arguments: Namespace) -> int:
    """Run the whole job on a small simulated data set, and write a report."""
    return (_own_drone if arguments.own_drone else _challenge)(arguments.out)


def _own_drone(parent: Path) -> int:
    import soundfile

    from rotorear.cli import EXIT_ERROR, main
    from rotorear.simulator.service import service_history
    from rotorear.simulator.signals import RATE

    if not (out := parent / "own-drone").exists():
        print(f"Simulating six weeks of one drone's flights in {out}.", flush=True)
        with staging_folder(parent) as staging:
            for name, sound in service_history(datetime.now()):
                prepare_folder((path := Path(staging, "all", f"{name}.flac")).parent)
                soundfile.write(path, 0.04 * sound, RATE)
            Path(staging, "all").rename(out)
    model, page = ["--model", out / "drone.pth"], out / "scan.html"

    def run(*words: object) -> int:
        print(f"\n$ rotorear {shlex.join(map(str, words))}", flush=True)
        return main(list(map(str, words)))

    if run("enroll", out / "healthy", *model):
        return EXIT_ERROR
    # Some of its flights are anomalous and one is unusable, which a scan tells by exiting with 3.
    if run("scan", out / "flights", *model, "--log", out / "log.csv", "--html", page) == EXIT_ERROR:
        return EXIT_ERROR
    print(f"\nThese flights are simulated. Open {page} to see and hear them, and the trend.")
    return 0


def _challenge(out: Path) -> int:
    from rotorear.challenge import pipeline
    from rotorear.challenge.official import ORIGIN_NOTES
    from rotorear.challenge.printing import print_table
    from rotorear.challenge.report.page import write_report
    from rotorear.challenge.results import read_result
    from rotorear.challenge.simulated import simulate
    from rotorear.metrics import percent

    data = out / "data"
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
    return 0
