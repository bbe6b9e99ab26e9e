"""The commands that turn score files into a finished entry."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rotorear.cli.challenge import DATA_KEYS, FOLDER_KEYS
from rotorear.cli.flags import add_settings, settings_from
from rotorear.config import FEATURE_KEYS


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
        from rotorear.challenge.submission import submit

        settings = settings_from(arguments)
        out = arguments.out or Path("submission", settings.result_dir.resolve().name)
        for line in submit(settings, out):
            print(line)

    parser.add_argument("--out", metavar="DIR", type=Path, help="a new folder [submission/{name}]")
    keys = ["detector", "members", *DATA_KEYS, *FOLDER_KEYS, "device", "gpu", *FEATURE_KEYS]
    add_settings(parser, keys)
    parser.set_defaults(action=action)
