"""Time whole processes in pairs: each CPU trick off and on, a sweep, and a busy neighbour."""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from processes import run_python

NO_WINOGRAD = "import rotorear.ops.winograd as w; w.is_faster = lambda *_: False"
NO_ALLOCATOR = "import rotorear.cli.process as p; p._reuse_freed_memory = lambda: None"


@dataclass(frozen=True)
class Side:
    command: str
    before: str = "pass"  # Python that runs first
    busy: bool = False  # whether another process keeps a core busy


def without(trick: str, command: str) -> tuple[Side, Side]:
    return Side(command, trick), Side(command)


ONE_RUN = Side("run --detector spectral")
PAIRS = {
    "`train --epochs 1`, without Winograd": without(NO_WINOGRAD, "train --epochs 1"),
    "`test`, without Winograd": without(NO_WINOGRAD, "test"),
    "`train --epochs 1`, without the allocator's": without(NO_ALLOCATOR, "train --epochs 1"),
    "`test`, without the allocator's": without(NO_ALLOCATOR, "test"),
    "`run --detector spectral`, without the allocator's": without(NO_ALLOCATOR, ONE_RUN.command),
    "a sweep of ten seeds of `spectral`": (
        Side("sweep --detector spectral --out {new} --seeds 0 1 2 3 4 5 6 7 8 9"),
        ONE_RUN,
    ),
    "`train --detector embedding`, beside a busy core": (
        Side("train --detector embedding", busy=True),
        Side("train --detector embedding"),
    ),
}


def seconds(side: Side, work: Path) -> float:
    program = f"{side.before}\nimport sys, rotorear.cli\nsys.exit(rotorear.cli.main())"
    words = [word.format(new=tempfile.mkdtemp(dir=work)) for word in side.command.split()]
    with subprocess.Popen([sys.executable, "-c", f"while {side.busy}: pass"]) as neighbour:
        try:
            return run_python("-c", program, *words, cwd=work).seconds
        finally:
            neighbour.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds train/, eval/ and test/")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[""], help="the rows that have these words")
    arguments = parser.parse_args()
    print("| whole process | first | second | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        Path(work, "data").symlink_to(arguments.data.resolve())
        for name, sides in PAIRS.items():
            if any(word in name for word in arguments.only):
                turns = ([seconds(s, Path(work)) for s in sides] for _ in range(arguments.repeats))
                first, second = map(median, zip(*turns, strict=True))
                cells = f"{first:.1f} s | {second:.1f} s | {first / second:.2f}"
                print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
