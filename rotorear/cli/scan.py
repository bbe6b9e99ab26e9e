"""The command that judges recordings of one's own drone."""

import contextlib
import os
import signal
import sys
from argparse import Namespace
from pathlib import Path
from typing import TextIO

from rotorear.cli.flags import command, flag, model_flag, setting_flags, settings_from, switch
from rotorear.errors import RotorearError

_EXIT_BITS = {"healthy": 0, "anomalous": 1, "unusable": 2}
_STDIN = Path("-")


@command(
    flag("paths", "PATH", Path, "files or folders, or - for standard input", nargs="+"),
    model_flag("a model from `rotorear enroll`, or its export to .onnx"),
    switch("--follow", "also print each change of state"),
    switch("--json", "print one JSON object a line"),
    flag("--csv", "FILE", Path, "also write a table"),
    flag("--html", "FILE", Path, "also write a page, with sound"),
    flag("--log", "FILE", Path, "add each finding to this CSV"),
    flag("--rate", "HZ", int, "says that standard input is raw PCM, with no header"),
    flag("--channels", "N", int, "of raw PCM [1]"),
    flag("--encoding", "NAME", str, "of raw PCM, as FFmpeg names it [s16le]"),
    setting_flags("device", "gpu", "energy"),
    epilog="Exit code: 0 all healthy, 1 some anomalous, 2 some unusable or an error, 3 both. "
    "A cause is only the likely one, and healthy is no certificate of airworthiness.",
)
def scan(arguments: Namespace) -> int:
    """Call each recording healthy, anomalous or unusable."""
    settings = settings_from(arguments)
    from rotorear.audio import Source, Stream, expand
    from rotorear.monitor import output
    from rotorear.monitor.finding import Event, Finding
    from rotorear.monitor.logbook import LOG, Logbook, history
    from rotorear.monitor.monitor import read_monitor
    from rotorear.runtime.energy import Meter
    from rotorear.storage.files import write_file
    from rotorear.storage.outputs import PAGE, prepare_outputs, table_with
    from rotorear.storage.tables import write_sheet

    def show(result: Finding | Event) -> None:
        live.print(output.as_json(result) if arguments.json else output.as_text(result), sys.stdout)

    sources: list[Source] = [*expand(path for path in arguments.paths if path != _STDIN)]
    raw = {key: getattr(arguments, key) for key in ("rate", "channels", "encoding")}
    raw = {key: value for key, value in raw.items() if value is not None}
    if raw and not (_STDIN in arguments.paths and "rate" in raw):
        raise RotorearError("Raw PCM is read with `scan - --rate HZ`; a file states its own.")
    if _STDIN in arguments.paths:
        if sys.stdin is None or sys.stdin.isatty():
            raise RotorearError("`scan -` reads audio from a pipe, and none is connected.")
        sources.append(Stream(sys.stdin.buffer, **raw))
    monitor, page, findings = read_monitor(arguments.model, settings), None, []
    table = table_with(*output.COLUMNS, only=True)
    prepare_outputs((arguments.csv, table), (arguments.html, PAGE), (arguments.log, LOG))
    log = Logbook(arguments.log, monitor, arguments.model) if arguments.log else None
    if arguments.html:
        from rotorear.monitor.page import ScanPage

        page = ScanPage(monitor, arguments.model)
    with _LiveScan() as live:
        with (meter := Meter(settings.energy)).measure("decoding, features and inference"):
            for source in sources:
                if isinstance(source, Stream):
                    live.start()
                finding = (page or monitor).scan(
                    source, on_event=show if arguments.follow else None
                )
                findings.append(finding)
                if log:
                    log.add(source, finding, live.ending)
                show(finding)
        if live.ending:
            live.print(f"The scan {live.ending}.", sys.stderr)
        summary = [history(log.entries()[0]) if log else "", output.counts(findings)]
        for line in filter(None, [*meter.readings, *summary]):
            live.print(str(line), sys.stderr if arguments.json else sys.stdout)
        if arguments.csv:
            write_sheet(arguments.csv, [output.COLUMNS, *map(output.as_row, findings)])
        if page:
            write_file(arguments.html, page.html(log))
    return sum({_EXIT_BITS[finding.verdict] for finding in findings})


class _LiveScan(contextlib.ExitStack):
    """A signal or a closed output only ends standard input, so that what was heard is judged."""

    ending, _started = "", False

    def start(self) -> None:
        self._started = True
        for number in (s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")):
            if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                self.callback(signal.signal, number, signal.signal(number, self._on_signal))

    def print(self, text: str, file: TextIO) -> None:
        try:
            print(text, file=file, flush=True)
        except OSError as error:
            _disconnect(file)
            self._end(f"its output closing ({error.strerror})")

    def _on_signal(self, number: int, _: object) -> None:
        self._end(name := signal.Signals(number).name)
        if name != "SIGHUP":  # a second Ctrl-C stops the command, but a hang-up often comes twice
            self.close()

    def _end(self, cause: str) -> None:
        if self._started and not self.ending:
            self.ending = f"was ended by {cause}"
            _disconnect(sys.stdin)


def _disconnect(file: TextIO) -> None:
    with open(os.devnull, "r+b") as nothing:
        os.dup2(nothing.fileno(), file.fileno())
