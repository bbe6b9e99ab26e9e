"""The challenge's commands, from training to the submission."""

import json
from argparse import Namespace
from pathlib import Path

from rotorear.cli.flags import command, flag, setting_flags, settings_from, switch
from rotorear.config import FEATURE_KEYS, KEY_TYPES

DATA_KEYS = ("eval_dir", "test_dir", "test_labels", "layout", "data_dir", "manifest")
FOLDER_KEYS = ("result_dir", "model_dir", "model_path")


def _run_scripts(arguments: Namespace, *, train: bool, splits: list[str]) -> None:
    settings = settings_from(arguments)
    from rotorear.challenge import pipeline

    pipeline.run(settings, train=train, splits=splits, printing=True)


@command(setting_flags(*KEY_TYPES))
def train(arguments: Namespace) -> None:
    """Train a detector on the healthy training clips."""
    _run_scripts(arguments, train=True, splits=[])


@command(setting_flags(*KEY_TYPES))
def evaluate(arguments: Namespace) -> None:
    """Write eval_score.csv and print each drone's ROC-AUC."""
    _run_scripts(arguments, train=False, splits=["eval"])


@command(setting_flags(*KEY_TYPES))
def test(arguments: Namespace) -> None:
    """Write test_score.csv and, given test labels, print the test AUCs and S."""
    _run_scripts(arguments, train=False, splits=["test"])


@command(setting_flags(*KEY_TYPES))
def run(arguments: Namespace) -> None:
    """Train, eval and test in one process."""
    _run_scripts(arguments, train=True, splits=["eval", "test"])


@command(
    flag("folders", "RESULT_DIR", Path, "of each run", nargs="+"),
    flag("--weights", "W", float, "one for each [equal]", nargs="+", default=[]),
    setting_flags("members", "train_dir", *DATA_KEYS, "skip_bad", *FOLDER_KEYS, "device", "gpu"),
)
def fuse(arguments: Namespace) -> None:
    """Make one detector, `fused`, from finished runs, and score eval and test with it."""
    settings = settings_from(arguments, detector="fused")
    from rotorear.challenge.fusion import fuse

    fuse(arguments.folders, arguments.weights, settings)


@command(
    flag("folder", "RESULT_DIR", Path, "holds the two files"),
    switch("--json", "print the figures as JSON"),
    setting_flags(*DATA_KEYS),
)
def score(arguments: Namespace) -> None:
    """Check and score anyone's eval_score.csv and test_score.csv."""
    from rotorear.challenge.printing import print_result
    from rotorear.challenge.results import read_result

    result = read_result(arguments.folder, settings_from(arguments))
    if arguments.json:
        print(json.dumps(result.figures() | {"notes": result.notes}, indent=2))
    else:
        print_result(result, final=True)


@command(
    flag("folders", "DIR", Path, "a result's or a sweep's", nargs="+"),
    flag("--out", "FILE", Path, "[report.html in the first folder]"),
    setting_flags(*DATA_KEYS),
)
def report(arguments: Namespace) -> None:
    """Write one HTML page on result folders or a sweep, with runs grouped over seeds."""
    from rotorear.challenge.report.grouping import find_results
    from rotorear.challenge.report.page import write_report
    from rotorear.challenge.results import read_result

    settings = settings_from(arguments)
    out = arguments.out or arguments.folders[0] / "report.html"
    folders, failed = find_results(arguments.folders)
    write_report([read_result(folder, settings) for folder in folders], out, failed=failed)
    print(f"Wrote {out}.")


@command(
    flag("--out", "DIR", Path, "a new folder [submission/{name}]"),
    setting_flags("detector", "members", *DATA_KEYS, *FOLDER_KEYS, "device", "gpu", *FEATURE_KEYS),
)
def submit(arguments: Namespace) -> None:
    """Build a submission, and prove that its zip regenerates the score files."""
    from rotorear.challenge.submission.build import submit

    settings = settings_from(arguments)
    out = arguments.out or Path("submission", settings.result_dir.resolve().name)
    print(*submit(settings, out), sep="\n")
