"""The commands that train, score and check."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rotorear.cli.flags import add_settings, settings_from
from rotorear.cli.starting import head_start

DATA_KEYS = ("eval_dir", "test_dir", "test_labels", "layout", "data_dir", "manifest")


def _pipeline(parser: ArgumentParser, *, train: bool, splits: list[str]) -> None:
    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        workspace = head_start(settings, ["train"] * train + splits)
        from rotorear.challenge import pipeline
        from rotorear.cli.printing import print_result

        result = pipeline.run(settings, train=train, splits=splits, workspace=workspace)
        if splits:
            print_result(result, final="test" in splits)
        elif result.notes:
            print(*result.notes, sep="\n")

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


def score(parser: ArgumentParser) -> None:
    """Check and score anyone's eval_score.csv and test_score.csv."""

    def action(arguments: Namespace) -> None:
        from rotorear.challenge.results import read_result
        from rotorear.cli.printing import print_result

        result = read_result(arguments.folder, settings_from(arguments))
        if arguments.json:
            print(json.dumps(result.figures() | {"notes": result.notes}, indent=2))
        else:
            print_result(result, final=True)

    parser.add_argument("folder", metavar="RESULT_DIR", type=Path, help="holds the two files")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    add_settings(parser, DATA_KEYS)
    parser.set_defaults(action=action)
