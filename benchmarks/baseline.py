"""Time whole processes of rotorear and of the official baseline, and compare their scores."""

import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from processes import HERE, run_python

from rotorear.challenge.scorefiles import read_scores, score_file

OFFICIAL = HERE / "run_official.py"
SPLITS = ("eval", "test")


@dataclass(frozen=True)
class Bench:
    """Runs either code, with models and results in named folders under `work`. Returns seconds."""

    checkout: Path
    data: Path
    epochs: int
    work: Path

    def official(self, script: str, model: str, result: str) -> float:
        # Its eval.py writes the scores, and then fails if one of drones A, B and C is absent.
        codes = [0, 1] if script == "eval" and not any(self.data.glob("eval/*_C_*")) else [0]
        words = OFFICIAL, self.checkout, f"{script}.py"
        return run_python(*words, *self._flags(model, result), codes=codes).seconds

    def ours(self, script: str, model: str, result: str, *flags: str) -> float:
        return run_python(HERE.parent / f"{script}.py", *self._flags(model, result), *flags).seconds

    def sweep(self, seeds: int) -> float:
        flags = [f"--data-dir={self.data}", f"--epochs={self.epochs}", "--seeds", *range(seeds)]
        return run_python("-m", "rotorear", "sweep", f"--out={self.work}/{seeds}", *flags).seconds

    def run(self, name: str, *flags: str) -> float:
        return run_python("-m", "rotorear", "run", *self._flags(name, name), *flags).seconds

    def _flags(self, model: str, result: str) -> list[str]:
        folders = [f"--{split}-dir={self.data / split}" for split in ("train", *SPLITS)]
        places = [f"--model-dir={self.work / model}", f"--result-dir={self.work / result}"]
        (self.work / result).mkdir(exist_ok=True)
        return [*folders, *places, "--gpu=0", f"--epochs={self.epochs}"]


def print_row(process: str, theirs: float, ours: float) -> None:
    print(f"| {process} | {theirs:.2f} s | {ours:.2f} s | {theirs / ours:.2f} |", flush=True)


def print_medians(process: str, *sides: Callable[[], float]) -> float:
    """Short processes vary, so each side runs three times, in turn. Return the first's seconds."""
    theirs, ours = map(median, zip(*([side() for side in sides] for _ in range(3)), strict=True))
    print_row(process, theirs, ours)
    return float(theirs)


def seconds_of(*words: object, code: int = 0) -> float:
    return run_python(*words, codes=[code]).seconds


def compare_times(bench: Bench, *, bf16: bool) -> None:
    print("| whole process | official | rotorear | speed-up |\n|---|---|---|---|")
    for clip in bench.data.rglob("*.wav"):  # so that neither side pays for a cold disk
        clip.read_bytes()
    theirs = {"train": bench.official("train", "official", "official")}
    print_row("`train.py`, with no compile cache", theirs["train"], bench.ours("train", "a", "a"))
    print_row("`train.py`", theirs["train"], bench.ours("train", "ours", "ours"))
    if bf16:
        seconds = bench.ours("train", "bf16", "bf16", "--precision=bf16")
        print_row("`train.py --precision bf16`", theirs["train"], seconds)
    for split in SPLITS:
        theirs[split] = print_medians(
            f"`{split}.py`",
            partial(bench.official, split, "official", "official"),
            partial(bench.ours, split, "ours", "ours"),
        )
    print_row("all three, against `rotorear run`", sum(theirs.values()), bench.run("run"))
    further = (bench.sweep(3) - bench.sweep(1)) / 2
    print_row("`train.py`, against each further run of a sweep", theirs["train"], further)
    for flag, code in (("--help", 0), ("--epocs=1", 2)):
        print_medians(
            f"`train.py {flag}`",
            partial(seconds_of, OFFICIAL, bench.checkout, "train.py", flag, code=code),
            partial(seconds_of, HERE.parent / "train.py", flag, code=code),
        )


def compare_scores(bench: Bench) -> None:
    work = bench.work
    run_python("-m", "rotorear", "export", work / "export/baseline.pth", f"--model-dir={work}/ours")
    for split in SPLITS:
        bench.ours(split, "official", "loaded")
        bench.official(split, "export", "export")
    print("\n| scores | largest relative difference |\n|---|---|")
    for label, first, second in (
        ("the official model, scored by each code", "loaded", "official"),
        ("our model, scored by each code", "ours", "export"),
        ("each code's own model", "ours", "official"),
    ):
        print(f"| {label} | {largest_gap(work / first, work / second):.1e} |")


def largest_gap(first: Path, second: Path) -> float:
    pairs = [[read_scores(score_file(side, split)) for side in (first, second)] for split in SPLITS]
    return max(abs(ours[clip] / theirs[clip] - 1) for ours, theirs in pairs for clip in theirs)


def compare_with_pyod(bench: Bench) -> None:
    print("\n| whole process | PyOD | rotorear | speed-up |\n|---|---|---|---|")
    print_medians(
        "`run --detector spectral`",
        partial(seconds_of, HERE / "run_pyod.py", bench.data),
        partial(bench.run, "spectral", "--detector=spectral"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of ICSV31AIchallenge/ICSV31-AI-Challenge")
    parser.add_argument("data", type=Path, help="holds train/, eval/ and test/")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--bf16", action="store_true", help="also time it, on a CPU that has it")
    parser.add_argument("--pyod", type=Path, metavar="DATA", help="also time PyOD, on this set")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for cache in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"):
            os.environ[cache] = str(Path(work, cache))
        data = arguments.data.resolve()
        bench = Bench(arguments.checkout.resolve(), data, arguments.epochs, Path(work))
        compare_times(bench, bf16=arguments.bf16)
        compare_scores(bench)
        if arguments.pyod:
            compare_with_pyod(replace(bench, data=arguments.pyod.resolve()))


if __name__ == "__main__":
    main()
