"""The commands for one's own drone."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rotorear.cli.flags import add_settings, settings_from
from rotorear.config import DEFAULT_FALSE_ALARM_RATE, ENROLMENT_DETECTOR, TRAINING_KEYS

_EXIT_BITS = {"healthy": 0, "anomalous": 1, "unusable": 2}


def rate(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def add_recordings_and_model(parser: ArgumentParser, model_help: str) -> None:
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="files or folders")
    parser.add_argument("--model", metavar="FILE", type=Path, required=True, help=model_help)


def enroll(parser: ArgumentParser) -> None:
    """Learn what your drone sounds like from healthy recordings, and set a threshold."""

    def action(arguments: Namespace) -> None:
        settings = settings_from(arguments)
        from rotorear.audio import expand
        from rotorear.monitor.enrolment import enroll
        from rotorear.monitor.output import describe
        from rotorear.runtime.energy import Meter
        from rotorear.storage.outputs import MODEL, prepare_outputs

        paths = expand(arguments.paths)
        prepare_outputs((arguments.model, MODEL))
        with (meter := Meter(settings.energy)).measure("decoding, features and fitting"):
            monitor = enroll(paths, settings, arguments.false_alarm_rate)
        monitor.save(arguments.model)
        print(
            *describe(monitor.calibration),
            *meter.readings,
            f"Saved the model as {arguments.model}.",
            sep="\n",
        )

    add_recordings_and_model(parser, "the model file to write")
    parser.add_argument(
        "--false-alarm-rate",
        metavar="RATE",
        type=rate,
        default=DEFAULT_FALSE_ALARM_RATE,
        help="the share of healthy recordings that may be flagged, as 0.05 or 5%% [%(default)s]",
    )
    keys = ["detector", "skip_bad", *TRAINING_KEYS, "device", "gpu", "energy"]
    add_settings(parser, keys, detector=ENROLMENT_DETECTOR)
    parser.set_defaults(action=action)


def scan(parser: ArgumentParser) -> None:
    """Call each recording healthy, anomalous or unusable."""

    def action(arguments: Namespace) -> int:
        settings = settings_from(arguments)
        from rotorear.audio import expand
        from rotorear.monitor import output
        from rotorear.monitor.monitor import Monitor
        from rotorear.runtime.energy import Meter
        from rotorear.storage.files import write_file
        from rotorear.storage.outputs import PAGE, prepare_outputs, table_with
        from rotorear.storage.tables import write_sheet

        paths, monitor = expand(arguments.paths), Monitor.read(arguments.model, settings)
        prepare_outputs((arguments.csv, table_with("file", "verdict")), (arguments.html, PAGE))
        page = None
        if arguments.html:
            from rotorear.monitor.page import ScanPage

            page = ScanPage(monitor)
        findings, show = [], output.as_json if arguments.json else output.as_text
        with (meter := Meter(settings.energy)).measure("decoding, features and inference"):
            for path in paths:
                findings.append((page or monitor).scan(path))
                print(show(findings[-1]), flush=True)
        for reading in meter.readings:
            print(reading, file=sys.stderr if arguments.json else sys.stdout)
        if arguments.csv:
            write_sheet(arguments.csv, output.as_rows(findings))
        if page:
            write_file(arguments.html, page.html())
        return sum({_EXIT_BITS[finding.verdict] for finding in findings})

    parser.epilog = (
        "Exit code: 0 all healthy, 1 some anomalous, 2 some unusable or an error, 3 both."
    )
    add_recordings_and_model(parser, "a model from `rotorear enroll`")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--csv", metavar="FILE", type=Path, help="also write a table")
    parser.add_argument("--html", metavar="FILE", type=Path, help="also write a page of timelines")
    add_settings(parser, ["device", "gpu", "energy"])
    parser.set_defaults(action=action)
