"""The commands of the supervised classifier."""

from __future__ import annotations

import importlib.util
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from rotorear.cli.flags import add_commands, add_settings, settings_from
from rotorear.cli.monitor import add_recordings_and_model
from rotorear.config import TRAINING_KEYS
from rotorear.errors import import_extra
from rotorear.storage.outputs import MODEL, PLOT, prepare_outputs, table_with

if TYPE_CHECKING:
    from rotorear.classify.jobs import Predictions

_EPOCHS = 16
_RUN_KEYS = ("skip_bad", "device", "gpu", "n_workers")


def classify(parser: ArgumentParser) -> None:
    """Train and use a classifier of two labelled classes, such as chainsaw and forest."""
    add_commands(
        parser, {"train": _train, "eval": _evaluate, "cv": _cross_validate, "predict": _predict}
    )


def _train(parser: ArgumentParser) -> None:
    """Train the trees and the CNN."""

    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        import_extra("xgboost", "classify")
        from rotorear.classify import data, jobs

        labelled = data.read_labelled(arguments.data, arguments.split)
        prepare_outputs((arguments.model, MODEL))
        classifier = jobs.fit(labelled, arguments.positive, settings, arguments.trees)
        classifier.save(arguments.model)
        background, positive = classifier.classes
        print(f"Saved {arguments.model}. It detects {positive!r}, against {background!r}.")

    _add_data(parser, "train")
    parser.add_argument(
        "--model", metavar="FILE", type=Path, required=True, help="the file to write"
    )
    _add_training(parser)
    parser.set_defaults(action=action)


def _evaluate(parser: ArgumentParser) -> None:
    """Print each member's figures and the energy used, and plot precision against recall."""

    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        from rotorear.classify import data, jobs
        from rotorear.classify.classifier import Classifier
        from rotorear.runtime.device import choose_device
        from rotorear.runtime.energy import Meter

        meter = Meter(settings.energy or importlib.util.find_spec("codecarbon") is not None)
        classifier = Classifier.load(arguments.model, choose_device(settings))
        labelled = data.read_labelled(arguments.data, arguments.split)
        plot = arguments.plot or arguments.model.with_suffix(".precision-recall.png")
        prepare_outputs((plot, PLOT))
        predictions = jobs.evaluate(classifier, labelled, settings, meter, arguments.fast)
        if arguments.fast:  # it has heard only some of the clips
            del predictions.members["cnn"]
        _print_figures(predictions, arguments.threshold, plot)
        print("".join(map(str, meter.readings)) or "Energy needs `pip install codecarbon`.")

    _add_data(parser, "test")
    parser.add_argument("--model", metavar="FILE", type=Path, required=True, help="a trained model")
    parser.add_argument("--plot", metavar="FILE", type=picture, help="[a PNG beside the model]")
    _add_threshold(parser)
    _add_fast(parser)
    add_settings(parser, [*_RUN_KEYS, "energy"])
    parser.set_defaults(action=action)


def _cross_validate(parser: ArgumentParser) -> None:
    """Cross-validate by a fold or a group column."""

    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        import_extra("xgboost", "classify")
        from rotorear.classify import data, jobs

        column = arguments.fold_column or arguments.group_column
        labelled = data.read_labelled(arguments.data, arguments.split, column)
        prepare_outputs((arguments.plot, PLOT))
        folds = arguments.folds if arguments.group_column else None
        predictions = jobs.cross_validate(
            labelled, arguments.positive, settings, arguments.trees, folds
        )
        _print_figures(predictions, arguments.threshold, arguments.plot)

    _add_data(parser, "train")
    by = parser.add_mutually_exclusive_group(required=True)
    by.add_argument("--fold-column", metavar="NAME", help="each of its values is one fold")
    by.add_argument("--group-column", metavar="NAME", help="clips with one value stay together")
    parser.add_argument("--folds", metavar="N", type=count, default=5, help="for groups [5]")
    parser.add_argument(
        "--plot", metavar="FILE", type=picture, help="plot precision against recall"
    )
    _add_threshold(parser)
    _add_training(parser)
    parser.set_defaults(action=action)


def _predict(parser: ArgumentParser) -> None:
    """Write each file's label and its probability of the positive class."""

    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        from rotorear.audio import expand
        from rotorear.classify import jobs
        from rotorear.classify.classifier import Classifier
        from rotorear.runtime.device import choose_device
        from rotorear.runtime.energy import Meter
        from rotorear.storage.tables import write_sheet

        meter, paths = Meter(settings.energy), expand(arguments.paths)
        classifier = Classifier.load(arguments.model, choose_device(settings))
        prepare_outputs((arguments.out, table_with("file", "label", "probability")))
        found = jobs.predict(
            classifier, paths, settings, meter, fast=arguments.fast, peak=arguments.peak
        )
        rows = [
            (file, classifier.classes[p >= arguments.threshold], p) for file, p in found.items()
        ]
        write_sheet(arguments.out, [("file", "label", "probability"), *rows])
        flagged = sum(label == classifier.classes[1] for _, label, _ in rows)
        summary = (
            f"{flagged} of {len(rows)} files are {classifier.classes[1]!r}. Wrote {arguments.out}."
        )
        print(summary, *meter.readings, sep="\n")

    add_recordings_and_model(parser, "a trained model")
    parser.add_argument("--out", metavar="CSV", type=Path, required=True, help="the table to write")
    parser.add_argument(
        "--peak", action="store_true", help="take a file's highest window, not the mean"
    )
    _add_threshold(parser)
    _add_fast(parser)
    add_settings(parser, [*_RUN_KEYS, "energy"])
    parser.set_defaults(action=action)


def count(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("must be 1 or more")
    return int(text)


def probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError("must lie between 0 and 1")
    return float(text)


def picture(text: str) -> Path:
    if Path(text).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ArgumentTypeError("must end in .png, .pdf or .svg")
    return Path(text)


def _add_data(parser: ArgumentParser, split: str) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        help="a folder with a sub-folder a class, a metadata CSV, or rfcx/frugalai",
    )
    parser.add_argument("--split", default=split, help="of a Hugging Face data set [%(default)s]")


def _add_training(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--positive", metavar="CLASS", help="the class to detect [by name, or the rarer]"
    )
    parser.add_argument("--trees", metavar="N", type=count, default=3000, help="[%(default)s]")
    add_settings(parser, [*TRAINING_KEYS, *_RUN_KEYS], epochs=_EPOCHS)


def _add_threshold(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        metavar="P",
        type=probability,
        default=0.5,
        help="higher gives fewer false alarms, and more misses [0.5]",
    )


def _add_fast(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fast", action="store_true", help="run the CNN only where the trees are unsure"
    )


def _print_figures(predictions: Predictions, threshold: float, plot: Path | None) -> None:
    from rotorear.classify.evaluation import figures, plot_precision_recall
    from rotorear.cli.printing import print_table
    from rotorear.metrics import percent

    truth, positive = predictions.truth, predictions.classes[1]
    table = {name: figures(truth, found, threshold) for name, found in predictions.members.items()}
    print(f"{len(truth)} clips, {truth.sum()} of them {positive!r}; threshold {threshold:g}.")
    rows = [[name, *map(percent, own.values())] for name, own in table.items()]
    print_table([["%", *table["both"]], *rows])
    if truth.all() or not truth.any():
        print("With clips of one class only, the other figures and the plot are undefined.")
    elif plot:
        plot_precision_recall(plot, truth, predictions.members, threshold)
        print(f"Wrote {plot}.")
