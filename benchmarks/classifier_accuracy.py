"""The classifier's five-fold figures on real recordings, and its false alarms on unheard sounds.

DATA holds the folders of docs/benchmarks.md: chainsaw, other-sounds and flights. Each task trains
five models with the default settings.
"""

import argparse
from pathlib import Path

from rotorear.audio import expand
from rotorear.classify import EPOCHS, evaluation
from rotorear.classify.data import Labelled, choose_classes, decode, read_labelled
from rotorear.classify.model import decide
from rotorear.cli.classify import CV_MODES, print_figures
from rotorear.cli.process import tune_process
from rotorear.clips import Clip
from rotorear.config import Settings, load_settings
from rotorear.storage.tables import load_table

TASKS = ("chainsaw", "propeller", "esc10")


def read_task(task: str, root: Path) -> Labelled:
    """Each flight is a group of its own, and ESC-10's groups are its five folds."""
    if task != "propeller":
        label = "category" if task == "esc10" else "label"
        return read_labelled(str(root / "chainsaw/metadata.csv"), label, "fold")
    table = load_table(root / "flights/flights.csv", ["file", "fault"])
    faults = {row["file"]: row["fault"] for _, row in table.rows}
    clips = [Clip(name, root / "flights/audio" / name) for name in faults]
    return Labelled(clips, faults, {name: name for name in faults})


def print_false_alarms(folds: list[evaluation.Fold], folder: Path, settings: Settings) -> None:
    clips = decode([Clip(str(path), path) for path in expand([folder])], settings)
    print(f"False alarms among the {len(clips)} clips of {folder.name}, by each fold's model:")
    for name, way in CV_MODES.items():
        results = [fold.model.predict(clips, **way) for fold in folds]
        counts = [int(decide(result).sum()) for result in results]
        mean = sum(counts) / len(folds) / len(clips)
        highest = max(result[:, 1].max() for result in results)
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
        data = read_task(task, arguments.data)
        classes = choose_classes(data.labels.values())
        folds = list(evaluation.fit_folds(data, classes, settings, None, task == "propeller", None))
        for number, fold in enumerate(folds, 1):
            fold.model.save(arguments.out / f"{task}-{number}.pth")
        predictions = evaluation.evaluate(folds, CV_MODES)
        print(f"\n{task}")
        print_figures(predictions, None, arguments.out / f"{task}.png")
        if task == "chainsaw":
            print_false_alarms(folds, arguments.data / "other-sounds", settings)


if __name__ == "__main__":
    main()
