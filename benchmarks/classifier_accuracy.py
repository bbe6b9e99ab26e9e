"""The classifier's five-fold figures on real recordings, and its false alarms on unheard sounds.

DATA holds the folders of docs/benchmarks.md: chainsaw, other-sounds and flights. Each task trains
five models with the default settings.
"""

import argparse
from pathlib import Path

from rotorear.audio import expand
from rotorear.classify import EPOCHS, jobs
from rotorear.classify.data import Labelled, choose_classes, read_labelled
from rotorear.classify.model import decide
from rotorear.classify.predicting import predict
from rotorear.classify.windows import decode
from rotorear.cli.classify import print_figures
from rotorear.cli.process import tune_process
from rotorear.clips import Clip
from rotorear.config import Settings, load_settings
from rotorear.storage.tables import load_table, name_key

TASKS = ("chainsaw", "propeller", "esc10")


def read_task(task: str, root: Path) -> tuple[Labelled, int | None]:
    """The clips, and the number of folds to deal their groups into, unless they are folds."""
    if task != "propeller":
        label = "category" if task == "esc10" else "label"
        return read_labelled(str(root / "chainsaw/metadata.csv"), "", "fold", label), None
    table = load_table(root / "flights/flights.csv", ["file", "fault"])
    faults = {row["file"]: name_key(row["fault"]) for _, row in table.rows}
    clips = [Clip(name, root / "flights/audio" / name) for name in faults]
    return Labelled(clips, faults, {name: name for name in faults}), 5


def print_false_alarms(folds: list[jobs.Fold], folder: Path, settings: Settings) -> None:
    clips = decode([Clip(str(path), path) for path in expand([folder])], settings)
    print(f"False alarms among the {len(clips)} clips of {folder.name}, by each fold's model:")
    for name, screen, fast in (("default", 1, 0), ("--fast", 1, 1), ("--no-screen", 0, 0)):
        found = [
            predict(fold.model, clips, screen=bool(screen), fast=bool(fast), peak=False)
            for fold in folds
        ]
        counts = [int(decide(own).sum()) for own in found]
        mean, highest = sum(counts) / len(folds) / len(clips), max(own[:, 1].max() for own in found)
        print(f"  {name}: {counts}, mean {mean:.1%}; the highest probability is {highest:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--out", type=Path, required=True, help="a folder for models and plots")
    arguments = parser.parse_args()
    tune_process()
    settings = load_settings(epochs=EPOCHS)
    for task in arguments.tasks:
        data, count = read_task(task, arguments.data)
        classes = choose_classes(list(data.labels.values()))
        folds = list(jobs.fit_folds(data, classes, settings, None, count))
        for number, fold in enumerate(folds, 1):
            fold.model.save(arguments.out / f"{task}-{number}.pth")
        print(f"\n{task}")
        print_figures(jobs.pool(folds), None, arguments.out / f"{task}.png")
        if task == "chainsaw":
            print_false_alarms(folds, arguments.data / "other-sounds", settings)


if __name__ == "__main__":
    main()
