"""Time every command and the Python API on the least input, the usual size, and ten times that."""

import argparse
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from processes import run_python

import rotorear  # its API loads torch on first use, which must not count in each command's memory
from rotorear.challenge.simulated import simulate
from rotorear.simulator.drone import build_airframe, record_flight
from rotorear.simulator.signals import RATE
from rotorear.storage.files import write_file
from rotorear.storage.tables import format_table


@dataclass(frozen=True)
class Size:
    scale: float  # of the challenge's 5,400, 1,080 and 1,440 clips
    scored: int | None  # clips in each split of `eval`, `test` and `predict`, if not all of them
    flights: int  # of a minute each
    minutes: int  # of one long recording
    labelled: int  # clips for the classifier


SIZES = {
    "least": Size(0.001, 1, 1, 1, 12),
    "usual": Size(1, None, 24, 60, 400),
    "tenfold": Size(10, None, 240, 600, 4000),
}

# Each runs in the folder of its size, and may use what an earlier one wrote.
COMMANDS = [
    "simulate out/simulated --scale {scale}",
    "download out/unpacked --from data.zip --no-verify",
    "train --epochs 1",
    "eval --eval-dir few/eval",
    "test --test-dir few/test",
    "export out/official.pth",
    "run --detector spectral",
    "run --detector embedding",
    "run --detector ensemble",
    "fuse results/spectral results/embedding",
    "export out/ensemble.onnx --detector ensemble",
    "info model/ensemble/ensemble.pth",
    "score results/ensemble",
    "report results/ensemble",
    "submit --detector ensemble --out out/submission",
    "enroll flights --model drone.pth",
    "scan flights --model drone.pth",
    "scan flights --model drone.pth --html out/flights.html --log out/log.csv",
    "scan long.flac --model drone.pth",
    "export drone.onnx --model drone.pth",
    "scan long.flac --model drone.onnx",
    "classify train labelled.csv --model classifier.pth",
    "classify eval held-out.csv --model classifier.pth",
    "classify predict few/test --model classifier.pth --out out/predicted.csv",
    "classify cv labelled.csv --fold-column fold --epochs 1 --trees 100",
]
# A call, and what comes before the clock starts.
CALLS = {
    "fit('data/train', detector='spectral')": "",
    "load('model/ensemble/ensemble.pth')": "",
    "score(ensemble, 'few/test')": "ensemble = rotorear.load('model/ensemble/ensemble.pth')",
    "enroll('flights')": "",
    "scan(monitor, 'long.flac')": "monitor = rotorear.load_monitor('drone.pth')",
}
_PROGRAM = """
import time, rotorear.api
{before}
started = time.perf_counter()
rotorear.{call}
print(time.perf_counter() - started)
"""


def make_inputs(folder: Path, size: Size, seed: int) -> None:
    data, rng = folder / "data", np.random.default_rng(seed)
    simulate(data, scale=size.scale, seed=seed)
    shutil.make_archive(str(data), "zip", data, "eval")
    for split in ("eval", "test"):
        (folder / "few" / split).mkdir(parents=True)
        for clip in sorted((data / split).iterdir())[: size.scored]:
            (folder / "few" / split / clip.name).hardlink_to(clip)
    write_labels(folder, size.labelled // 4)
    frame = build_airframe("B", rng)
    (folder / "flights").mkdir()
    with soundfile.SoundFile(folder / "long.flac", "w", RATE, 1, "PCM_24") as long:
        for minute in range(size.minutes):
            long.write(flight := 0.04 * record_flight(frame, "Left", "N", 60 * RATE, rng).heard[0])
            if minute < size.flights:
                soundfile.write(folder / f"flights/{minute}.wav", flight, RATE, "PCM_24")


def write_labels(folder: Path, count: int) -> None:
    """So many clips of each label from eval and test, which share no noise and so are the folds."""
    splits = {s: rotorear.load_split(s, data_dir=folder / "data") for s in ("eval", "test")}
    for table, first in (("labelled.csv", 0), ("held-out.csv", count)):
        rows = [
            (f"data/{split}/{clip.name}.wav", label, split)
            for label, faulty in (("normal", False), ("anomaly", True))
            for split, clips in splits.items()
            for clip in [clip for clip in clips if clip.faulty == faulty][first : first + count]
        ]
        write_file(folder / table, format_table([("file_name", "label", "fold"), *rows]))


def time_command(command: str, folder: Path) -> str:
    shutil.rmtree(folder / "out", ignore_errors=True)
    words = command.format(scale=SIZES[folder.name].scale).split()
    codes = [0, 1] if words[0] == "scan" else [0]  # now and then, a healthy flight is flagged
    ran = run_python("-m", "rotorear", *words, codes=codes, cwd=folder)
    return f"{ran.seconds:.1f} s, {ran.peak_gb:.1f} GB"


def time_call(call: str, folder: Path) -> str:
    ran = run_python("-c", _PROGRAM.format(before=CALLS[call], call=call), cwd=folder)
    return f"{float(ran.output.split()[-1]):.2f} s, {ran.peak_gb:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="for the inputs, which are kept; it takes 20 GB")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", nargs="+", default=[""], help="repeat the rows that begin so")
    parser.add_argument("--seed", type=int, default=1, help="of new inputs; tuning used 0")
    arguments = parser.parse_args()
    folders = [arguments.work.resolve() / name for name in arguments.sizes]
    with ProcessPoolExecutor(1) as elsewhere:  # a child's peak memory starts from its parent's
        for folder in folders:
            if not folder.exists():
                elsewhere.submit(make_inputs, folder, SIZES[folder.name], arguments.seed).result()
    print(f"| time, peak memory | {' | '.join(arguments.sizes)} |\n|---{'|---' * len(folders)}|")
    for rows, measure in ((COMMANDS, time_command), (list(CALLS), time_call)):
        for row in rows:
            if row.startswith(tuple(arguments.only)):
                cells = [measure(row, folder) for folder in folders]
                print(f"| `{row}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
