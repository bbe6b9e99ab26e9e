"""The command that judges recordings of one's own drone."""

import contextlib
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from rotorear.cli.flags import add_recordings_and_model, add_settings, settings_from
from rotorear.errors import RotorearError

_EXIT_BITS = {"healthy": 0, "anomalous": 1, "unusable": 2}
_STDIN = Path("-")


def scan(parser: ArgumentParser) -> None:
    """Call each recording healthy, anomalous or unusable."""

    def action(arguments: Namespace) -> int:
        settings = settings_from(arguments)
        from rotorear.audio import Source, Stream, expand
        from rotorear.monitor import output
        from rotorear.monitor.finding import Event, Finding
        from rotorear.monitor.loading import read_monitor
        from rotorear.runtime.energy import Meter
        from rotorear.storage.files import write_file
        from rotorear.storage.outputs import PAGE, prepare_outputs, table_with
        from rotorear.storage.tables import write_sheet

        def show(told: Finding | Event) -> None:
            print((output.as_json if arguments.json else output.as_text)(told), flush=True)

        paths = expand(path for path in arguments.paths if path != _STDIN)
        sources: list[Source] = [*paths]
        raw = {key: getattr(arguments, key) for key in ("rate", "channels", "encoding")}
        raw = {key: value for key, value in raw.items() if value is not None}
        if live := _STDIN in arguments.paths:
            sources.append(Stream(sys.stdin.buffer, **raw))
        if raw and not (live and "rate" in raw):
            raise RotorearError("Raw PCM is read with `scan - --rate HZ`; a file states its own.")
        if live and sys.stdin.isatty():
            raise RotorearError("`scan -` reads audio from a pipe, and none is connected.")
        monitor = read_monitor(arguments.model, settings)
        prepare_outputs((arguments.csv, table_with("file", "verdict")), (arguments.html, PAGE))
        page = log = None
        if arguments.log:
            from rotorear.monitor.logbook import Logbook

            if arguments.log.resolve() in {
                p.resolve() for p in (arguments.csv, arguments.html) if p
            }:
                raise RotorearError(f"{arguments.log} is named for two outputs.")
            log = Logbook(arguments.log, monitor, arguments.model)
        if arguments.html:
            from rotorear.monitor.page import ScanPage

            page = ScanPage(monitor, arguments.model)
        findings = []
        with (meter := Meter(settings.energy)).measure("decoding, features and inference"):
            for source in sources:
                with _ended_by_signal() if isinstance(source, Stream) else contextlib.nullcontext():
                    on_event = show if arguments.follow else None
                    findings.append((page or monitor).scan(source, on_event=on_event))
                if log:
                    log.add(source, findings[-1])
                show(findings[-1])
        for line in (*meter.readings, output.counts(findings)):
            print(line, file=sys.stderr if arguments.json else sys.stdout)
        if arguments.csv:
            write_sheet(arguments.csv, output.as_rows(findings))
        if page:
            write_file(arguments.html, page.html(log))
        return sum({_EXIT_BITS[finding.verdict] for finding in findings})

    parser.epilog = (
        "Exit code: 0 all healthy, 1 some anomalous, 2 some unusable or an error, 3 both. "
        "A cause is only the likely one, and healthy is no certificate of airworthiness."
    )
    add_recordings_and_model(parser, "a model from `rotorear enroll`, or its export to .onnx")
    parser.add_argument("--follow", action="store_true", help="also print each change of state")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--csv", metavar="FILE", type=Path, help="also write a table")
    parser.add_argument(
        "--html", metavar="FILE", type=Path, help="also write a page to see and hear"
    )
    parser.add_argument("--log", metavar="FILE", type=Path, help="add each finding to this CSV")
    pcm = parser.add_argument_group("raw PCM (the PATH - is standard input)")
    pcm.add_argument("--rate", metavar="HZ", type=int, help="says that the input has no header")
    pcm.add_argument("--channels", metavar="N", type=int, help="[1]")
    pcm.add_argument("--encoding", metavar="NAME", help="as FFmpeg names it [s16le]")
    add_settings(parser, ["device", "gpu", "energy"])
    parser.set_defaults(action=action)


@contextlib.contextmanager
def _ended_by_signal() -> Iterator[None]:
    """Ctrl-C or SIGTERM ends standard input, so that all that was heard is judged as usual."""

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def end(*_: object) -> None:
        restore()  # a second one stops the command
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), sys.stdin.fileno())

    before = {number: signal.signal(number, end) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        restore()
