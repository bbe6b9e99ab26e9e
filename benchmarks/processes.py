"""Timing a whole Python process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_gb: float
    output: str


def run_python(*words: object, codes: Container[int] = (0,), cwd: Path | None = None) -> Process:
    """Run Python with these arguments, and stop unless it exits with one of `codes`."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, *map(str, words)], stdout=log, stderr=log, cwd=cwd
        ) as child:
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    if os.waitstatus_to_exitcode(status) not in codes:
        sys.exit(output)
    return Process(seconds, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6), output)
