"""The commands of the supervised classifier."""

from __future__ import annotations

import importlib.util
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from rotorear.classify import EPOCHS
from rotorear.cli.flags import (
    add_commands,
    add_model,
    add_recordings_and_model,
    add_settings,
    settings_from,
)
from rotorear.config import TRAINING_KEYS
from rotorear.errors import import_extra
from rotorear.storage.outputs import MODEL, PLOT, prepare_outputs, table_with

if TYPE_CHECKING:
    from rotorear.classify.evaluation import Predictions

_RUN_KEYS = ("skip_bad", "device", "gpu", "n_workers")
_COLUMNS = ("file", "label", "probability")
_MOST_PRINTED_CLASSES = 20
_PLOT = "precision against recall or, for more than two classes, the confusion matrix"


def classify(parser: ArgumentParser) -> None:
    """Train and use a classifier of labelled sounds, such as kinds of fault, or chainsaws."""
    add_commands(
        parser, {"train": _train, "eval": _evaluate, "cv": _cross_validate, "predict": _predict}
    )


def _train(parser: ArgumentParser) -> None:
    """Train the trees and the CNN."""

    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        from rotorear.classify import data, jobs
        from rotorear.classify.trees import import_xgboost

        import_xgboost()
        labelled = data.read_labelled(arguments.data, arguments.split, None, arguments.label_column)
        labels = list(labelled.labels.values())
        classes = data.choose_classes(labels, arguments.positive, arguments.background)
        prepare_outputs((arguments.model, MODEL))
        jobs.fit(labelled, classes, settings, arguments.trees).save(arguments.model)
        first, *others = map(repr, classes.names)
        if classes.background:
            print(f"Saved {arguments.model}. It detects {', '.join(others)}, against {first}.")
        else:
            print(f"Saved {arguments.model}. It tells {first}, {', '.join(others)} apart.")

    _add_data(parser, "train")
    add_model(parser, "the file to write")
    _add_training(parser)
    parser.set_defaults(action=action)


def _evaluate(parser: ArgumentParser) -> None:
    """Print each member's figures and the energy used, and plot them."""

    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        from rotorear.classify import data, jobs
        from rotorear.classify.model import Model, check_threshold
        from rotorear.runtime.device import choose_device
        from rotorear.runtime.energy import Meter

        meter = Meter(settings.energy or importlib.util.find_spec("codecarbon") is not None)
        model = Model.load(arguments.model, choose_device(settings))
        check_threshold(arguments.threshold, len(model.classes.names))
        labelled = data.read_labelled(arguments.data, arguments.split, None, arguments.label_column)
        kind = "precision-recall" if len(model.classes.names) == 2 else "confusion"
        plot = arguments.plot or arguments.model.with_suffix(f".{kind}.png")
        prepare_outputs((plot, PLOT))
        predictions = jobs.evaluate(
            model, labelled, settings, meter, screen=arguments.screen, fast=arguments.fast
        )
        print_figures(predictions, arguments.threshold, plot)
        print("".join(map(str, meter.readings)) or "Energy needs `pip install codecarbon`.")

    _add_data(parser, "test")
    add_model(parser, "a trained model")
    parser.add_argument(
        "--plot", metavar="FILE", type=picture, help=f"{_PLOT} [a PNG beside the model]"
    )
    _add_threshold(parser)
    _add_shortcuts(parser)
    add_settings(parser, [*_RUN_KEYS, "energy"])
    parser.set_defaults(action=action)


def _cross_validate(parser: ArgumentParser) -> None:
    """Cross-validate by a fold or a group column."""

    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        from rotorear.classify import data, jobs
        from rotorear.classify.model import check_threshold
        from rotorear.classify.trees import import_xgboost

        import_xgboost()
        column = arguments.fold_column or arguments.group_column
        labelled = data.read_labelled(
            arguments.data, arguments.split, column, arguments.label_column
        )
        labels = list(labelled.labels.values())
        classes = data.choose_classes(labels, arguments.positive, arguments.background)
        check_threshold(arguments.threshold, len(classes.names))
        prepare_outputs((arguments.plot, PLOT))
        folds = arguments.folds if arguments.group_column else None
        predictions = jobs.pool(jobs.fit_folds(labelled, classes, settings, arguments.trees, folds))
        print_figures(predictions, arguments.threshold, arguments.plot)

    _add_data(parser, "train")
    by = parser.add_mutually_exclusive_group(required=True)
    by.add_argument("--fold-column", metavar="NAME", help="each of its values is one fold")
    by.add_argument("--group-column", metavar="NAME", help="clips with one value stay together")
    parser.add_argument("--folds", metavar="N", type=count, default=5, help="for groups [5]")
    parser.add_argument("--plot", metavar="FILE", type=picture, help=_PLOT)
    _add_threshold(parser)
    _add_training(parser)
    parser.set_defaults(action=action)


def _predict(parser: ArgumentParser) -> None:
    """Write each file's label and its probabilities."""

    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        _import_xgboost_alone()
        from rotorear.audio import expand
        from rotorear.classify.model import Model, check_threshold, decide
        from rotorear.classify.predicting import predict
        from rotorear.classify.windows import decode
        from rotorear.clips import Clip
        from rotorear.runtime.device import choose_device
        from rotorear.runtime.energy import Meter
        from rotorear.storage.tables import write_sheet

        meter, paths = Meter(settings.energy), expand(arguments.paths)
        model = Model.load(arguments.model, choose_device(settings))
        names = model.classes.names
        check_threshold(arguments.threshold, len(names))
        prepare_outputs((arguments.out, table_with(*_COLUMNS)))
        clips = decode([Clip(str(path), path) for path in paths], settings)
        with meter.measure("features and inference"):
            found = predict(
                model, clips, screen=arguments.screen, fast=arguments.fast, peak=arguments.peak
            )
        decided = decide(found, arguments.threshold).tolist()
        header = list(_COLUMNS)
        if len(names) == 2:
            figures = found[:, 1:].tolist()
            summary = f"{sum(decided)} of {len(clips)} files are {names[1]!r}"
        else:
            header += [f"probability_{name}" for name in names]
            figures = [[max(row), *row] for row in found.tolist()]
            counts = (f"{decided.count(n)} {name!r}" for n, name in enumerate(names))
            summary = f"Of {len(clips)} files: {', '.join(counts)}"
        rows = [
            [clip.name, names[n], *own]
            for clip, n, own in zip(clips, decided, figures, strict=True)
        ]
        write_sheet(arguments.out, [header, *rows])
        print(f"{summary}. Wrote {arguments.out}.", *meter.readings, sep="\n")

    add_recordings_and_model(parser, "a trained model")
    parser.add_argument("--out", metavar="CSV", type=Path, required=True, help="the table to write")
    parser.add_argument(
        "--peak", action="store_true", help="take a file's highest window, not the mean"
    )
    _add_threshold(parser)
    _add_shortcuts(parser)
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
    parser.add_argument("--label-column", metavar="NAME", help="of a table [label]")
    parser.add_argument("--split", default=split, help="of a Hugging Face data set [%(default)s]")


def _add_training(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--positive", metavar="CLASS", help="of two, the class to detect [by name, or the rarer]"
    )
    parser.add_argument(
        "--background", metavar="CLASS", help="the class for nothing to report [by name]"
    )
    parser.add_argument(
        "--trees", metavar="N", type=count, help="[600; with more than two classes, 150 for each]"
    )
    add_settings(parser, [*TRAINING_KEYS, *_RUN_KEYS], epochs=EPOCHS)


def _add_threshold(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        metavar="P",
        type=probability,
        help="of two classes: higher gives fewer false alarms, and more misses [0.5]",
    )


def _add_shortcuts(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fast", action="store_true", help="run the CNN only where the trees are unsure"
    )
    parser.add_argument(
        "--no-screen",
        dest="screen",
        action="store_false",
        help="give even the clearest windows to the trees and the CNN",
    )


def _import_xgboost_alone() -> None:
    """It would import scikit-learn, a second's work, for wrappers that are of no use here."""
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            import_extra("xgboost", "classify")
        finally:
            del sys.modules["sklearn"]


def print_figures(predictions: Predictions, threshold: float | None, plot: Path | None) -> None:
    from rotorear.classify import plots
    from rotorear.classify.model import THRESHOLD
    from rotorear.cli.printing import print_table
    from rotorear.metrics import percent

    truth, names, counts = predictions.truth, predictions.classes, predictions.confusion(threshold)
    if two := len(names) == 2:
        used = THRESHOLD if threshold is None else threshold
        print(f"{len(truth)} clips, {truth.sum()} of them {names[1]!r}; threshold {used:g}.")
    else:
        print(f"{len(truth)} clips, {len(names)} classes.")
    table = {member: predictions.figures(member, threshold) for member in predictions.members}
    rows = [[member, *map(percent, own.values())] for member, own in table.items()]
    print_table([["%", *table["both"]], *rows])
    if two:
        (quiet, false), (missed, found) = counts
        print(f"Found {found} of {found + missed}. False alarms: {false} of {false + quiet}.")
    elif len(names) <= _MOST_PRINTED_CLASSES:
        numbers = [str(n + 1) for n in range(len(names))]
        rows = [
            [f"{number:>2} {name}", *map(str, row)]
            for number, name, row in zip(numbers, names, counts, strict=True)
        ]
        print()
        print_table([["true \\ predicted", *numbers], *rows])
    if alike := len(set(truth)) == 1:
        print(
            f"With clips of one class only, the other figures{' and the plot' * two} are undefined."
        )
    if plot and not (alike and two):
        plots.plot(plot, predictions, threshold)
        print(f"Wrote {plot}.")
