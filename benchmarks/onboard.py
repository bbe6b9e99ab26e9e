"""What a scan costs on torch and on ONNX Runtime, and whether their verdicts agree."""

import argparse
import itertools
import json
import tempfile
from pathlib import Path
from statistics import median

import soundfile
from mix_flights import RATE, flights_for
from processes import Process, run_python


def rotorear(*words: object) -> Process:
    return run_python("-m", "rotorear", *words, codes=(0, 1))


def verdicts(folder: Path, model: Path) -> list[str]:
    lines = rotorear("scan", folder, "--model", model, "--json").output.splitlines()
    return [json.loads(line)["verdict"] for line in lines if line.startswith("{")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="holds flights.csv and audio/")
    recordings = parser.parse_args().recordings
    healthy = [recordings / "audio" / row["file"] for row in flights_for("train", recordings)]
    with tempfile.TemporaryDirectory() as folder:
        pth, onnx, hour = (Path(folder, name) for name in ("m.pth", "m.onnx", "hour.flac"))
        # Piece by piece, since a child's peak memory starts from this process's.
        with soundfile.SoundFile(hour, "w", RATE, 1) as file:
            flights = itertools.cycle(healthy)
            while room := 3600 * RATE - file.frames:
                file.write(soundfile.read(next(flights), frames=room)[0])
        rotorear("enroll", *healthy, "--model", pth)
        rotorear("export", onnx, "--model", pth)
        expected = verdicts(recordings / "audio", pth)
        print("| model | one flight | one hour | real time | memory | verdicts as on torch |")
        print("|---|---|---|---|---|---|")
        for model in (pth, onnx):
            first = median(rotorear("scan", healthy[0], "--model", model).seconds for _ in range(3))
            long = rotorear("scan", hour, "--model", model)
            found = verdicts(recordings / "audio", model)
            same = sum(a == b for a, b in zip(found, expected, strict=True))
            cost = (
                f"{long.seconds:.1f} s | {3600 / long.seconds:.0f}x | {1000 * long.peak_gb:.0f} MB"
            )
            print(f"| `{model.suffix}` | {first:.2f} s | {cost} | {same} of {len(found)} |")


if __name__ == "__main__":
    main()
