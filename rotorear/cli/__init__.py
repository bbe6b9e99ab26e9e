"""The command line: arguments and printing only. Heavy imports wait until a command runs."""

import argparse
import io
import logging
import sys
from collections.abc import Callable, Sequence

from rotorear.cli import (
    challenge,
    classify,
    data,
    demo,
    doctor,
    enroll,
    export,
    info,
    scan,
    sweep,
)
from rotorear.cli.flags import Flags, add_commands
from rotorear.cli.process import Terminated, termination_as_interrupt, tune_process
from rotorear.errors import RotorearError
from rotorear.runtime.version import __version__

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130

COMMANDS: dict[str, Flags] = {
    "train": challenge.train,
    "eval": challenge.evaluate,
    "test": challenge.test,
    "run": challenge.run,
    "sweep": sweep.sweep,
    "fuse": challenge.fuse,
    "score": challenge.score,
    "report": challenge.report,
    "submit": challenge.submit,
    "export": export.export,
    "info": info.info,
    "enroll": enroll.enroll,
    "scan": scan.scan,
    "classify": classify.classify,
    "download": data.download,
    "simulate": data.simulate,
    "demo": demo.demo,
    "doctor": doctor.doctor,
}


def main(argv: Sequence[str] | None = None) -> int:
    def define(parser: argparse.ArgumentParser) -> None:
        """Hear faults in drones."""
        parser.prog = "rotorear"
        parser.add_argument("--version", action="version", version=f"rotorear {__version__}")
        add_commands(parser, COMMANDS)

    return _execute(define, argv)


def run_script(command: str, script_main: Callable[..., None]) -> int:
    """Parse the flags of train.py, eval.py or test.py, and call its `main`."""
    # The file that was started is the one that runs, even if it is a copy under another name.
    sys.modules[f"rotorear.{command}"] = sys.modules[script_main.__module__]
    return _execute(COMMANDS[command], None)


def _execute(define: Flags, argv: Sequence[str] | None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot encode every file name
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("rotorear")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        define(parser := argparse.ArgumentParser(description=define.__doc__))
        arguments = parser.parse_args(argv)
        tune_process()
        with termination_as_interrupt():
            return int(arguments.action(arguments) or 0)
    except (RotorearError, OSError) as error:
        log.error("error: %s", error)
        return EXIT_ERROR
    except KeyboardInterrupt as interrupt:
        log.error("Interrupted.")
        return interrupt.code if isinstance(interrupt, Terminated) else EXIT_INTERRUPTED
    except Exception:  # Python's own exit code is 1, which from a scan means anomalous
        log.exception("error: this should not happen, unless it is in code of your own.")
        return EXIT_ERROR
