"""Time whole processes of rotorear and of the official baseline, and compare their scores."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rotorear.challenge.scorefiles import read_scores, score_file

HERE = Path(__file__).resolve().parent
SPLITS = ("eval", "test")


def timed(*words: object, check: bool = True) -> float:
    started = time.perf_counter()
    ran = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    if check and ran.returncode:
        sys.exit(ran.stderr)
    return time.perf_counter() - started


def largest_gap(first: Path, second: Path) -> float:
    pairs = [[read_scores(score_file(side, split)) for side in (first, second)] for split in SPLITS]
    return max(abs(ours[clip] / theirs[clip] - 1) for ours, theirs in pairs for clip in theirs)


def compare(checkout: Path, data: Path, epochs: int, work: Path) -> None:
    def flags(model: str, result: str) -> list[object]:
        folders = [f"--{split}-dir={data / split}" for split in ("train", *SPLITS)]
        places = [f"--model-dir={work / model}", f"--result-dir={work / result}"]
        (work / result).mkdir(exist_ok=True)
        return [*folders, *places, "--gpu=0", f"--epochs={epochs}"]

    def official(script: str, model: str, result: str) -> float:
        # Its eval.py writes the scores, and then fails if one of drones A, B and C is absent.
        runner = HERE / "run_official.py"
        return timed(
            runner, checkout, f"{script}.py", *flags(model, result), check=script != "eval"
        )

    def ours(script: str, model: str, result: str) -> float:
        return timed(HERE.parent / f"{script}.py", *flags(model, result))

    def report(process: str, theirs: float, own: float) -> None:
        print(f"| {process} | {theirs:.1f} s | {own:.1f} s | {theirs / own:.2f}x |", flush=True)

    print("| whole process | official | rotorear | speed-up |\n|---|---|---|---|")
    seconds = {}
    for script in ("train", *SPLITS):
        seconds[script] = official(script, "official", "official")
        report(f"{script}.py", seconds[script], ours(script, "ours", "ours"))
    run = timed("-m", "rotorear", "run", *flags("again", "again"))
    report(
        "all three, against `rotorear run` with compiled code cached", sum(seconds.values()), run
    )

    timed("-m", "rotorear", "export", work / "export/baseline.pth", f"--model-dir={work / 'ours'}")
    for split in SPLITS:
        ours(split, "official", "loaded")
        official(split, "export", "export")
    print("\n| scores | largest relative difference |\n|---|---|")
    for label, first, second in (
        ("the official model, scored by each code", "loaded", "official"),
        ("our model, scored by each code", "ours", "export"),
        ("each code's own model", "ours", "official"),
    ):
        print(f"| {label} | {largest_gap(work / first, work / second):.1e} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of ICSV31AIchallenge/ICSV31-AI-Challenge")
    parser.add_argument("data", type=Path, help="holds train/, eval/ and test/")
    parser.add_argument("--epochs", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for cache in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):  # train.py starts cold
            os.environ[cache] = str(Path(work, cache))
        compare(
            arguments.checkout.resolve(), arguments.data.resolve(), arguments.epochs, Path(work)
        )


if __name__ == "__main__":
    main()
