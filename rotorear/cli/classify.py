"""The commands of the supervised classifier."""

import importlib.util
import math
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from rotorear.classify import EPOCHS, THRESHOLD
from rotorear.cli import flags
from rotorear.cli.flags import command, flag, model_flag, setting_flags, switch
from rotorear.config import TRAINING_KEYS, Settings
from rotorear.errors import RotorearError, listing
from rotorear.runtime.energy import Meter
from rotorear.storage.outputs import MODEL, PLOT, prepare_outputs, table_with
from rotorear.storage.tables import write_sheet

if TYPE_CHECKING:
    from rotorear.classify.data import Classes, Labelled
    from rotorear.classify.evaluation import Predictions
    from rotorear.classify.model import Model

CV_MODES = {"both": {}, "both, fast": {"fast": True}, "both, no screen": {"screen": False}}
_RUN_KEYS = ("skip_bad", "device", "gpu", "n_workers")
_COLUMNS = ("file", "label", "probability")
_MAX_PRINTED_CLASSES = 20


def picture(text: str) -> Path:
    if Path(text).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ArgumentTypeError("must end in .png, .pdf or .svg")
    return Path(text)


_DATA = (
    flag("data", "DATA", str, "a folder of class folders, a metadata CSV, or rfcx/frugalai"),
    flag("--label-column", "NAME", str, "of a table [label]"),
    flag("--split", "NAME", str, "of a Hugging Face data set [test for eval, else train]"),
)
_TRAINING = (
    flag("--background", "CLASS", str, "the class for nothing to report, or none [by its name]"),
    flag("--positive", "CLASS", str, "of two classes, the one to detect"),
    flag("--trees", "N", int, "boosting rounds [600, or 150 for more than two classes]"),
    setting_flags(*TRAINING_KEYS, *_RUN_KEYS, epochs=EPOCHS),
)
_THRESHOLD = flag(
    "--threshold", "P", float, f"of two classes: higher gives fewer false alarms [{THRESHOLD}]"
)
_PLOT = flag("--plot", "FILE", picture, "precision against recall, or the confusion matrix")
_INFERENCE = (
    _THRESHOLD,
    switch("--fast", "run the CNN only where the trees are unsure"),
    switch("--no-screen", "give even the clearest windows to the trees and the CNN"),
    setting_flags("energy", *_RUN_KEYS),
)


def _add_fold_flags(parser: ArgumentParser) -> None:
    by = parser.add_mutually_exclusive_group(required=True)
    by.add_argument("--fold-column", metavar="NAME", help="each of its values is one fold")
    by.add_argument("--group-column", metavar="NAME", help="clips with one value stay together")
    parser.add_argument("--folds", metavar="N", type=int, help="to deal those groups into [5]")


def classify(parser: ArgumentParser) -> None:
    """Train and use a classifier of labelled sounds, such as kinds of fault, or chainsaws."""
    commands = {"train": _train, "eval": _evaluate, "cv": _cross_validate, "predict": _predict}
    flags.add_commands(parser, commands)


@command(model_flag("the file to write"), *_DATA, *_TRAINING)
def _train(arguments: Namespace) -> None:
    """Train the trees and the CNN."""
    settings = _start(arguments)
    from rotorear.classify.fitting import fit

    data, classes = _training_data(arguments, None)
    prepare_outputs((arguments.model, MODEL))
    fit(data, classes, settings, arguments.trees).save(arguments.model)
    first, *others = map(repr, classes.names)
    if classes.background:
        print(f"Saved {arguments.model}. It detects {', '.join(others)}, against {first}.")
    else:
        print(f"Saved {arguments.model}. It tells {first}, {', '.join(others)} apart.")


@command(model_flag("a trained model"), *_DATA, _PLOT, *_INFERENCE)
def _evaluate(arguments: Namespace) -> None:
    """Print each member's figures and the energy used, and plot them beside the model."""
    settings = _start(arguments)
    from rotorear.classify.data import decode_labelled, read_labelled
    from rotorear.classify.evaluation import Fold, evaluate

    meter = Meter(settings.energy or importlib.util.find_spec("codecarbon") is not None)
    model = _load(arguments, settings)
    data = read_labelled(arguments.data, arguments.label_column, None, arguments.split, "test")
    kind = "precision-recall" if len(model.classes.names) == 2 else "confusion"
    plot = arguments.plot or arguments.model.with_suffix(f".{kind}.png")
    prepare_outputs((plot, PLOT))
    fold = Fold(model, *decode_labelled(data, model.classes, settings))
    modes = {"both": {"screen": not arguments.no_screen, "fast": arguments.fast}}
    print_figures(evaluate([fold], modes, meter), arguments.threshold, plot)
    print("".join(map(str, meter.readings)) or "Energy needs `pip install codecarbon`.")


@command(_add_fold_flags, *_DATA, _THRESHOLD, _PLOT, *_TRAINING)
def _cross_validate(arguments: Namespace) -> None:
    """Cross-validate by a fold or a group column."""
    settings = _start(arguments)
    from rotorear.classify.evaluation import evaluate, fit_folds
    from rotorear.classify.model import check_threshold

    if arguments.folds is not None and (arguments.fold_column or arguments.folds < 2):
        raise RotorearError("--folds takes 2 or more, and only with --group-column.")
    data, classes = _training_data(arguments, arguments.fold_column or arguments.group_column)
    check_threshold(arguments.threshold, len(classes.names))
    prepare_outputs((arguments.plot, PLOT))
    stratify = not arguments.fold_column
    folds = fit_folds(data, classes, settings, arguments.trees, stratify, arguments.folds)
    print_figures(evaluate(folds, CV_MODES), arguments.threshold, arguments.plot)


@command(
    flags.RECORDINGS,
    model_flag("a trained model"),
    flag("--out", "CSV", Path, "the table to write", required=True),
    switch("--peak", "take a file's highest window, not the mean"),
    *_INFERENCE,
)
def _predict(arguments: Namespace) -> None:
    """Write each file's label and its probabilities."""
    settings = _start(arguments)
    from rotorear.audio import expand
    from rotorear.classify.data import decode
    from rotorear.classify.model import decide
    from rotorear.clips import Clip

    meter, paths = Meter(settings.energy), expand(arguments.paths)
    model = _load(arguments, settings)
    prepare_outputs((arguments.out, table_with(*_COLUMNS)))
    names, clips = model.classes.names, decode([Clip(str(p), p) for p in paths], settings)
    with meter.measure("features and inference"):
        screen = not arguments.no_screen
        result = model.predict(clips, screen=screen, fast=arguments.fast, peak=arguments.peak)
    header = [*_COLUMNS, *(f"probability_{name}" for name in names if len(names) > 2)]
    rows, decided = [], decide(result, arguments.threshold)
    for clip, number, row in zip(clips, decided, result.tolist(), strict=True):
        cells = [names[number], row[1]] if len(names) == 2 else [names[number], max(row), *row]
        rows.append([clip.name, *([""] * len(cells) if math.isnan(row[0]) else cells)])
    write_sheet(arguments.out, [header, *rows])
    counts = Counter(row[1] for row in rows)
    summary = ", ".join(f"{counts[name]} {name!r}" for name in names)
    silent = f", and {counts['']} of digital silence, which has no class" if counts[""] else ""
    print(f"Of {len(rows)} files: {summary}{silent}.")
    print(f"Wrote {arguments.out}.", *meter.readings, sep="\n")


def _start(arguments: Namespace) -> Settings:
    """A command's settings, once xgboost is known to work."""
    settings = flags.settings_from(arguments)
    if unused := sorted(settings.chosen - {*TRAINING_KEYS, *_RUN_KEYS, "energy", "eager"}):
        raise RotorearError(f"The classifier has no use for {', '.join(unused)} in --config.")
    from rotorear.classify.members import import_xgboost

    # xgboost would import scikit-learn, a second's work, for wrappers that are not used here.
    hidden = {} if "sklearn" in sys.modules else {"sklearn": None}
    try:
        sys.modules.update(hidden)  # type: ignore[arg-type]
        import_xgboost()
    finally:
        for name in hidden:
            del sys.modules[name]
    return settings


def _training_data(arguments: Namespace, group: str | None) -> tuple[Labelled, Classes]:
    from rotorear.classify.data import choose_classes, read_labelled

    data = read_labelled(arguments.data, arguments.label_column, group, arguments.split)
    return data, choose_classes(data.labels.values(), arguments.positive, arguments.background)


def _load(arguments: Namespace, settings: Settings) -> Model:
    from rotorear.classify.model import Model, check_threshold
    from rotorear.runtime.device import choose_device

    model = Model.load(arguments.model, choose_device(settings))
    check_threshold(arguments.threshold, len(model.classes.names))
    return model


def print_figures(predictions: Predictions, threshold: float | None, plot: Path | None) -> None:
    from rotorear.challenge.printing import print_table
    from rotorear.metrics import percent

    truth, names, counts = predictions.truth, predictions.classes, predictions.confusion(threshold)
    if left_out := predictions.left_out:
        print(f"{len(left_out)} clips are left out of the figures:{listing(left_out)}")
    if len(names) == 2:
        used = THRESHOLD if threshold is None else threshold
        print(f"{len(truth)} clips, {truth.sum()} of them {names[1]!r}; threshold {used:g}.")
    else:
        print(f"{len(truth)} clips, {len(names)} classes.")
    table = {member: predictions.figures(member, threshold) for member in predictions.members}
    print_table([["%", *table["both"]], *([m, *map(percent, table[m].values())] for m in table)])
    if len(names) == 2:
        negatives, false_alarms, (missed, hits) = counts[0].sum(), counts[0, 1], counts[1]
        print(f"Found {hits} of {hits + missed}. False alarms: {false_alarms} of {negatives}.")
    elif len(names) <= _MAX_PRINTED_CLASSES:
        rows = [[f"{n + 1:>2} {name}", *map(str, counts[n])] for n, name in enumerate(names)]
        print()
        print_table([["true \\ predicted", *(str(n + 1) for n in range(len(names)))], *rows])
    if len(set(truth)) == 1:
        print("With clips of one class only, the other figures and precision curves are undefined.")
    if plot and (len(names) > 2 or len(set(truth)) > 1):
        predictions.plot(plot, threshold)
        print(f"Wrote {plot}.")
