"""The challenge's commands, from training to the submission."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rotorear.cli.flags import add_settings, settings_from
from rotorear.config import FEATURE_KEYS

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


def report(parser: ArgumentParser) -> None:
    """Write one HTML page on result folders or a sweep, with runs grouped over seeds."""

    def action(arguments: Namespace) -> None:
        from rotorear.challenge.report.grouping import find_results
        from rotorear.challenge.report.page import write_report
        from rotorear.challenge.results import read_result

        settings = settings_from(arguments)
        out = arguments.out or arguments.folders[0] / "report.html"
        folders, failed = find_results(arguments.folders)
        write_report([read_result(folder, settings) for folder in folders], out, failed=failed)
        print(f"Wrote {out}.")

    parser.add_argument(
        "folders", metavar="DIR", type=Path, nargs="+", help="a result's or a sweep's"
    )
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="[report.html in the first folder]"
    )
    add_settings(parser, DATA_KEYS)
    parser.set_defaults(action=action)


def submit(parser: ArgumentParser) -> None:
    """Build a submission, and prove that its zip regenerates the score files."""

    def action(arguments: Namespace) -> None:
        from rotorear.challenge.submission.build import submit

        settings = settings_from(arguments)
        out = arguments.out or Path("submission", settings.result_dir.resolve().name)
        print(*submit(settings, out), sep="\n")

    parser.add_argument("--out", metavar="DIR", type=Path, help="a new folder [submission/{name}]")
    keys = ["detector", "members", *DATA_KEYS, *FOLDER_KEYS, "device", "gpu", *FEATURE_KEYS]
    add_settings(parser, keys)
    parser.set_defaults(action=action)
