"""The commands that train, score and check."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rotorear.cli.flags import add_settings, settings_from

DATA_KEYS = ("eval_dir", "test_dir", "test_labels", "layout", "data_dir", "manifest")
FOLDER_KEYS = ("result_dir", "model_dir", "model_path")


def _pipeline(parser: ArgumentParser, *, train: bool, splits: list[str]) -> None:
    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        from rotorear.challenge import pipeline

        pipeline.run(settings, train=train, splits=splits, printing=True)

    add_settings(parser)
    parser.set_defaults(action=action)


def train(parser: ArgumentParser) -> None:
    """Train a detector on the healthy training clips."""
    _pipeline(parser, train=True, splits=[])


def evaluate(parser: ArgumentParser) -> None:
    """Write eval_score.csv and print each drone's ROC-AUC."""
    _pipeline(parser, train=False, splits=["eval"])


def test(parser: ArgumentParser) -> None:
    """Write test_score.csv and, given test labels, print the test AUCs and S."""
    _pipeline(parser, train=False, splits=["test"])


def run(parser: ArgumentParser) -> None:
    """Train, eval and test in one process."""
    _pipeline(parser, train=True, splits=["eval", "test"])


def fuse(parser: ArgumentParser) -> None:
    """Make one detector, `fused`, from finished runs, and score eval and test with it."""

    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments, detector="fused")
        from rotorear.challenge.fusion import fuse

        fuse(arguments.folders, arguments.weights, settings)

    parser.add_argument("folders", metavar="RESULT_DIR", type=Path, nargs="+", help="of each run")
    parser.add_argument(
        "--weights", metavar="W", type=float, nargs="+", default=[], help="one for each [equal]"
    )
    keys = ["members", "train_dir", *DATA_KEYS, "skip_bad", *FOLDER_KEYS, "device", "gpu"]
    add_settings(parser, keys)
    parser.set_defaults(action=action)


def score(parser: ArgumentParser) -> None:
    """Check and score anyone's eval_score.csv and test_score.csv."""

    def action(arguments: Namespace) -> None:
        from rotorear.challenge.printing import print_result
        from rotorear.challenge.results import read_result

        result = read_result(arguments.folder, settings_from(arguments))
        if arguments.json:
            print(json.dumps(result.figures() | {"notes": result.notes}, indent=2))
        else:
            print_result(result, final=True)

    parser.add_argument("folder", metavar="RESULT_DIR", type=Path, help="holds the two files")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    add_settings(parser, DATA_KEYS)
    parser.set_defaults(action=action)
